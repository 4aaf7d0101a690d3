import { existsSync } from "node:fs";
import * as vscode from "vscode";
import type { Client } from "../../shared/client";
import { RpcError } from "../../shared/rpc";

/** Lets agents read and change unsaved buffers. A saved one may lag behind the disk, so there the disk counts. */
export function serveFiles(client: Client): void {
  client.handle("fs/read_text_file", async ({ path, line, limit }) => {
    const text = unsaved(path)?.getText() ?? (await stored(path));
    if (!line && !limit) return { content: text };
    const from = Math.max((line ?? 1) - 1, 0);
    const lines = text.split(/(?<=\n)/);
    return { content: lines.slice(from, limit ? from + limit : undefined).join("") };
  });
  client.handle("fs/write_text_file", async ({ path, content }) => {
    const document = unsaved(path);
    if (!document) {
      await vscode.workspace.fs.writeFile(vscode.Uri.file(path), Buffer.from(content));
    } else if (!(await vscode.workspace.applyEdit(changeTo(document, content)))) {
      throw new Error("The buffer changed while it was being edited.");
    } else if (document.isDirty && !(await document.save())) {
      throw new Error("The edit is in the buffer, but the file could not be saved.");
    }
    return {};
  });
}

function unsaved(path: string): vscode.TextDocument | undefined {
  const wanted = vscode.Uri.file(path).toString();
  return vscode.workspace.textDocuments.find(({ uri, isDirty }) => isDirty && uri.toString() === wanted);
}

async function stored(path: string): Promise<string> {
  if (!existsSync(path)) throw new RpcError("not_found", `${path} does not exist.`, -32002);
  return Buffer.from(await vscode.workspace.fs.readFile(vscode.Uri.file(path))).toString();
}

/** Replaces only the lines that differ, so that cursors and folds elsewhere stay. */
function changeTo(document: vscode.TextDocument, content: string): vscode.WorkspaceEdit {
  const [before, after] = [document.getText().split(/(?<=\n)/), content.split(/(?<=\n)/)];
  let [head, tail] = [0, 0];
  while (head < before.length && before[head] === after[head]) head++;
  while (head + tail < Math.min(before.length, after.length) && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const range = document.validateRange(new vscode.Range(head, 0, before.length - tail, 0));
  const edit = new vscode.WorkspaceEdit();
  edit.replace(document.uri, range, after.slice(head, after.length - tail).join(""));
  return edit;
}
