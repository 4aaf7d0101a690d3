import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, type Tree } from "../shared/markdown";

function outline(tree: Tree): string {
  if (typeof tree === "string") return tree;
  const { tag, children, ...more } = tree;
  const notes = Object.values<unknown>(more).filter((value) => value !== undefined && value !== "");
  return `${[tag, ...notes.map(String)].join(" ")}{${children.map(outline).join("")}}`;
}

const cases: [string, string][] = [
  ["# A\r\n\r\nb\r\nc", "h2{A}p{b\nc}"],
  ["**a *b* c** _d_ ~~e~~ ***f***", "p{strong{a em{b} c} em{d} del{e} strong{em{f}}}"],
  ["**a *b***", "p{strong{a em{b}}}"],
  ["snake_case_name and 2 * 3 * 4 \\*x\\*", "p{snake_case_name and 2 * 3 * 4 *x*}"],
  ["`**a**` `` b`c `` *`*`*", "p{code{**a**} code{b`c} em{code{*}}}"],
  ["**unfinished `span", "p{**unfinished `span}"],
  ["```go\na\n\n  b", "pre go{a\n\n  b}"],
  ["````\n```\n````\nx", "pre{```}p{x}"],
  ["- a\n  - b\n- [x] c\n\n3. d\n4. e", "ul{li{p{a}ul{li{p{b}}}}li true{p{c}}}ol 3{li{p{d}}li{p{e}}}"],
  ["1. a\n  ```\n  if x:\n    y\n  ```\n\n2. b", "ol 1{li{p{a}pre{if x:\n  y}}li{p{b}}}"],
  ["> a\n> > b\n\n---", "blockquote{p{a}blockquote{p{b}}}hr{}"],
  ["x\n| a | b |\n|:-:|--:|\n| c\\|d |", "p{x}table{tr{th center{a}th right{b}}tr{td center{c|d}td right{}}}"],
  ["[a](https://x/y_(z)) (see https://x/a_b_c).", "p{a https://x/y_(z){a} (see a https://x/a_b_c{https://x/a_b_c}).}"],
  ["![a](https://x/i.png)", "p{a https://x/i.png{Image: a}}"],
  ["[a](javascript:b()) [c](command:d) [e](//f) [g](JAVA\tSCRIPT:h)", "p{span{a} span{c} span{e} [g](JAVA\tSCRIPT:h)}"],
  ["<img src=x onerror=y> List<T>", "p{<img src=x onerror=y> List<T>}"],
];

for (const [source, want] of cases) {
  void test(JSON.stringify(source), () => assert.equal(parse(source).map(outline).join(""), want));
}

void test("no input makes it hang or overflow the stack", () => {
  for (const piece of [
    "[",
    "[a](",
    "![[",
    "*a ",
    "_",
    "`",
    "` ``",
    "> ",
    "- ",
    "|-",
    "a|\n-|\n",
    " ",
    "#",
    "http://",
    "~~a",
  ]) {
    const start = process.cpuUsage();
    parse(`x${piece.repeat(100_000)}y\n\n${piece.repeat(100_000)}y`);
    assert(process.cpuUsage(start).user < 3e6, JSON.stringify(piece));
  }
});
