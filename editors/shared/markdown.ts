// Markdown as models write it, parsed to a tree of a few known tags. HTML in it stays text, an image
// becomes a link, and hostile input costs bounded time and depth.

export type Tree = string | Branch;

export interface Branch {
  tag: keyof HTMLElementTagNameMap;
  children: Tree[];
  href?: string;
  language?: string;
  start?: number;
  align?: string;
  checked?: boolean;
}

const maxDepth = 12;
const maxColumns = 40;
const maxSpan = 2000; // how far the end of an inline span is looked for

const fencePattern = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})\s*([^\s`]*)/;
const headingPattern = /^ {0,3}(#{1,6})[ \t]+(.*)/;
const rulePattern = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}|(?:[-*] ){2,}[-*])\s*$/;
const quotePattern = /^ {0,3}> ?/;
const itemPattern = /^( {0,3})([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;

const branch = (tag: Branch["tag"], children: Tree[], more?: Partial<Branch>): Branch => ({ tag, children, ...more });
const indentOf = (line: string) => line.length - line.trimStart().length;
const startsBlock = (line: string) =>
  [fencePattern, headingPattern, rulePattern, quotePattern, itemPattern].some((pattern) => pattern.test(line));

export function parse(source: string): Branch[] {
  return new Blocks(source.split(/\r\n|\r|\n/), 0).all();
}

class Blocks {
  private at = 0;

  constructor(
    private readonly lines: string[],
    private readonly depth: number,
  ) {}

  all(): Branch[] {
    if (this.depth > maxDepth) return [branch("p", [this.lines.join("\n")])];
    const blocks: Branch[] = [];
    while (this.at < this.lines.length) {
      if (this.line.trim()) {
        blocks.push(this.fence() ?? this.single() ?? this.quote() ?? this.list() ?? this.table() ?? this.paragraph());
      } else {
        this.at++;
      }
    }
    return blocks;
  }

  private get line(): string {
    return this.lines[this.at] ?? "";
  }

  private take(belongs: (line: string) => boolean): string[] {
    const from = this.at;
    while (this.at < this.lines.length && belongs(this.line)) this.at++;
    return this.lines.slice(from, this.at);
  }

  private nested(lines: string[]): Branch[] {
    return new Blocks(lines, this.depth + 1).all();
  }

  private fence(): Branch | undefined {
    const [, indent = "", fence, language] = fencePattern.exec(this.line) ?? [];
    if (!fence) return undefined;
    this.at++;
    const code = this.take((line) => !(line.trim().startsWith(fence) && /^ {0,3}(`+|~+)\s*$/.test(line)));
    this.at++;
    const text = code.map((line) => line.slice(Math.min(indent.length, indentOf(line)))).join("\n");
    return branch("pre", [text], { language });
  }

  private single(): Branch | undefined {
    const [, marks, title = ""] = headingPattern.exec(this.line) ?? [];
    if (!marks && !rulePattern.test(this.line)) return undefined;
    this.at++;
    if (!marks) return branch("hr", []);
    return branch((["h2", "h3", "h4"] as const)[marks.length - 1] ?? "h5", inline(title.trim()));
  }

  private quote(): Branch | undefined {
    const lines = this.take((line) => quotePattern.test(line)).map((line) => line.replace(quotePattern, ""));
    return lines.length > 0 ? branch("blockquote", this.nested(lines)) : undefined;
  }

  private list(): Branch | undefined {
    const first = itemPattern.exec(this.line)?.[2];
    if (!first) return undefined;
    const items: Branch[] = [];
    for (;;) {
      const [marker, indent = "", bullet] = itemPattern.exec(this.line) ?? [];
      if (!marker || bullet?.at(-1) !== first.at(-1)) break;
      items.push(this.item(marker.length, indent.length));
    }
    const start = parseInt(first, 10);
    return Number.isNaN(start) ? branch("ul", items) : branch("ol", items, { start });
  }

  private item(width: number, indent: number): Branch {
    const [task = "", mark] = /^\[([ xX])\] /.exec(this.line.slice(width)) ?? [];
    const head = this.line.slice(width + task.length);
    this.at++;
    // Models indent what belongs to an item by any amount.
    const rest = this.take((line) => !line.trim() || indentOf(line) > indent + 1 || line.startsWith("\t"));
    const next = rest.find((line) => line.trim());
    const cut = next && startsBlock(next.trimStart()) ? indentOf(next) : width;
    const children = this.nested([head, ...rest.map((line) => line.slice(Math.min(cut, indentOf(line))))]);
    return branch("li", children, mark ? { checked: mark !== " " } : {});
  }

  private atTable(): boolean {
    const rule = this.lines[this.at + 1] ?? "";
    return this.line.includes("|") && rule.includes("|") && cellsOf(rule).every((cell) => /^:?-+:?$/.test(cell));
  }

  private table(): Branch | undefined {
    if (!this.atTable()) return undefined;
    const [head = [], rule = [], ...body] = this.take((line) => line.includes("|")).map(cellsOf);
    if (rule.length > maxColumns) return branch("pre", [[head, ...body].map((cells) => cells.join(" | ")).join("\n")]);
    const aligns = rule.map((cell) => (!cell.endsWith(":") ? undefined : cell.startsWith(":") ? "center" : "right"));
    const row = (tag: "th" | "td", cells: string[]) =>
      branch(
        "tr",
        aligns.map((align, i) => branch(tag, inline(cells[i] ?? ""), { align })),
      );
    return branch("table", [row("th", head), ...body.map((cells) => row("td", cells))]);
  }

  private paragraph(): Branch {
    const from = this.at;
    const lines = this.take((line) => this.at === from || (!!line.trim() && !startsBlock(line) && !this.atTable()));
    return branch("p", inline(lines.map((line) => line.trim()).join("\n")));
  }
}

