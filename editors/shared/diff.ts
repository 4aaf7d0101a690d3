export interface DiffLine {
  sign: " " | "-" | "+";
  text: string;
  /** From 1: in the old text for a removed line, else in the new one. */
  number: number;
}

/** Past this many edits, the changed part is shown as removed and added whole. */
const maxEdits = 1500;

const linesOf = (text: string) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/** Compares by line. Lines keep their endings, so a change of only the last newline shows too. */
export function diff(before: string, after: string): DiffLine[] {
  const [a, b] = [linesOf(before), linesOf(after)];
  let [head, tail] = [0, 0];
  while (head < a.length && a[head] === b[head]) head++;
  while (head + tail < Math.min(a.length, b.length) && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const signs = " ".repeat(head) + script(a.slice(head, a.length - tail), b.slice(head, b.length - tail));

  let [x, y] = [0, 0];
  return Array.from(signs + " ".repeat(tail), (sign): DiffLine => {
    if (sign === "-") return { sign, text: a[x++] ?? "", number: x };
    if (sign === " ") x++;
    return { sign: sign === "+" ? "+" : " ", text: b[y++] ?? "", number: y };
  });
}

/** The shortest edit script, one sign a line, by Myers' greedy search along diagonals. */
function script(a: string[], b: string[]): string {
  const furthest = new Map([[1, { x: 0, signs: "" }]]);
  for (let edits = 0; edits <= maxEdits; edits++) {
    for (let k = -edits; k <= edits; k += 2) {
      const [left, above] = [furthest.get(k - 1), furthest.get(k + 1)];
      const adds = k === -edits || (k !== edits && (left?.x ?? 0) < (above?.x ?? 0));
      const from = (adds ? above : left) ?? { x: 0, signs: "" };
      const start = from.x + (adds ? 0 : 1);
      let x = start;
      while (x < a.length && a[x] === b[x - k]) x++;
      const signs = from.signs + (edits === 0 ? "" : adds ? "+" : "-") + " ".repeat(x - start);
      if (x >= a.length && x - k >= b.length) return signs;
      furthest.set(k, { x, signs });
    }
  }
  return "-".repeat(a.length) + "+".repeat(b.length);
}

/** The changed lines with those around them, in groups that have unchanged lines between them. */
export function hunks(lines: DiffLine[], context = 3): DiffLine[][] {
  const groups: DiffLine[][] = [];
  let last = -2;
  lines.forEach((line, i) => {
    if (!lines.slice(Math.max(0, i - context), i + context + 1).some(({ sign }) => sign !== " ")) return;
    if (i > last + 1) groups.push([]);
    groups.at(-1)?.push(line);
    last = i;
  });
  return groups;
}
