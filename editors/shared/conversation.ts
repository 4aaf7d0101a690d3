import type { Link } from "./client";
import { Emitter, randomId } from "./emitter";
import { own } from "./protocol";
import type * as wire from "./protocol";
import { kindOf, messageOf, unanswered } from "./rpc";
import { Transcript } from "./transcript";

/** A message as the user wrote it. */
export interface Draft {
  text: string;
  attachments: wire.Attachment[];
}

interface Turn {
  id: string; // makes the prompt safe to send again
  draft: Draft;
  blocks?: wire.Block[];
  inFlight: boolean;
  stopped: boolean;
}

const endings: Record<string, string | undefined> = {
  cancelled: "Stopped.",
  max_tokens: "The answer was cut off at the model's limit.",
  max_turn_requests: "The turn reached its limit of steps. Send a message to go on.",
  refusal: "The model declined to go on.",
};

/** One session as this window sees it. After a break it goes on from the last update that it had. */
export class Conversation {
  readonly transcript = new Transcript();
  readonly changed = new Emitter();
  /** Messages that were not sent after all, and go back to the user. */
  readonly returned: Draft[] = [];
  readonly queue: Draft[] = [];
  title = "";
  options: wire.ConfigOption[] = [];
  commands: wire.Command[] = [];
  usage?: { used: number; size: number };
  /** Why the session cannot be opened. */
  failure?: string;
  joined = false;
  /** It is known whether a turn runs. */
  settled = false;

  private joining = false;
  private loaded = false;
  private seq = 0;
  private pieces: wire.Block[] = []; // of a prompt, whose last piece alone has a cursor
  private turn?: Turn;
  private foreignTurn = false; // of another window
  private questions = 0;
  private poll?: ReturnType<typeof setTimeout>;

  /** While `watching`, it starts no agent and is asked nothing. It takes part once it is needed. */
  constructor(
    private readonly link: Link,
    readonly cwd: string,
    public id?: string,
    private watching = false,
  ) {}

  get busy(): boolean {
    return this.turn !== undefined || this.foreignTurn;
  }

  get waiting(): boolean {
    return this.questions > 0;
  }

  /** Follows the link's state. */
  sync(): void {
    if (this.link.state.phase !== "up") {
      this.joined = this.settled = false;
      this.pieces = [];
      this.failure = undefined; // the next daemon may do better
      this.changed.emit();
    } else if (!this.joined) {
      void this.join();
    }
  }

  private async join(): Promise<void> {
    if (this.joining) return;
    this.joining = true;
    this.joined = this.settled = false;
    this.failure = undefined;
    try {
      const result = await this.open();
      this.id ??= result.sessionId;
      this.options = result.configOptions;
      this.seq = result._meta?.[own]?.seq ?? this.seq;
      this.joined = this.loaded = true;
    } catch (error) {
      if (kindOf(error) !== "disconnected") {
        this.failure = messageOf(error);
        if (!this.turn) this.returned.push(...this.queue.splice(0));
      }
    }
    this.joining = false;
    this.changed.emit();
    if (this.joined) await this.check();
  }

  private async open(): Promise<wire.OpenResult> {
    const { cwd, id: sessionId } = this;
    if (!sessionId) return this.link.call("session/new", { cwd, mcpServers: [] });
    const _meta = { [own]: { watch: this.watching, after: this.seq } };
    return this.link.call(this.loaded ? "session/resume" : "session/load", { sessionId, cwd, mcpServers: [], _meta });
  }

  /** Lets the agent start and ask this window. Amid a stream that would repeat text, so it waits for a pause. */
  engage(): void {
    if (this.watching && !this.busy) this.takePart();
  }

  private takePart(): void {
    if (!this.joined) return;
    this.watching = false;
    void this.join();
  }

  /** Finds out what other windows do here. ACP tells only the prompting window when a turn ends. */
  private async check(): Promise<void> {
    clearTimeout(this.poll);
    this.poll = undefined;
    if (!this.id || !this.joined) return;
    const turn = this.turn;
    const info = await this.link.call("_hermes-acpd/session/info", { sessionId: this.id }).catch(() => undefined);
    const state = info?._meta?.[own]?.state ?? "idle";
    this.settled = info !== undefined;
    this.foreignTurn = state !== "idle" && !turn && !this.turn;
    if (this.watching && state === "waiting") this.takePart();
    else if (this.foreignTurn || (this.watching && state !== "idle")) this.checkSoon(500);
    void this.advance();
    this.changed.emit();
  }

  private checkSoon(ms: number): void {
    this.poll ??= setTimeout(() => void this.check(), ms);
  }

