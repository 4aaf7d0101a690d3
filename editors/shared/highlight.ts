import { h } from "./dom";

// One rough grammar for all languages: it colours comments, strings, numbers and common keywords.

const keywords = `as async await break case catch chan class const continue def default defer del do done elif else end
  enum esac except export extends false False fi finally fn for from func function go if impl implements import in
  interface lambda let match mut new nil None not null package pass private protected pub public raise range return
  select self static struct switch then this throw trait true True try type use var void while with yield`;

const quoted = String.raw`"(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.)*'|${"`[^`]*`"}`;
const grammar = (comment: string) =>
  new RegExp(
    String.raw`(${comment})|(${quoted})|\b(\d[\w.]*)|\b(${keywords.split(/\s+/).join("|")})\b|\b(\w+)(?=\()`,
    "g",
  );
const classes = ["comment", "string", "number", "keyword", "call"];

const grammars: [RegExp, RegExp][] = [
  [
    /^(py|python|sh|bash|zsh|shell|rb|ruby|ya?ml|toml|r|perl|make(file)?|dockerfile)$/i,
    grammar(String.raw`(?<!\S)#.*`),
  ],
  [/^(sql|lua|hs|haskell)$/i, grammar("--.*")],
  [
    /^(go|[cm]?[jt]sx?|javascript|typescript|jsonc?|rs|rust|java|kt|kotlin|swift|[ch](pp)?|c\+\+|cs|csharp|php|s?css|zig)$/i,
    grammar(String.raw`//.*|/\*[^]*?(?:\*/|$)`),
  ],
];

/** `language` is a name or a file's extension. */
export function highlight(code: string, language = ""): (Node | string)[] {
  const pattern = grammars.find(([names]) => names.test(language))?.[1];
  if (!pattern || code.length > 20_000) return [code];
  const parts: (Node | string)[] = [];
  let done = 0;
  for (const match of code.matchAll(pattern)) {
    parts.push(code.slice(done, match.index), h("span", classes[match.indexOf(match[0], 1) - 1], match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, code.slice(done)];
}
