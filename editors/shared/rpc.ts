import type { Method, Params, Result } from "./protocol";

export interface Message {
  jsonrpc: "2.0";
  id?: number | string | null;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string; data?: { kind?: string } };
}

/** An error with the daemon's `data.kind`, or "disconnected" for a call whose link dropped. */
export class RpcError extends Error {
  constructor(
    readonly kind: string,
    message: string,
    readonly code = -32603,
  ) {
    super(message.replace(/^Internal error: /, ""));
  }
}

const cancelled = () => new RpcError("cancelled", "Cancelled.", -32800);
export const kindOf = (error: unknown) => (error instanceof RpcError ? error.kind : "internal");
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** The signal tells that the other side has withdrawn its request. */
export type Handler<M extends Method> = (params: Params<M>, signal: AbortSignal) => Reply<Result<M>>;
type Reply<R> = R extends undefined ? unknown : R | Promise<R>;

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/** One end of a JSON-RPC link, on any way of sending messages. */
export class Peer {
  private lastId = 0;
  private readonly pending = new Map<Message["id"], Pending>();
  private readonly serving = new Map<Message["id"], AbortController>();
  private readonly handlers = new Map<string, (params: never, signal: AbortSignal) => unknown>();

  constructor(private readonly send: (message: Message) => void) {}

  handle<M extends Method>(method: M, handler: Handler<M>): void {
    this.handlers.set(method, handler);
  }

  notify<M extends Method>(method: M, params: Params<M>): void {
    this.send({ jsonrpc: "2.0", method, params });
  }

  call<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal): Promise<Result<M>> {
    return this.callAny(method, params, signal) as Promise<Result<M>>;
  }

  /** Calls a method that only the daemon's settings know. */
  callAny(method: string, params: unknown, signal?: AbortSignal): Promise<unknown> {
    const id = ++this.lastId;
    const withdraw = () => {
      this.settle(id)?.reject(cancelled());
      this.send({ jsonrpc: "2.0", method: "$/cancel_request", params: { requestId: id } });
    };
    return new Promise((resolve, reject) => {
      if (signal?.aborted) throw cancelled();
      this.pending.set(id, { resolve, reject });
      signal?.addEventListener("abort", withdraw);
      this.send({ jsonrpc: "2.0", id, method, params });
    }).finally(() => signal?.removeEventListener("abort", withdraw));
  }

  receive(message: Message): void {
    const { method, error } = message;
    if (method === "$/cancel_request") {
      this.serving.get((message.params as { requestId: number }).requestId)?.abort();
    } else if (method !== undefined) {
      void this.serve(method, message);
    } else if (error) {
      this.settle(message.id)?.reject(new RpcError(error.data?.kind ?? "internal", error.message, error.code));
    } else {
      this.settle(message.id)?.resolve(message.result);
    }
  }

  /** Ends all that is in flight. The next link counts its ids anew, so no late answer may reach it. */
  drop(cause: string): void {
    for (const request of this.serving.values()) request.abort();
    this.serving.clear();
    for (const id of [...this.pending.keys()]) this.settle(id)?.reject(new RpcError("disconnected", cause));
  }

  private settle(id: Message["id"]): Pending | undefined {
    const pending = this.pending.get(id);
    this.pending.delete(id);
    return pending;
  }

  private async serve(method: string, { id, params }: Message): Promise<void> {
    const request = new AbortController();
    const reply: Message = { jsonrpc: "2.0", id };
    if (id !== undefined) this.serving.set(id, request);
    try {
      const handler = this.handlers.get(method);
      if (!handler) throw new RpcError("unknown_method", `Method not found: ${method}`, -32601);
      reply.result = (await handler(params as never, request.signal)) ?? null;
    } catch (error) {
      const code = error instanceof RpcError ? error.code : -32603;
      reply.error = { code, message: messageOf(error), data: { kind: kindOf(error) } };
    }
    if (id !== undefined && this.serving.get(id) === request) {
      this.serving.delete(id);
      this.send(reply);
    }
  }
}

/** Leaves a request open until it is withdrawn. An error in reply to an approval would count as a refusal. */
export function unanswered(withdrawn: AbortSignal): Promise<never> {
  return new Promise((_, reject) => withdrawn.addEventListener("abort", () => reject(cancelled())));
}