  receive({ update, _meta }: wire.SessionUpdate): void {
    const seq = _meta?.[own]?.seq;
    if (seq !== undefined && seq <= this.seq) return;
    this.seq = seq ?? this.seq;
    switch (update.sessionUpdate) {
      case "user_message_chunk":
        this.pieces.push(update.content);
        if (seq !== undefined) this.transcript.add({ kind: "user", blocks: this.pieces.splice(0) });
        break;
      case "available_commands_update":
        this.commands = update.availableCommands;
        break;
      case "config_option_update":
        this.options = update.configOptions;
        break;
      case "session_info_update":
        this.title = update.title ?? this.title;
        break;
      case "usage_update":
        this.usage = update;
        break;
      default:
        this.transcript.apply(update);
    }
    if (seq !== undefined && this.joined && (this.watching || !this.turn)) {
      this.foreignTurn = !this.turn;
      this.checkSoon(0);
    }
    this.changed.emit();
  }

  ask(request: wire.PermissionRequest, withdrawn: AbortSignal): Promise<wire.PermissionResult> {
    const item = this.transcript.tool(request.toolCall);
    this.questions++;
    const answered = new Promise<wire.PermissionResult>((resolve) => {
      item.question = {
        request,
        answer(optionId, editedInput) {
          const outcome = { outcome: "selected", optionId } as const;
          resolve(editedInput === undefined ? { outcome } : { outcome, _meta: { [own]: { editedInput } } });
        },
      };
    });
    this.changed.emit();
    return Promise.race([answered, unanswered(withdrawn)]).finally(() => {
      if (item.question?.request === request) item.question = undefined;
      this.questions--;
      this.transcript.stale.add(item);
      this.changed.emit();
    });
  }

  /** Queues a message. It goes out when the link is up and no turn runs. */
  send(draft: Draft): void {
    this.queue.push(draft);
    this.link.wake();
    this.engage();
    this.sync();
    void this.advance();
    this.changed.emit();
  }

  /** Gives a queued message back. */
  takeBack(draft: Draft): void {
    const at = this.queue.indexOf(draft);
    if (at >= 0) this.returned.push(...this.queue.splice(at, 1));
    this.changed.emit();
  }

  private async advance(): Promise<void> {
    if (!this.joined || !this.id || this.turn?.inFlight) return;
    if (!this.turn) {
      const draft = this.foreignTurn ? undefined : this.queue.shift();
      if (!draft) return;
      this.turn = { id: randomId(), draft, inFlight: false, stopped: false };
    }
    const turn = this.turn;
    turn.inFlight = true;
    try {
      const { stopReason } = await this.run(this.id, turn);
      const text = endings[stopReason];
      if (text) this.transcript.add({ kind: "notice", severity: "info", text });
      if (stopReason === "cancelled") this.returned.push(...this.queue.splice(0));
    } catch (error) {
      turn.inFlight = false;
      if (kindOf(error) === "disconnected") return; // it is sent again once the session is joined
      this.failed(turn, error);
    }
    this.turn = undefined;
    void this.advance();
    this.changed.emit();
  }

  private async run(sessionId: string, turn: Turn): Promise<{ stopReason: string }> {
    if (!turn.blocks) {
      const { text, attachments } = turn.draft;
      const context = attachments.flatMap((attachment) => attachment.context ?? []);
      const { prompt } = await this.link.call("_hermes-acpd/compose", {
        workspace_root: this.cwd,
        query: text,
        context,
      });
      turn.blocks = [...prompt, ...attachments.flatMap((attachment) => attachment.image ?? [])];
      this.transcript.add({ kind: "user", blocks: turn.blocks });
      this.changed.emit();
    }
    const _meta = { [own]: { promptId: turn.id } };
    const ended = this.link.call("session/prompt", { sessionId, prompt: turn.blocks, _meta });
    if (turn.stopped) this.stop();
    return ended;
  }

  private failed({ draft, blocks }: Turn, error: unknown): void {
    const retry = () => {
      this.send(draft);
    };
    // An interrupted turn may have done half its work, so the user says how to go on.
    this.report(error, blocks && kindOf(error) !== "interrupted" ? retry : undefined);
    this.returned.push(...(blocks ? [] : [draft]), ...this.queue.splice(0));
  }

  stop(): void {
    if (this.turn) this.turn.stopped = true;
    if (this.id && this.joined) this.link.call("session/cancel", { sessionId: this.id }).catch(() => undefined);
  }

  async set(configId: string, value: string): Promise<void> {
    if (!this.id) return;
    try {
      const result = await this.link.call("session/set_config_option", { sessionId: this.id, configId, value });
      this.options = result.configOptions;
    } catch (error) {
      this.options = [...this.options]; // the pickers are drawn again, as they were
      this.report(error);
    }
    this.changed.emit();
  }

  report(error: unknown, retry?: () => void): void {
    this.transcript.add({ kind: "notice", severity: "error", text: messageOf(error), retry });
    this.changed.emit();
  }

  /** Leaves the session. For the last window that ends its work, so it is for an idle one only. */
  close(): void {
    if (this.id && this.joined) this.link.call("session/close", { sessionId: this.id }).catch(() => undefined);
    this.joined = false;
  }
}
