//go:build linux

package tools_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSearches(t *testing.T) {
	w := newWindow(t, ".gitignore", "gen/", "gen/a.go", "needle", "a.go", "\ufeffneedle\r\n", "src/b.go", "x\nNeedle", "src/c.ts", "needle",
		"bin", "needle\x00", "wide.txt", "\xff\xfen\x00e\x00e\x00d\x00l\x00e\x00", "huge", strings.Repeat("needle\n", 400_000))
	equal(t, w.ok("grep", "pattern", "^needle$"), "a.go:1:needle\nsrc/c.ts:1:needle\nwide.txt:1:needle\n[not searched: 1 files over 2097152 bytes]")
	equal(t, w.ok("grep", "pattern", "(?i)needle", "path", "src", "glob", "*.go"), "src/b.go:2:Needle\n")
	equal(t, w.ok("grep", "pattern", "needle", "path", "gen/a.go"), "gen/a.go:1:needle\n")
	equal(t, w.ok("glob", "pattern", "*.go"), "a.go\nsrc/b.go\n")
	equal(t, w.ok("glob", "pattern", "src/*.{ts,js}"), "src/c.ts\n")
	equal(t, w.ok("glob", "pattern", w.root+"/*.go"), "a.go\n")
	equal(t, w.ok("ls"), ".gitignore\na.go\nbin\nhuge\nsrc/\nwide.txt\n")
	w.fails("backslash", "grep", "pattern", "f(")
	w.fails("not valid", "glob", "pattern", "[")
	w.fails("does not exist", "grep", "pattern", "x", "path", "none")
}

func TestGrepGivesTheFirstMatchesInOrder(t *testing.T) {
	var files []string
	var want strings.Builder
	for i := range 600 {
		files = append(files, fmt.Sprintf("%d/%03d", i/100, i), "hit")
		if i < 200 {
			fmt.Fprintf(&want, "%d/%03d:1:hit\n", i/100, i)
		}
	}
	equal(t, newWindow(t, files...).ok("grep", "pattern", "hit"), want.String()+"[there are more: narrow the search]")
}

func FuzzGrepAgreesWithRegexp(f *testing.F) {
	lines := []string{"func Foo(x int) {", "FOO bar", "", "  return a@b.c // TODO", "café CAFÉ", "x = 12345", "[ab]{2}", "\tfoofoo", "end "}
	for pattern := range strings.FieldsSeq(`foo (?i)foo Foo|TODO (foo)?bar (?:foo){0,2}x (foo){2} (?i)café [Ff]oo \d{5} ^$ a|  \[ab (?i)\[AB\]\{ \bx\b
		\w+@\w+ ^\s+\w+$ \s$ \Afunc \Boo [^a-z]{4} é.C (?i:f)OO . \pL{4}\s\p{Lu} o+\s*b? \d\z`) {
		f.Add(pattern)
	}
	w := newWindow(f, "lf", strings.Join(lines, "\n"), "crlf", strings.Join(lines, "\r\n")+"\r\n")
	f.Fuzz(func(t *testing.T, pattern string) {
		w.t, w.updates = t, nil
		re, err := regexp.Compile(pattern)
		if err != nil || !utf8.ValidString(pattern) {
			return
		}
		var want strings.Builder
		for _, name := range []string{"crlf", "lf"} {
			for i, line := range lines {
				if re.MatchString(line) {
					fmt.Fprintf(&want, "%s:%d:%s\n", name, i+1, line)
				}
			}
		}
		equal(t, strings.TrimSuffix(w.ok("grep", "pattern", pattern), "[no matches]"), want.String())
	})
}
