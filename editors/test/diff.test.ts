import assert from "node:assert/strict";
import { test } from "node:test";
import { diff, hunks, type DiffLine } from "../shared/diff";

const without = (lines: DiffLine[], sign: string) =>
  lines.flatMap((line) => (line.sign === sign ? [] : line.text)).join("");

function common(a: string[], b: string[]): number {
  if (a.length === 0 || b.length === 0) return 0;
  return a[0] === b[0] ? 1 + common(a.slice(1), b.slice(1)) : Math.max(common(a.slice(1), b), common(a, b.slice(1)));
}

void test("every pair of short texts gives a shortest diff that holds both", () => {
  const texts = Array.from({ length: 200 }, (_, n) =>
    Array.from((n + 1).toString(3).slice(1), (digit) => `${digit}\n`),
  );
  for (const a of texts) {
    for (const b of texts) {
      const lines = diff(a.join(""), b.join(""));
      assert.deepEqual([without(lines, "+"), without(lines, "-")], [a.join(""), b.join("")]);
      assert.equal(lines.filter(({ sign }) => sign === " ").length, common(a, b));
    }
  }
});

void test("a rewritten large file is shown whole", () => {
  const text = (mark: string) => Array.from({ length: 20_000 }, (_, i) => `${mark}${i}\n`).join("");
  const lines = diff(text("a"), text("b"));
  assert.deepEqual([without(lines, "+"), without(lines, "-")], [text("a"), text("b")]);
});

void test("hunks keep their context and line numbers", () => {
  const groups = hunks(diff("1\n2\n3\n4\n5\n6\n7\n", "0\n1\n2\n3\n4\n5\n6\n7"), 1);
  const shown = groups.map((lines) => lines.map(({ sign, number }) => `${sign}${number}`));
  assert.deepEqual(shown, [
    ["+1", " 2"],
    [" 7", "-7", "+8"],
  ]);
});
