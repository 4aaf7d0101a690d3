export type Child = Node | string | false | undefined;

type Properties<E> = Partial<Omit<E, "innerHTML" | "outerHTML" | "style">>;

/** Makes an element. Strings become text nodes, and nothing here ever parses HTML. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: string | Properties<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Child | Child[])[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? properties && { className: properties } : properties);
  fill(element, ...children);
  return element;
}

export function fill(element: Element, ...children: (Child | Child[])[]): void {
  element.replaceChildren();
  for (const child of children.flat()) if (child) element.append(child);
}

export function svg(tag: string, attributes: Record<string, string>, ...children: Node[]): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const icons = {
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  plus: "M8 3v10M3 8h10",
  close: "m4 4 8 8M12 4l-8 8",
  check: "m3 8.5 3.2 3.2L13 4.8",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  insert: "M2.5 3.5h11M8 8h5.5M2.5 12.5h11M2.5 6l2.5 2-2.5 2",
  open: "M9 2.5h4.5V7M13.5 2.5 7.5 8.5M6 3.5H2.5v10h10V10",
  compare: "M2 3h12v10H2zM8 3v10",
  trash: "M3 4.5h10M6 4.5v-2h4v2M4.5 4.5l.5 9h6l.5-9",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  chart: "M2 8.5h2.5l2-5 3 9 2-4H14",
  read: "M4 2h5.5l3 3v9H4zM6.5 8h3.5M6.5 11h3.5",
  edit: "m2.5 13.5.7-3.2L11 2.5 13.5 5l-7.8 7.8zM9.5 4 12 6.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3 14 14",
  execute: "m3 4 4 4-4 4M8.5 12.5H13",
  fetch: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3 3-3 9 0 12 3-3 3-9 0-12",
  think: "M6 13.5h4M6 11c0-1.5-2-2-2-5a4 4 0 0 1 8 0c0 3-2 3.5-2 5z",
  other: "m8 2 5.5 3v6L8 14l-5.5-3V5zM2.5 5 8 8l5.5-3M8 8v6",
  wing: "M2.5 13.5C3 7 7 3.5 14 2.5c-.3 2-1.5 3.2-4 4h2.5c-.7 1.8-2.2 2.7-5 3h2c-1.2 1.5-3.2 2-6.5 1.5",
};

export type Icon = keyof typeof icons;

export const isIcon = (name: string): name is Icon => Object.hasOwn(icons, name);

export function icon(name: Icon): SVGElement {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icons[name] }));
}

export function button(label: string, onclick: () => void, className = "button"): HTMLButtonElement {
  return h("button", { type: "button", className, onclick }, label);
}

export function iconButton(name: Icon, label: string, click: () => void): HTMLButtonElement {
  const onclick = (event: Event) => {
    event.preventDefault(); // in a summary it would also fold the card
    click();
  };
  return h("button", { type: "button", className: "icon-button", title: label, ariaLabel: label, onclick }, icon(name));
}

/** Spells out the characters that hide or reorder text, so that what is approved is what is seen. */
export function visible(text: string): string {
  const hidden = /(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu;
  return text.replace(hidden, (c) => `\\u{${(c.codePointAt(0) ?? 0).toString(16)}}`);
}

/** Joins the calls within one frame into one. A hidden page draws when it is shown again. */
export function eachFrame(draw: () => void): () => void {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}

/** Returns a function that fills an element, unless what it shows is unchanged. That keeps focus and selection. */
export function region(element: Element): (shows: unknown[], content: () => Child | Child[]) => void {
  let shown: unknown[] | undefined;
  return (shows, content) => {
    if (shown?.length === shows.length && shown.every((value, i) => value === shows[i])) return;
    shown = shows;
    fill(element, content());
  };
}
