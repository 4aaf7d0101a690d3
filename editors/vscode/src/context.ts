import { basename } from "node:path";
import * as vscode from "vscode";
import type { Attachment, Context } from "../../shared/protocol";
import { activeEditor, fromRange } from "./documents";

const maxProblems = 100;

/** What is selected, or else the whole file. */
export function selection(): Attachment {
  const { document, selection } = activeEditor();
  const [name, file_path] = [basename(document.fileName), document.isUntitled ? undefined : document.fileName];
  if (selection.isEmpty) return { label: name, context: [{ file_path, text: document.getText() }] };
  const context = [{ file_path, range: fromRange(selection), text: document.getText(selection) }];
  return { label: `${name}:${selection.start.line + 1}-${selection.end.line + 1}`, context };
}

/** The errors and warnings of every extension, the worst first. */
export function problems(): Attachment {
  const found = vscode.languages
    .getDiagnostics()
    .flatMap(([uri, diagnostics]) => diagnostics.map((diagnostic) => ({ uri, diagnostic })))
    .filter(({ diagnostic }) => diagnostic.severity <= vscode.DiagnosticSeverity.Warning)
    .sort((a, b) => a.diagnostic.severity - b.diagnostic.severity);
  if (found.length === 0) throw new Error("The Problems panel has no errors or warnings.");
  const lines = found.slice(0, maxProblems).map(({ uri, diagnostic: { range, severity, message } }) => {
    const level = vscode.DiagnosticSeverity[severity].toLowerCase();
    return `${vscode.workspace.asRelativePath(uri, false)}:${range.start.line + 1}: ${level}: ${message}`;
  });
  if (found.length > maxProblems) lines.push(`and ${found.length - maxProblems} more`);
  const label = found.length === 1 ? "1 problem" : `${found.length} problems`;
  return { label, context: [{ text: `The editor reports these problems:\n${lines.join("\n")}` }] };
}

/** The unsaved text of the files that the daemon has attached from disk. */
export function unsavedAmong(uris: string[]): Context[] {
  const paths = uris
    .filter((uri) => uri.startsWith("file:") && !uri.includes("#"))
    .map((uri) => vscode.Uri.parse(uri).fsPath);
  return vscode.workspace.textDocuments
    .filter(({ isDirty, fileName }) => isDirty && paths.includes(fileName))
    .map((document) => ({ file_path: document.fileName, text: document.getText() }));
}
