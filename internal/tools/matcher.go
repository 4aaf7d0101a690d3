package tools

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxNeedles   = 16
	maxLineBytes = 300
)

// matcher is a regular expression behind two faster filters: plain text, and an automaton.
// Each goroutine needs a fork of its own.
type matcher struct {
	pattern *regexp.Regexp
	program *syntax.Prog
	needles [][]byte // every match holds one of them
	folds   bool     // the needles are folded, so the text must be

	automaton *automaton
	folded    []byte
}

func newMatcher(pattern string) (m matcher, err error) {
	if m.pattern, err = regexp.Compile(pattern); err != nil {
		return m, fmt.Errorf("%w. Escape special characters with a backslash", err)
	}
	tree, _ := syntax.Parse(pattern, syntax.Perl) // as Compile just did
	m.program, _ = syntax.Compile(tree.Simplify())
	literals := better([]literal{{}}, required(tree)) // the empty text is in every line
	m.folds = slices.ContainsFunc(literals, func(l literal) bool { return l.anyCase })
	for _, literal := range literals {
		needle := []byte(literal.text)
		if m.folds {
			needle = fold(nil, needle)
		}
		m.needles = append(m.needles, needle)
	}
	return m, nil
}

func (m matcher) fork() *matcher {
	m.automaton = newAutomaton(m.program)
	return &m
}

// candidates yields the offset and text of each line that may match.
func (m *matcher) candidates(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		haystack := text
		if m.folds {
			m.folded = fold(m.folded, text)
			haystack = m.folded
		}
		found := slices.Repeat([]int{-1}, len(m.needles)) // where each needle is next
		for from := 0; from < len(text); {
			for i, needle := range m.needles {
				if found[i] < from {
					found[i] = indexFrom(haystack, from, needle)
				}
			}
			hit := slices.Min(found)
			if hit == len(text) {
				return
			}
			start, end := from+bytes.LastIndexByte(text[from:hit], '\n')+1, indexFrom(text, hit, []byte{'\n'})
			if line := bytes.TrimSuffix(text[start:end], []byte{'\r'}); m.automaton.mayMatch(line) && !yield(start, line) {
				return
			}
			from = end + 1
		}
	}
}

// indexFrom returns the length of text for a needle that is not there.
func indexFrom(text []byte, from int, needle []byte) int {
	if i := bytes.Index(text[from:], needle); i >= 0 {
		return from + i
	}
	return len(text)
}

type literal struct {
	text    string
	anyCase bool
}

// required returns texts of which every match holds one, or nil. They are ASCII, which reads the
// same in legacy encodings and folds byte by byte.
func required(re *syntax.Regexp) (best []literal) {
	switch re.Op {
	case syntax.OpLiteral:
		for run := range strings.FieldsFuncSeq(string(re.Rune), func(r rune) bool { return r >= utf8.RuneSelf }) {
			best = better(best, []literal{{run, re.Flags&syntax.FoldCase != 0}})
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat:
		if re.Op != syntax.OpRepeat || re.Min > 0 {
			best = required(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			best = better(best, required(sub))
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			branch := required(sub)
			if best = append(best, branch...); branch == nil || len(best) > maxNeedles {
				return nil
			}
		}
	}
	return best
}

// better picks the set whose shortest text is longer, and so rarer.
func better(a, b []literal) []literal {
	shortest := func(set []literal) int {
		return len(slices.MinFunc(set, func(x, y literal) int { return len(x.text) - len(y.text) }).text)
	}
	if a == nil || b != nil && shortest(b) > shortest(a) {
		return b
	}
	return a
}

// fold sets the bit that tells ASCII's cases apart. It merges some other bytes too, which only
// lets a little more through the filter.
func fold(buffer, text []byte) []byte {
	buffer = append(buffer[:0], text...)
	rest := buffer
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, binary.LittleEndian.Uint64(rest)|0x2020202020202020)
	}
	for i := range rest {
		rest[i] |= 0x20
	}
	return buffer
}

// excerpt cuts a long line down to the part around its match.
func (m *matcher) excerpt(line []byte) string {
	if len(line) <= maxLineBytes {
		return string(line)
	}
	start := max(0, m.pattern.FindIndex(line)[0]-maxLineBytes/3)
	return "…" + strings.ToValidUTF8(string(line[start:min(len(line), start+maxLineBytes)]), "") + "…"
}
