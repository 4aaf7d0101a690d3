import * as vscode from "vscode";
import type { Range, Subject } from "../../shared/protocol";

export const editable = [{ scheme: "file" }, { scheme: "untitled" }];

export const isEditable = (document: vscode.TextDocument) => vscode.languages.match(editable, document) > 0;

export const toRange = ({ start, end }: Range) =>
  new vscode.Range(start.line, start.character, end.line, end.character);

export const fromPosition = ({ line, character }: vscode.Position) => ({ line, character });

export const fromRange = ({ start, end }: vscode.Range): Range => ({
  start: fromPosition(start),
  end: fromPosition(end),
});

/** Names a document to the daemon, without its text. */
export function placeOf({ uri, isUntitled, languageId }: vscode.TextDocument): Subject {
  const workspace_root = vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath;
  return { workspace_root, file_path: isUntitled ? undefined : uri.fsPath, language_id: languageId };
}

export const subjectOf = (document: vscode.TextDocument): Subject => ({
  ...placeOf(document),
  content: document.getText(),
});

/** The editor that a command is about. */
export function activeEditor(): vscode.TextEditor {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  const editor = [activeTextEditor, ...visibleTextEditors].find((each) => each && isEditable(each.document));
  if (!editor) throw new Error("Open a file first.");
  return editor;
}

/** The folder of the file that is being edited, or else the first. */
export function activeRoot(): string | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return ((uri && vscode.workspace.getWorkspaceFolder(uri)) ?? vscode.workspace.workspaceFolders?.[0])?.uri.fsPath;
}
