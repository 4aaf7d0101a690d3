import { Emitter } from "./emitter";
import { own, type Capabilities, type LinkState, type Status } from "./protocol";
import { kindOf, messageOf, Peer, RpcError, type Message } from "./rpc";

/** The daemon, as the chat view needs it. */
export interface Link extends Pick<Peer, "call" | "handle"> {
  readonly state: LinkState;
  readonly changed: Emitter;
  /** Connects at once, and starts the daemon where that is possible. */
  wake(): void;
}

export interface Channel {
  send(frame: string): void;
  close(): void;
}

export interface ChannelEvents {
  frame(frame: string): void;
  closed(cause: string): void;
}

export interface ClientOptions {
  /** `wanted` says that the user waits for it. Only then may it start a daemon. */
  connect(events: ChannelEvents, wanted: boolean): Promise<Channel>;
  /** The params of initialize. */
  hello(): object;
  /** Comes before each heartbeat, and fails if the daemon is known to be gone. */
  check?(last: Status): Promise<void>;
  trace?(direction: "sent" | "received", message: Message): void;
}

const heartbeatMs = 10_000;
const silenceMs = 70_000; // the `acp` command may wait a minute for a daemon to start

/** Tries often while a restart may be under way, and seldom once the daemon stays away. */
const pauseAfter = (failures: number) => Math.min(100 * 2 ** failures, failures < 40 ? 3000 : 30_000);

/** A link that comes back by itself. Calls fail as "disconnected" while it is away. */
export class Client extends Peer implements Link {
  state: LinkState = { phase: "down" };
  status?: Status;
  capabilities?: Capabilities;
  readonly changed = new Emitter();

  private channel?: Channel;
  private attempt = 0; // what an earlier one reports is ignored
  private wanted = false;
  private failures = 0;
  private refusal?: string;
  private heard = 0;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly options: ClientOptions) {
    super((message) => {
      options.trace?.("sent", message);
      this.channel?.send(JSON.stringify(message));
    });
    this.handle("_hermes-acpd/sync", () => ({}));
  }

  override callAny(method: string, params: unknown, signal?: AbortSignal): Promise<unknown> {
    if (this.state.phase === "up") return super.callAny(method, params, signal);
    return Promise.reject(new RpcError("disconnected", this.state.cause ?? "The daemon is not connected."));
  }

  wake(): void {
    if (this.state.phase === "down" || (this.state.phase === "connecting" && !this.wanted)) this.restart();
  }

  restart(): void {
    void this.connect(true);
  }

  /** Waits for the link, and fails with the cause if it cannot be made. */
  async ready(): Promise<void> {
    this.wake();
    while (this.state.phase === "connecting") await this.nextChange();
    if (this.state.phase === "down") throw new RpcError("disconnected", this.state.cause ?? "The link was closed.");
  }

  close(cause = "The link was closed."): void {
    this.attempt++;
    clearTimeout(this.timer);
    this.channel?.close();
    this.channel = this.status = undefined;
    this.state = { phase: "down", cause };
    this.drop(cause);
  }

  private nextChange(): Promise<void> {
    return new Promise((resolve) => {
      const stop = this.changed.on(() => {
        stop();
        resolve();
      });
    });
  }

  private async connect(wanted: boolean): Promise<void> {
    const { cause } = this.state;
    this.close();
    const attempt = this.attempt;
    this.wanted = wanted;
    this.enter(wanted ? { phase: "connecting" } : { phase: "down", cause });
    try {
      const channel = await this.options.connect(this.eventsOf(attempt), wanted);
      if (attempt !== this.attempt) {
        channel.close();
        return;
      }
      this.channel = channel;
      this.heard = Date.now();
      this.watch(attempt);
      await this.greet();
      this.status = (await super.callAny("_hermes-acpd/status", {})) as Status;
      this.failures = 0;
      this.refusal = undefined;
      this.enter({ phase: "up" });
      this.watch(attempt);
    } catch (error) {
      // Why a start failed says more than that the daemon is still not running.
      if (wanted && attempt === this.attempt) this.refusal = messageOf(error);
      this.lost(attempt, kindOf(error) === "absent" ? (this.refusal ?? messageOf(error)) : messageOf(error));
    }
  }

  private eventsOf(attempt: number): ChannelEvents {
    return {
      closed: (cause) => {
        this.lost(attempt, cause);
      },
      frame: (frame) => {
        if (attempt !== this.attempt) return;
        let message: Message;
        try {
          message = JSON.parse(frame) as Message;
        } catch {
          return; // a wrapper script's banner
        }
        this.heard = Date.now();
        this.options.trace?.("received", message);
        this.receive(message);
      },
    };
  }

  private async greet(): Promise<void> {
    const result = (await super.callAny("initialize", this.options.hello())) as {
      _meta?: { [own]?: { capabilities: Capabilities } };
    };
    this.capabilities = result._meta?.[own]?.capabilities;
    if (!this.capabilities) throw new Error("The server is not hermes-acpd.");
  }

  /** Schedules the next heartbeat, which also brings the agents' health. */
  private watch(attempt: number): void {
    clearTimeout(this.timer);
    const [asked, pause] = [Date.now(), this.status?.status === "starting" ? 1000 : heartbeatMs];
    this.timer = setTimeout(() => {
      // A timer that is far too late means that this side slept, not that the daemon was silent.
      if (Date.now() - asked > 2 * heartbeatMs) this.heard = Date.now();
      if (Date.now() - this.heard > silenceMs) {
        this.lost(attempt, "The daemon has stopped answering.");
        return;
      }
      this.watch(attempt);
      if (this.state.phase === "up") void this.refresh();
    }, pause);
  }

  private async refresh(): Promise<void> {
    const attempt = this.attempt;
    try {
      if (this.status) await this.options.check?.(this.status);
      const status = await this.call("_hermes-acpd/status", {});
      // Behind the `acp` command, a restart shows only here.
      if (status.pid !== this.status?.pid) await this.greet();
      this.status = status;
      this.changed.emit();
    } catch (error) {
      if (this.state.phase === "up") this.lost(attempt, messageOf(error));
    }
  }

  private lost(attempt: number, cause: string): void {
    if (attempt !== this.attempt) return;
    this.close(cause);
    this.timer = setTimeout(() => void this.connect(false), pauseAfter(this.failures++));
    this.changed.emit();
  }

  private enter(state: LinkState): void {
    this.state = state;
    this.changed.emit();
  }
}
