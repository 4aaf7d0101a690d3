import { fill, h, icon, iconButton, visible } from "./dom";
import { highlight } from "./highlight";
import type { Host } from "./host";
import { parse, type Branch, type Tree } from "./markdown";

/** Markdown that grows. Only the blocks that have changed are drawn again, so a selection above them stays. */
export class Prose {
  readonly element = h("div", "prose");
  private drawn: string[] = [];

  constructor(private readonly host: Host) {}

  draw(source: string): void {
    const blocks = parse(source);
    const keys = blocks.map((block) => JSON.stringify(block));
    let same = 0;
    while (same < keys.length && keys[same] === this.drawn[same]) same++;
    for (let extra = this.drawn.length - same; extra > 0; extra--) this.element.lastChild?.remove();
    for (const block of blocks.slice(same)) this.element.append(this.node(block));
    this.drawn = keys;
  }

  private node(tree: Tree): Node | string {
    if (typeof tree === "string") return tree;
    if (tree.tag === "pre") return this.code(tree);
    const children = tree.children.map((child) => this.node(child));
    const { tag, href, start, align, checked } = tree;
    if (href) return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
    if (start !== undefined) return h("ol", { start }, children);
    if (checked !== undefined)
      return h("li", "task", h("input", { type: "checkbox", checked, disabled: true }), children);
    const element = h(tag, align, children);
    return tag === "table" ? h("div", { className: "scroll", tabIndex: 0 }, element) : element;
  }

  private code({ children: [text], language }: Branch): HTMLElement {
    const code = typeof text === "string" ? text : "";
    const { insert } = this.host;
    const copy = iconButton("copy", "Copy", () => {
      void navigator.clipboard.writeText(code).then(() => {
        fill(copy, icon("check"));
        setTimeout(fill, 1500, copy, icon("copy"));
      });
    });
    const inserter = insert && iconButton("insert", "Insert at the cursor", insert.bind(undefined, code));
    return h(
      "div",
      "code",
      h("header", "", h("span", "", language), inserter, isSecureContext && copy),
      h("pre", { tabIndex: 0 }, highlight(visible(code), language)),
    );
  }
}
