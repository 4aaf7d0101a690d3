import { basename } from "node:path";
import * as vscode from "vscode";
import { randomId } from "../../shared/emitter";

const scheme = "hermes-preview";

/** Read-only texts for the diff editor. Each lives as long as its document is open. */
export class Previews {
  private readonly texts = new Map<string, string>();
  readonly disposables = [
    vscode.workspace.registerTextDocumentContentProvider(scheme, {
      provideTextDocumentContent: ({ query }) => this.texts.get(query),
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => {
      // A change of language also closes a document, and opens it again.
      setTimeout(() => {
        if (uri.scheme === scheme && !this.tabOf(uri)) this.texts.delete(uri.query);
      }, 1000);
    }),
  ];

  /** Shows two texts side by side, and returns the second one's address. */
  async compare(path: string, before: string, after: string, title: string, role = "diff"): Promise<vscode.Uri> {
    const [left, right] = [this.add(path, before, role), this.add(path, after, role)];
    await vscode.commands.executeCommand("vscode.diff", left, right, title);
    return right;
  }

  tabOf(uri: vscode.Uri): vscode.Tab | undefined {
    return vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .find(
        ({ input }) =>
          input instanceof vscode.TabInputTextDiff && [input.original.query, input.modified.query].includes(uri.query),
      );
  }

  private add(path: string, text: string, role: string): vscode.Uri {
    const query = randomId();
    this.texts.set(query, text);
    return vscode.Uri.from({ scheme, path: `/${role}/${basename(path)}`, query });
  }
}
