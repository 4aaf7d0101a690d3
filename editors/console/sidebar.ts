import { button, h, icon, iconButton, region } from "../shared/dom";
import { ago, baseName } from "../shared/format";
import { own, type SessionInfo } from "../shared/protocol";

export interface SidebarActions {
  start(cwd: string): void;
  showOlder(): void;
}

/** The way to the overview and to every session, by workspace. */
export class Sidebar {
  private readonly home = h("a", { href: "#", className: "entry" }, icon("chart"), "Overview");
  private readonly list = h("div", "sessions");
  private readonly drawList = region(this.list);
  readonly element = h(
    "nav",
    { className: "sidebar", ariaLabel: "Sessions" },
    h("div", "brand", icon("wing"), "hermes-acpd"),
    this.home,
    this.list,
  );

  constructor(private readonly actions: SidebarActions) {}

  draw(all: SessionInfo[], more: boolean): void {
    const sessions = all.filter(({ title }) => title);
    const rows = sessions.map((s) => [s.sessionId, s.title, s._meta, ago(s.updatedAt)]);
    const focused = this.list.querySelector<HTMLAnchorElement>("a:focus")?.hash;
    this.drawList([JSON.stringify(rows), more], () => [
      ...[...new Set(sessions.map(({ cwd }) => cwd))].flatMap((cwd) => this.group(cwd, sessions)),
      more && button("Older sessions", this.actions.showOlder.bind(this.actions), "link entry"),
    ]);
    for (const link of this.element.querySelectorAll("a")) {
      link.ariaCurrent = link.hash === location.hash ? "page" : null;
      if (link.hash === focused) link.focus();
    }
  }

  private group(cwd: string, sessions: SessionInfo[]): HTMLElement[] {
    const start = iconButton("plus", `New chat in ${baseName(cwd)}`, this.actions.start.bind(this.actions, cwd));
    const links = sessions
      .filter((s) => s.cwd === cwd)
      .map((s) => sessionLink(s, ago(s.updatedAt).replace(/ ago|just /, "")));
    for (const link of links) link.classList.add("entry");
    return [h("h2", { title: cwd }, h("span", "title", baseName(cwd)), start), ...links];
  }
}

export function sessionLink({ sessionId, title, _meta }: SessionInfo, detail: string): HTMLElement {
  const state = _meta?.[own]?.state ?? "idle";
  const link = h(
    "a",
    { href: `#session=${sessionId}`, title: title ?? "" },
    state !== "idle" && h("span", { className: "status", role: "img", ariaLabel: state }),
    h("span", "title", title ?? "New chat"),
    h("span", "detail", detail),
  );
  link.dataset.status = state === "running" ? "in_progress" : state;
  return link;
}
