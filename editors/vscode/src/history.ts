import * as vscode from "vscode";
import type { Client } from "../../shared/client";
import { ago } from "../../shared/format";
import { own, type SessionInfo } from "../../shared/protocol";
import { inert, literal } from "./notices";

type Entry = vscode.QuickPickItem & { session: SessionInfo };

/** Lets the user pick one of this window's folders' sessions. One that they delete instead is marked so. */
export async function pickSession(client: Client): Promise<{ session: SessionInfo; deleted: boolean } | undefined> {
  await client.ready();
  const sessions: SessionInfo[] = [];
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    let cursor: string | undefined;
    do {
      const page = await client.call("session/list", { cwd: uri.fsPath, cursor });
      sessions.push(...page.sessions.filter(({ title }) => title));
      cursor = page.nextCursor;
    } while (cursor && sessions.length < 2000);
  }

  const picker = vscode.window.createQuickPick<Entry>();
  picker.placeholder = sessions.length > 0 ? "Open a past session" : "This folder has no sessions yet";
  picker.items = sessions.map(entryOf);
  const choice = await new Promise<{ session: SessionInfo; deleted: boolean } | undefined>((resolve) => {
    picker.onDidChangeSelection(([entry]) => {
      resolve(entry && { session: entry.session, deleted: false });
    });
    picker.onDidTriggerItemButton(({ item }) => {
      resolve({ session: item.session, deleted: true });
    });
    picker.onDidHide(() => {
      resolve(undefined);
    });
    picker.show();
  });
  picker.dispose();
  if (!choice?.deleted) return choice;
  const { sessionId, title = "" } = choice.session;
  if (!(await vscode.window.showWarningMessage(inert(`Delete “${title}” for good?`), { modal: true }, "Delete"))) {
    return undefined;
  }
  await client.call("session/delete", { sessionId });
  return choice;
}

function entryOf(session: SessionInfo): Entry {
  const { agent, state = "idle" } = session._meta?.[own] ?? {};
  const mark = { idle: "", running: "$(loading~spin) ", waiting: "$(bell-dot) " }[state];
  return {
    session,
    label: mark + literal(session.title ?? ""),
    description: [agent, ago(session.updatedAt)].filter(Boolean).join(" · "),
    buttons: [{ iconPath: new vscode.ThemeIcon("trash"), tooltip: "Delete" }],
  };
}
