import * as vscode from "vscode";
import type { Client } from "../../shared/client";
import type { Suggestion } from "../../shared/protocol";
import { diagnosticSource } from "./analysis";
import { activeEditor, fromRange, subjectOf, toRange } from "./documents";
import { inert, literal, working } from "./notices";
import type { Previews } from "./previews";

/** Offers refactorings as code actions. The model is asked only once one is picked. */
export class Refactorings implements vscode.CodeActionProvider {
  static readonly kinds = [vscode.CodeActionKind.RefactorRewrite, vscode.CodeActionKind.QuickFix];
  /** Settles the preview that is open. */
  decide?: (apply: boolean) => void;

  constructor(
    private readonly client: Client,
    private readonly previews: Previews,
  ) {}

  provideCodeActions(document: vscode.TextDocument, range: vscode.Range, context: vscode.CodeActionContext) {
    const action = (title: string, kind: vscode.CodeActionKind, command: string, ...args: unknown[]) =>
      Object.assign(new vscode.CodeAction(title, kind), { command: { title, command, arguments: args } });
    const fixes = context.diagnostics
      .filter(({ source }) => source === diagnosticSource)
      .map(({ message, range }) => {
        const title = `Fix with Hermes: ${message.split("\n", 1)[0] ?? ""}`;
        // From a hover, the cursor may be far from the problem.
        const lines = document.lineAt(range.start).range.union(document.lineAt(range.end).range);
        return action(title, vscode.CodeActionKind.QuickFix, "hermes.refactor", `Fix this problem: ${message}`, lines);
      });
    // A light bulb on every line would be noise.
    if (range.isEmpty && context.triggerKind === vscode.CodeActionTriggerKind.Automatic) return fixes;
    return [
      ...fixes,
      action("Hermes: Suggest a refactoring", vscode.CodeActionKind.RefactorRewrite, "hermes.refactor"),
      action("Hermes: Rewrite as I say…", vscode.CodeActionKind.RefactorRewrite, "hermes.rewrite"),
    ];
  }

  async rewrite(): Promise<void> {
    const instruction = await vscode.window.showInputBox({ prompt: "How should this code change?" });
    if (instruction) await this.suggest(instruction);
  }

  async suggest(instruction?: string, range?: vscode.Range): Promise<void> {
    const { document, selection } = activeEditor();
    const params = { ...subjectOf(document), range: fromRange(range ?? selection), instruction };
    const before = document.getText();
    const { suggestions } = await working("Looking for a refactoring", async (signal) => {
      await this.client.ready();
      return this.client.call("refactor/suggest", params, signal);
    });
    if (suggestions.length === 0) void vscode.window.showInformationMessage("The model found nothing worth changing.");
    const suggestion = suggestions.length > 1 ? await choose(suggestions) : suggestions[0];
    if (!suggestion) return;

    const current = await unchanged(document.uri, before);
    if (!(await this.confirm(current, suggestion))) return;
    const edit = new vscode.WorkspaceEdit();
    for (const { range, new_text } of suggestion.edits) edit.replace(document.uri, toRange(range), new_text);
    await vscode.window.showTextDocument(await unchanged(document.uri, before));
    if (!(await vscode.workspace.applyEdit(edit)))
      throw new Error("The editor refused the edit. Is the file read-only?");
  }

  private async confirm(document: vscode.TextDocument, { title, description, edits }: Suggestion): Promise<boolean> {
    const before = document.getText();
    const after = edits.reduceRight((text, edit) => {
      const { start, end } = toRange(edit.range);
      return text.slice(0, document.offsetAt(start)) + edit.new_text + text.slice(document.offsetAt(end));
    }, before);
    this.decide?.(false);
    const uri = await this.previews.compare(document.fileName, before, after, title, "refactoring");

    let closing: vscode.Disposable | undefined;
    const apply = await new Promise<boolean>((decide) => {
      this.decide = decide;
      closing = vscode.window.tabGroups.onDidChangeTabs(({ closed }) => {
        if (closed.length > 0 && !this.previews.tabOf(uri)) decide(false);
      });
      const text = inert([title, description].filter(Boolean).join(": "));
      void vscode.window.showInformationMessage(text, "Apply", "Discard").then((picked) => {
        if (picked) decide(picked === "Apply");
      });
    });
    closing?.dispose();
    const tab = this.previews.tabOf(uri);
    if (tab) await vscode.window.tabGroups.close(tab);
    return apply;
  }
}

async function choose(suggestions: Suggestion[]): Promise<Suggestion | undefined> {
  const items = suggestions.map((each) => ({ label: literal(each.title), detail: literal(each.description), each }));
  return (await vscode.window.showQuickPick(items, { title: "Preview a refactoring" }))?.each;
}

/** A preview may have taken the document's tab, so it is opened anew. */
async function unchanged(uri: vscode.Uri, text: string): Promise<vscode.TextDocument> {
  const document = await vscode.workspace.openTextDocument(uri);
  if (document.getText() !== text)
    throw new Error("The file has changed since the refactoring was asked for. Ask again.");
  return document;
}
