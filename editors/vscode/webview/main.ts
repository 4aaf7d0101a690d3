import { Chat } from "../../shared/chat";
import type { Link } from "../../shared/client";
import { Conversations } from "../../shared/conversations";
import { Emitter } from "../../shared/emitter";
import type { Host } from "../../shared/host";
import type { LinkState } from "../../shared/protocol";
import { Peer, type Message } from "../../shared/rpc";
import "../../shared/chat.css";
import "./theme.css";

declare function acquireVsCodeApi(): { postMessage(message: Message): void };

/** The extension, which passes calls on to the daemon. */
class Bridge extends Peer implements Link {
  state: LinkState = { phase: "connecting" };
  readonly changed = new Emitter();

  constructor() {
    const api = acquireVsCodeApi();
    super(api.postMessage.bind(api));
    addEventListener("message", ({ origin, data }: MessageEvent<Message>) => {
      if (origin === window.origin) this.receive(data);
    });
    this.handle("host/state", (state) => {
      this.state = state;
      this.changed.emit();
    });
  }

  wake(): void {
    this.notify("host/wake", {});
  }
}

const bridge = new Bridge();
const conversations = new Conversations(bridge);

const source = (name: string, description: string) => ({
  name,
  description,
  get: async () => (await bridge.call("host/context", { kind: name })).attachment,
});

const host: Host = {
  show(sessionId) {
    if (conversations.current) conversations.show(conversations.current.cwd, sessionId);
  },
  saveDraft(draft) {
    bridge.notify("host/remember", { draft });
  },
  openFile(path, line) {
    bridge.notify("host/open", { path, line });
  },
  compare(diff) {
    bridge.notify("host/compare", diff);
  },
  insert(text) {
    bridge.notify("host/insert", { text });
  },
  sources: [source("selection", "What is selected, or the open file"), source("problems", "The Problems panel")],
};

const chat = new Chat(conversations, host);
document.body.append(chat.element);
addEventListener("focus", () => {
  if (document.activeElement === document.body && getSelection()?.isCollapsed) chat.composer.input.focus();
});

let remembered = "";
conversations.changed.on(() => {
  const { id = "", cwd = "", title = "" } = conversations.current ?? {};
  if (id && remembered !== (remembered = id + title)) bridge.notify("host/remember", { session: { id, cwd, title } });
});

bridge.handle("host/show", ({ cwd, sessionId, draft }) => {
  if (draft) chat.composer.restore({ text: draft, attachments: [] });
  conversations.show(cwd, sessionId);
});
bridge.handle("host/attach", ({ attachment }) => {
  if (attachment) chat.composer.attach(attachment);
  chat.composer.input.focus();
});
bridge.notify("host/start", {});
