import type { Attachment, ToolContent } from "./protocol";

/** What the program around the chat view can do for it. The view offers only what is there. */
export interface Host {
  /** Shows a past session, or without an id a new one. */
  show(sessionId?: string): void;
  /** Keeps what is typed and not yet sent, in case the page is closed. */
  saveDraft(text: string): void;
  openFile?: (path: string, line?: number) => void;
  compare?: (diff: ToolContent) => void;
  insert?: (code: string) => void;
  /** What `@` offers besides files. */
  sources?: { name: string; description: string; get(): Promise<Attachment> }[];
}
