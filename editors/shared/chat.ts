import { Composer } from "./composer";
import type { Conversation } from "./conversation";
import type { Conversations } from "./conversations";
import { button, eachFrame, fill, h, icon, iconButton, region, type Child } from "./dom";
import { ago, baseName } from "./format";
import type { Host } from "./host";
import { viewOf, type ItemView } from "./items";
import type { SessionInfo } from "./protocol";
import type { Item } from "./transcript";

/** The chat view of the extension and of the console. It shows the current conversation. */
export class Chat {
  readonly element = h("div", "chat");
  readonly composer: Composer;

  private readonly banner = h("div", { className: "banner", role: "status" });
  private readonly welcome = h("div", "welcome");
  private readonly log = h("div", { className: "log", role: "log", ariaLabel: "Conversation" });
  private readonly activity = h("div", { className: "activity", role: "status" });
  private readonly queue = h("div", "queue");
  private readonly column = h("div", "column", this.welcome, this.log, this.activity);
  private readonly scroller = h("div", "scroller", this.column);
  private readonly drawBanner = region(this.banner);
  private readonly drawWelcome = region(this.welcome);
  private readonly drawQueue = region(this.queue);

  private shown?: Conversation;
  private views = new Map<Item, ItemView>();
  private following = true; // the newest text stays in sight until the user scrolls up

  constructor(
    private readonly conversations: Conversations,
    private readonly host: Host,
  ) {
    this.composer = new Composer(conversations.link, host);
    fill(this.element, this.scroller, h("div", "dock", this.banner, this.queue, this.composer.element));
    conversations.changed.on(eachFrame(this.draw.bind(this)));

    let lastTop = 0;
    this.scroller.onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.scroller;
      if (scrollHeight - scrollTop - clientHeight < 24) this.following = true;
      else if (scrollTop < lastTop) this.following = false;
      lastTop = scrollTop;
    };
    new ResizeObserver(this.follow.bind(this)).observe(this.scroller);
  }

  private follow(): void {
    if (this.following) this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  private draw(): void {
    const conversation = this.conversations.current;
    if (!conversation) return;
    const { transcript, busy, waiting, queue, joined, failure } = conversation;
    if (conversation !== this.shown) {
      this.shown = conversation;
      this.views = new Map();
      this.following = true;
      fill(this.log);
    }
    this.drawItems(transcript.items, transcript.stale);
    this.log.ariaBusy = String(busy && !waiting);
    const activity = waiting ? "Waiting for your approval" : busy ? "Working" : "";
    if (this.activity.textContent !== activity) this.activity.textContent = activity;
    this.activity.dataset.status = waiting ? "waiting" : "in_progress";

    const { phase, cause } = this.conversations.link.state;
    const empty = transcript.items.length === 0 && !busy;
    this.drawBanner([phase, cause, failure], () => this.bannerOf(conversation));
    this.drawWelcome([conversation, empty, empty && joined], () => empty && this.welcomeOf(conversation));
    this.drawQueue([...queue], () =>
      queue.map((draft) => {
        const back = iconButton("edit", "Take back", conversation.takeBack.bind(conversation, draft));
        return h("div", "queued", h("span", "detail", "Queued"), h("span", "title", draft.text), back);
      }),
    );
    this.composer.draw(conversation);
    this.follow();
  }

  private drawItems(items: Item[], stale: Set<Item>): void {
    for (const item of items.slice(this.views.size)) {
      const view = viewOf(item, this.host);
      this.views.set(item, view);
      this.log.append(view.element);
      stale.add(item);
      if (item.kind === "user" && this.composer.element.contains(document.activeElement)) this.following = true;
    }
    const hadFocus = this.log.contains(document.activeElement);
    for (const item of stale) this.views.get(item)?.draw?.();
    stale.clear();
    // An approval's buttons go away with the answer.
    if (hadFocus && !this.log.contains(document.activeElement)) this.composer.input.focus();
  }

  private bannerOf(conversation: Conversation): Child[] {
    const { link } = this.conversations;
    if (link.state.phase === "connecting") return [h("span", "", "Connecting to the daemon…")];
    const cause = link.state.phase === "down" ? (link.state.cause ?? "Not connected.") : conversation.failure;
    const retry = () => {
      link.wake();
      conversation.sync();
    };
    if (!cause) return [];
    const anew = link.state.phase === "up" && conversation.id && button("New chat", () => this.host.show(), "link");
    return [h("span", "", cause), button("Try now", retry, "link"), anew];
  }

  private welcomeOf({ cwd, joined }: Conversation): Child[] {
    const recent = h("nav", { className: "recent", ariaLabel: "Past sessions" });
    const row = ({ sessionId, title, updatedAt }: SessionInfo) => {
      const onclick = this.host.show.bind(this.host, sessionId);
      return h("button", { onclick }, h("span", "title", title), h("span", "detail", ago(updatedAt)));
    };
    if (joined) {
      this.conversations.link.call("session/list", { cwd }).then(
        ({ sessions }) => {
          const past = sessions.filter(({ title }) => title).slice(0, 4);
          fill(recent, past.length > 0 && h("h3", "", "Past sessions"), past.map(row));
        },
        () => undefined, // the banner tells of a link that has dropped
      );
    }
    return [icon("wing"), h("h2", "", baseName(cwd)), h("p", "", "Ask about the code, or say what to change."), recent];
  }
}
