import type { Link } from "../shared/client";
import { Emitter } from "../shared/emitter";
import type { SessionInfo } from "../shared/protocol";
import { sampleOf } from "./metrics";
import type { Facts } from "./overview";
import { slots } from "./plots";

const intervalMs = 2000;

/** Keeps the facts fresh while the page can be seen. A hidden page asks for nothing. */
export class Poller {
  readonly facts: Facts = { windows: [], sessions: [], more: false, samples: [] };
  readonly changed = new Emitter();
  pages = 1;
  private running = false;
  private again = false; // something has changed since this round began
  private sampled = 0;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly link: Link) {
    link.changed.on(this.poll);
    document.addEventListener("visibilitychange", this.poll);
  }

  readonly poll = (): void => {
    this.again = this.running;
    if (this.running || document.hidden || this.link.state.phase !== "up") return;
    clearTimeout(this.timer);
    this.running = true;
    // A link that has dropped shows elsewhere, and the last facts stay.
    void Promise.allSettled([this.readState(), this.readSessions(), this.readMetrics()]).then(() => {
      this.running = false;
      this.timer = setTimeout(this.poll, this.again ? 0 : intervalMs);
      this.changed.emit();
    });
  };

  private async readState(): Promise<void> {
    this.facts.status = await this.link.call("_hermes-acpd/status", {});
    this.facts.windows = (await this.link.call("_hermes-acpd/windows", {})).windows;
  }

  private async readSessions(): Promise<void> {
    const sessions: SessionInfo[] = [];
    let cursor: string | undefined;
    for (let page = 0; page === 0 || (cursor && page < this.pages); page++) {
      const result = await this.link.call("session/list", { cursor });
      sessions.push(...result.sessions);
      cursor = result.nextCursor;
    }
    Object.assign(this.facts, { sessions, more: cursor !== undefined });
  }

  private async readMetrics(): Promise<void> {
    if (Date.now() - this.sampled < intervalMs) return;
    this.sampled = Date.now();
    const response = await fetch("metrics", { signal: AbortSignal.timeout(5000) });
    if (!response.ok) return;
    const sample = sampleOf(await response.text(), Date.now());
    const restarted = sample.requests < (this.facts.samples.at(-1)?.requests ?? 0);
    this.facts.samples = [...(restarted ? [] : this.facts.samples.slice(-slots)), sample];
  }
}
