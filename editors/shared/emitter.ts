/** Tells listeners that something has happened. */
export class Emitter<T = void> {
  private readonly listeners = new Set<(value: T) => void>();

  /** Returns a function that stops the listening. */
  on(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit(value: T): void {
    for (const listener of [...this.listeners]) listener(value);
  }
}

/** Unlike crypto.randomUUID, this also works on a page that is served by plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");
}
