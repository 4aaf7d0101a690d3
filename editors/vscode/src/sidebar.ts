import { basename } from "node:path";
import * as vscode from "vscode";
import type { Client } from "../../shared/client";
import { randomId } from "../../shared/emitter";
import type { Attachment, Method, Params, PermissionRequest } from "../../shared/protocol";
import { Peer, unanswered, type Message } from "../../shared/rpc";
import { problems, selection, unsavedAmong } from "./context";
import { activeEditor, activeRoot } from "./documents";
import { pickSession } from "./history";
import { aloud, inert } from "./notices";
import type { Previews } from "./previews";

/** All that the view may ask of the daemon unchanged. */
const passed: Method[] = [
  "session/new",
  "session/load",
  "session/resume",
  "session/list",
  "session/close",
  "session/cancel",
  "session/prompt",
  "session/set_config_option",
  "_hermes-acpd/session/info",
  "_hermes-acpd/files",
];

type Shown = NonNullable<Params<"host/remember">["session"]>;

/** Hosts the chat view, and stands between it and the daemon. */
export class Sidebar implements vscode.WebviewViewProvider {
  static readonly id = "hermes.chat";
  private view?: vscode.WebviewView;
  private peer?: Peer; // once the view's script runs
  private readonly due: ((peer: Peer) => void)[] = [];
  private shown?: Shown;
  private questions = 0;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly client: Client,
    private readonly previews: Previews,
  ) {
    client.changed.on(() => this.peer?.notify("host/state", client.state));
    client.handle("session/update", (update) => this.peer?.notify("session/update", update));
    client.handle("session/request_permission", this.ask.bind(this));
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const { webview } = (this.view = view);
    const folder = vscode.Uri.joinPath(this.context.extensionUri, "dist");
    const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(folder, name)).toString();
    const nonce = randomId();
    webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [folder] };
    webview.html = `<!doctype html><html lang="en"><head><meta charset="utf-8">
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-${nonce}';
        style-src ${webview.cspSource}; img-src data:; base-uri 'none'; form-action 'none'">
      <meta http-equiv="x-dns-prefetch-control" content="off">
      <link rel="stylesheet" href="${file("view.css")}"></head>
      <body><script type="module" nonce="${nonce}" src="${file("view.js")}"></script></body></html>`;

    webview.onDidReceiveMessage((message: Message) => {
      if (message.method === "host/start") this.start(webview);
      else this.peer?.receive(message);
    });
    view.onDidDispose(() => {
      if (this.view === view) this.view = this.peer = undefined;
    });
  }

  /** Each run of the view's script gets a peer of its own. What an earlier one began goes on, unheard. */
  private start(webview: vscode.Webview): void {
    const peer: Peer = new Peer((message) => {
      if (this.peer === peer) void webview.postMessage(message);
    });
    this.peer = peer;
    for (const method of passed) peer.handle(method, (params) => this.client.call(method, params));
    this.serve(peer);

    const { id: sessionId, cwd = activeRoot() ?? "" } = this.context.workspaceState.get<Shown>("session") ?? {};
    this.client.wake();
    peer.notify("host/state", this.client.state);
    peer.notify("host/show", { cwd, sessionId, draft: this.context.workspaceState.get<string>("draft") });
    for (const send of this.due.splice(0)) send(peer);
  }

  private serve(peer: Peer): void {
    const state = this.context.workspaceState;
    peer.handle("host/wake", () => {
      this.client.wake();
    });
    peer.handle("host/remember", ({ session, draft }) => {
      if (draft !== undefined) void state.update("draft", draft);
      if (!session) return;
      this.shown = session;
      void state.update("session", session.title ? session : undefined); // an unused one is not worth reopening
      if (this.view) this.view.title = session.title || undefined;
    });
    peer.handle("host/context", ({ kind }) => ({ attachment: kind === "problems" ? problems() : selection() }));
    peer.handle("_hermes-acpd/compose", async (params) => {
      const composed = await this.client.call("_hermes-acpd/compose", params);
      const unsaved = unsavedAmong(composed.prompt.flatMap(({ resource }) => resource?.uri ?? []));
      if (unsaved.length === 0) return composed;
      return this.client.call("_hermes-acpd/compose", { ...params, context: [...unsaved, ...params.context] });
    });

    peer.handle("host/open", ({ path, line = 1 }) => aloud(() => openAt(path, Math.max(line - 1, 0))));
    peer.handle("host/compare", ({ path = "", oldText, newText }) =>
      aloud(() => this.previews.compare(path, oldText ?? "", newText ?? "", `${basename(path)} (the agent's edit)`)),
    );
    peer.handle("host/insert", ({ text }) =>
      aloud(() => activeEditor().edit((edit) => edit.replace(activeEditor().selection, text))),
    );
  }

  private async ask(request: PermissionRequest, withdrawn: AbortSignal) {
    const { sessionId, toolCall } = request;
    if (!this.view?.visible || sessionId !== this.shown?.id) {
      const text = inert(`The agent waits for your approval: ${toolCall.title ?? "a tool call"}`);
      void vscode.window.showInformationMessage(text, "Review").then(async (picked) => {
        if (picked)
          await this.show((await this.client.call("_hermes-acpd/session/info", { sessionId })).cwd, sessionId);
      });
    }
    this.count(1);
    try {
      return await (this.peer?.call("session/request_permission", request, withdrawn) ?? unanswered(withdrawn));
    } finally {
      this.count(-1);
    }
  }

  private count(change: number): void {
    this.questions += change;
    if (this.view) this.view.badge = { value: this.questions, tooltip: "Approvals that wait for you" };
  }

  /** Brings the view up, and waits for its script. */
  private async reveal(): Promise<Peer> {
    await vscode.commands.executeCommand(`${Sidebar.id}.focus`);
    return this.peer ?? new Promise((resolve) => this.due.push(resolve));
  }

  async show(cwd = activeRoot() ?? "", sessionId?: string): Promise<void> {
    (await this.reveal()).notify("host/show", { cwd, sessionId });
    await this.attach();
  }

  /** Puts the cursor into the message box, with an attachment if there is one. */
  async attach(attachment?: Attachment): Promise<void> {
    (await this.reveal()).notify("host/attach", { attachment });
  }

  async showHistory(): Promise<void> {
    const { session, deleted } = (await pickSession(this.client)) ?? {};
    if (session && !deleted) await this.show(session.cwd, session.sessionId);
    else if (session && session.sessionId === this.shown?.id) await this.show(session.cwd);
  }
}

function openAt(path: string, line: number) {
  return vscode.window.showTextDocument(vscode.Uri.file(path), { selection: new vscode.Range(line, 0, line, 0) });
}
