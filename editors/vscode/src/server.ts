import * as vscode from "vscode";
import WebSocket from "ws";
import { Client, type Channel, type ChannelEvents } from "../../shared/client";
import { randomId } from "../../shared/emitter";
import { own } from "../../shared/protocol";
import { kindOf, RpcError } from "../../shared/rpc";
import type { Log } from "./log";
import { find, isAlive, launch, report } from "./program";
import { section, settings } from "./settings";

/** The window's one link to the daemon, of the type that the settings choose. */
export class Server {
  readonly client: Client;
  private readonly windowId = randomId();

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: Log,
  ) {
    this.client = new Client({
      connect: (events, wanted) => this.connect(oneByOne(events), wanted),
      hello: this.hello.bind(this),
      // Any call makes the `acp` command start a daemon, and a heartbeat must not undo a stop.
      async check({ pid }) {
        if (!settings.usesSocket() && !isAlive(pid)) await find(false);
      },
      trace: log.message.bind(log),
    });
  }

  private hello(): object {
    // The `acp` command brings the environment by itself, and a daemon elsewhere never gets it.
    const local = settings.usesSocket() && !settings.url();
    const env = local ? Object.entries(process.env).map(([name, value]) => `${name}=${value ?? ""}`) : undefined;
    return {
      protocolVersion: 1,
      clientInfo: { name: vscode.env.appName, version: vscode.version },
      clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, session: { notices: {} } },
      workspace_root: vscode.workspace.workspaceFolders?.[0]?.uri.fsPath,
      _meta: {
        [own]: { windowId: this.windowId, env: env?.filter((entry) => !entry.startsWith("ACP_SERVER_TOKEN=")) },
      },
    };
  }

  private async connect(events: ChannelEvents, wanted: boolean): Promise<Channel> {
    if (!settings.usesSocket()) {
      if (!wanted) await find(false);
      return launch(events, this.log);
    }
    if (settings.url()) {
      const url = socketUrl(settings.url());
      return dial(url, await this.context.secrets.get(url.origin), events);
    }
    const url = await find(wanted);
    return dial(socketUrl(url), undefined, events).catch(async (error: unknown) => {
      if (kindOf(error) !== "auth") throw error;
      return dial(socketUrl(url), (await report<{ token: string }>("token", "show")).token, events);
    });
  }

  /** Each server has a token of its own, so a change of the URL sends none to another. */
  async askForToken(): Promise<void> {
    if (!settings.url()) throw new Error(`A token is needed only for a daemon that ${section}.server.url names.`);
    const { origin, host } = socketUrl(settings.url());
    const prompt = `The token for ${host}, from “hermes-acpd token show”. Leave it empty to forget the stored one.`;
    const token = (await vscode.window.showInputBox({ prompt, password: true, ignoreFocusOut: true }))?.trim();
    if (token === undefined) return;
    await (token ? this.context.secrets.store(origin, token) : this.context.secrets.delete(origin));
    this.client.restart();
  }

  async openConsole(): Promise<void> {
    await this.client.ready();
    const remote = settings.usesSocket() && settings.url();
    const link = remote ? await this.remoteConsole(socketUrl(remote)) : (await report<{ link: string }>("open")).link;
    await vscode.env.openExternal(vscode.Uri.parse(link));
  }

  private async remoteConsole(socket: URL): Promise<string> {
    const page = new URL(".", socket.href.replace(/^ws/, "http"));
    const token = await this.context.secrets.get(socket.origin);
    if (!token) return page.href;
    const headers = { Authorization: `Bearer ${token}` };
    const response = await fetch(new URL("ticket", page), { method: "POST", headers, redirect: "error" });
    return response.ok ? `${page.href}#ticket=${await response.text()}` : page.href;
  }
}

/** Lets a reply's promises settle before the next frame, which would otherwise overtake it on the way to the view. */
function oneByOne(events: ChannelEvents): ChannelEvents {
  return {
    frame: (frame) => void setImmediate(() => events.frame(frame)),
    closed: (cause) => void setImmediate(() => events.closed(cause)),
  };
}

/** Takes an address in any form in which people write it. */
function socketUrl(address: string): URL {
  const spelt = (address.includes("://") ? address : `ws://${address}`).replace(/^http/, "ws").replace(/^tcp/, "ws");
  const url = URL.canParse(spelt) ? new URL(spelt) : undefined;
  if (!url || !/^wss?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error(`${section}.server.url must look like http://host:3000. “Hermes: Set Token” takes the token.`);
  }
  url.pathname = url.pathname.replace(/(\/acp)?\/?$/, "/acp");
  return url;
}

function dial(url: URL, token: string | undefined, events: ChannelEvents): Promise<Channel> {
  return new Promise((resolve, reject) => {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const socket = new WebSocket(url, { headers, handshakeTimeout: 10_000, maxPayload: 2 ** 28 });
    socket.on("error", (error: NodeJS.ErrnoException) => {
      reject(new Error(`Cannot reach the daemon at ${url.host} (${error.code ?? error.message}).`));
    });
    socket.on("unexpected-response", (_, { statusCode = 0 }) => {
      const refused = new RpcError("auth", `The daemon at ${url.host} wants its token: run “Hermes: Set Token”.`);
      reject([401, 403].includes(statusCode) ? refused : new Error(`${url.host} answered with HTTP ${statusCode}.`));
      socket.terminate();
    });
    socket.on("open", () => {
      socket.on("message", (data: Buffer) => {
        events.frame(data.toString());
      });
      socket.on("close", () => {
        events.closed("The daemon is away. The conversation goes on as soon as it is back.");
      });
      resolve({ send: socket.send.bind(socket), close: socket.terminate.bind(socket) });
    });
  });
}
