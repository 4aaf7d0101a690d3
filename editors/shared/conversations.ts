import type { Link } from "./client";
import { Conversation } from "./conversation";
import { Emitter } from "./emitter";
import { unanswered } from "./rpc";

/** The sessions that a window has open: the one that it shows, and those that still work behind it. */
export class Conversations {
  current?: Conversation;
  readonly changed = new Emitter();
  private readonly open = new Set<Conversation>();

  constructor(readonly link: Link) {
    link.changed.on(() => {
      for (const conversation of this.open) if (link.state.phase !== "up" || !conversation.failure) conversation.sync();
      this.changed.emit();
    });
    link.handle("session/update", (params) => this.find(params.sessionId)?.receive(params));
    link.handle("session/request_permission", (request, withdrawn) => {
      const conversation = this.find(request.sessionId);
      return conversation ? conversation.ask(request, withdrawn) : unanswered(withdrawn);
    });
  }

  /** Shows a stored session, or without an id a new one. */
  show(cwd: string, id?: string, watching = false): void {
    this.current = id === undefined ? undefined : this.find(id);
    if (!this.current) {
      this.current = new Conversation(this.link, cwd, id, watching);
      this.current.changed.on(() => {
        this.tidy();
      });
      this.open.add(this.current);
    }
    this.current.sync();
    this.tidy();
  }

  hide(): void {
    this.current = undefined;
    this.tidy();
  }

  private find(id: string): Conversation | undefined {
    return [...this.open].find((conversation) => conversation.id === id);
  }

  private tidy(): void {
    for (const conversation of this.open) {
      const { busy, settled, queue, returned, failure } = conversation;
      const done = failure !== undefined || (settled && !busy && queue.length + returned.length === 0);
      if (conversation !== this.current && done) {
        this.open.delete(conversation);
        conversation.close();
      }
    }
    this.changed.emit();
  }
}
