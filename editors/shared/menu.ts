import { fill, h } from "./dom";

export interface MenuEntry {
  label: string;
  detail?: string;
  pick(): void;
}

/** The suggestions above the message box. The box keeps the focus and passes on its keys. */
export class Menu {
  readonly element = h("ul", { className: "menu", id: "suggestions", role: "listbox", ariaLabel: "Suggestions" });
  private entries: MenuEntry[] = [];
  private active = 0;

  constructor(private readonly input: HTMLElement) {
    input.setAttribute("aria-controls", this.element.id);
    this.show([]);
  }

  show(entries: MenuEntry[]): void {
    this.entries = entries;
    this.element.hidden = entries.length === 0;
    const rows = entries.map((entry, i) => {
      const onmousedown = (event: Event) => {
        event.preventDefault();
        this.pick(i);
      };
      const properties = { id: `suggestion-${i}`, role: "option", onmousedown };
      return h("li", properties, h("span", "", entry.label), h("span", "detail", entry.detail));
    });
    fill(this.element, rows);
    this.move(0);
  }

  /** Reports whether the key was the menu's. */
  press(key: string): boolean {
    const count = this.entries.length;
    if (count === 0) return false;
    if (key === "ArrowDown" || key === "ArrowUp")
      this.move((this.active + count + (key === "ArrowUp" ? -1 : 1)) % count);
    else if (key === "Enter" || key === "Tab") this.pick(this.active);
    else if (key === "Escape") this.show([]);
    else return false;
    return true;
  }

  private pick(index: number): void {
    const entry = this.entries[index];
    this.show([]);
    entry?.pick();
  }

  private move(index: number): void {
    this.active = index;
    Array.from(this.element.children).forEach((row, i) => (row.ariaSelected = String(i === index)));
    const row = this.element.children.item(index);
    row?.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", row?.id ?? "");
  }
}