function cellsOf(line: string): string[] {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** A span, and the length of its source. */
type Span = [Tree, number] | undefined;

function inline(text: string, depth = 0): Tree[] {
  if (depth > maxDepth) return [text];
  const trees: Tree[] = [];
  const starts = /\\[!-/:-@[-`{-~]|`+|!?\[|\*{1,3}|(?<![\p{L}\p{N}_])_{1,3}|~~|<?https?:\/\//gu;
  let [done, misses] = [0, 0];
  for (let match; misses < 200 && (match = starts.exec(text));) {
    const span = spanAt(text.slice(match.index, match.index + maxSpan), match[0], depth);
    if (!span) {
      misses++;
      continue;
    }
    trees.push(text.slice(done, match.index), span[0]);
    done = starts.lastIndex = match.index + span[1];
  }
  return [...trees, text.slice(done)].filter((tree) => tree !== "");
}

function spanAt(text: string, opener: string, depth: number): Span {
  if (opener.startsWith("\\")) return [opener.slice(1), 2];
  if (opener.startsWith("`")) return codeSpan(text, opener);
  if (opener.endsWith("[")) return linkSpan(text, depth);
  if (opener.endsWith("/")) return bareLink(text);
  return emphasis(text, opener, depth);
}

function codeSpan(text: string, ticks: string): Span {
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (index > 0 && run === ticks) {
      const code = text.slice(ticks.length, index).replace(/^ (.+) $/, "$1");
      return [branch("code", [code]), index + ticks.length];
    }
  }
  return undefined;
}

function linkSpan(text: string, depth: number): Span {
  const [source, image, label = "", target = ""] =
    /^(!?)\[((?:[^[\]]|\[[^[\]]*\])*)\]\(((?:[^\s()]|\([^\s()]*\))*)(?: "[^"]*")?\)/.exec(text) ?? [];
  if (!source) return undefined;
  const children = image ? [`Image: ${label || target}`] : inline(label || target, depth + 1);
  return [link(target, children), source.length];
}

function bareLink(text: string): Span {
  const [source = "", bracketed] = /^<([^\s<>]+)>/.exec(text) ?? [];
  if (bracketed) return [link(bracketed, [bracketed]), source.length];
  const url = /^(?:[^\s<>()`"]|\([^\s()]*\))*(?<![.,:;!?*'])/.exec(text)?.[0];
  return url ? [link(url, [url]), url.length] : undefined;
}

/** Any other scheme could run a script or an editor's command. */
function link(href: string, children: Tree[]): Branch {
  return /^(?:https?:\/\/|mailto:)/i.test(href) ? branch("a", children, { href }) : branch("span", children);
}

function emphasis(text: string, marks: string, depth: number): Span {
  if (/\s/.test(text[marks.length] ?? " ")) return undefined;
  for (const { 0: run, index } of text.matchAll(/\\.|`[^`]*`|\*+|_+|~+/g)) {
    const after = index + run.length;
    const closes = run === marks || (run.length === 3 && run.startsWith(marks));
    const midWord = marks.startsWith("_") && /[\p{L}\p{N}]/u.test(text[after] ?? "");
    if (index === 0 || !closes || midWord || /\s/.test(text[index - 1] ?? "")) continue;
    const children = inline(text.slice(marks.length, after - marks.length), depth + 1);
    if (marks.length === 3) return [branch("strong", [branch("em", children)]), after];
    return [branch(marks === "~~" ? "del" : marks.length === 2 ? "strong" : "em", children), after];
  }
  return undefined;
}
