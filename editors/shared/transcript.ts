import type { Block, PermissionRequest, PlanEntry, ToolCard, Update } from "./protocol";

/** An open permission request. */
export interface Question {
  request: PermissionRequest;
  answer(optionId: string, editedInput?: unknown): void;
}

export interface ToolItem {
  kind: "tool";
  card: ToolCard;
  question?: Question;
}

export type Item =
  | { kind: "user"; blocks: Block[] }
  | { kind: "agent" | "thought"; text: string }
  | { kind: "plan"; entries: PlanEntry[] }
  | { kind: "notice"; severity: string; text: string; retry?: () => void }
  | ToolItem;

/** What has been said and done in a session. It only grows; an item may change in place. */
export class Transcript {
  readonly items: Item[] = [];
  /** The items that a view has yet to draw. */
  readonly stale = new Set<Item>();
  private readonly tools = new Map<string, ToolItem>();
  private plan?: Item & { kind: "plan" };

  add<T extends Item>(item: T): T {
    if (item.kind === "user") {
      // Each turn has a plan of its own, and some agents number each turn's calls from 1.
      this.plan = undefined;
      for (const [id, { card }] of this.tools) {
        if (card.status === "completed" || card.status === "failed") this.tools.delete(id);
      }
    }
    this.items.push(item);
    this.stale.add(item);
    return item;
  }

  /** Merges a change into its card. What it leaves out, or sets to null, stays. */
  tool(change: ToolCard): ToolItem {
    const item = this.tools.get(change.toolCallId) ?? this.add<ToolItem>({ kind: "tool", card: change });
    const given = Object.entries(change).filter(([, value]) => value !== null);
    item.card = { ...item.card, ...Object.fromEntries(given) };
    this.tools.set(change.toolCallId, item);
    this.stale.add(item);
    return item;
  }

  apply(update: Update): void {
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk":
        this.say(update.sessionUpdate === "agent_message_chunk" ? "agent" : "thought", textOf(update.content));
        break;
      case "tool_call":
      case "tool_call_update":
        this.tool(update);
        break;
      case "plan":
        this.plan ??= this.add({ kind: "plan", entries: [] });
        this.plan.entries = update.entries;
        this.stale.add(this.plan);
        break;
      case "notice": {
        const text = [update.title, update.description].filter(Boolean).join("\n");
        this.add({ kind: "notice", severity: update.severity ?? "info", text });
        break;
      }
      default:
    }
  }

  private say(kind: "agent" | "thought", text: string): void {
    const last = this.items.at(-1);
    if (last?.kind === kind) {
      last.text += text;
      this.stale.add(last);
    } else if (text.trim()) {
      this.add({ kind, text });
    }
  }
}

export function textOf(block: Block): string {
  return block.text ?? block.resource?.text ?? block.uri ?? `[${block.type}]`;
}
