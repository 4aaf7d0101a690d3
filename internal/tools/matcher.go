package tools

import (
	"bytes"
	"encoding/binary"
	"fmt"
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

// matcher is a regular expression behind a filter of plain text, which is many times faster.
type matcher struct {
	pattern *regexp.Regexp
	needles [][]byte // every match holds one of them; none if that cannot be said
	folds   bool     // the needles are folded, so the text must be
	folded  []byte
}

func newMatcher(pattern string) (m matcher, err error) {
	if m.pattern, err = regexp.Compile(pattern); err != nil {
		return m, fmt.Errorf("%w. Escape special characters with a backslash", err)
	}
	tree, _ := syntax.Parse(pattern, syntax.Perl) // as Compile just did
	for _, literal := range required(tree) {
		m.needles = append(m.needles, []byte(literal.text))
		m.folds = m.folds || literal.anyCase
	}
	for i := range m.needles {
		if m.folds {
			m.needles[i] = fold(nil, m.needles[i])
		}
	}
	return m, nil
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

func (m *matcher) mayMatch(text []byte) bool {
	if m.folds {
		m.folded = fold(m.folded, text)
		text = m.folded
	}
	return m.needles == nil || slices.ContainsFunc(m.needles, func(needle []byte) bool { return bytes.Contains(text, needle) })
}

// excerpt cuts a long line down to the part around its match.
func (m *matcher) excerpt(line []byte) string {
	if len(line) <= maxLineBytes {
		return string(line)
	}
	start := max(0, m.pattern.FindIndex(line)[0]-maxLineBytes/3)
	return "…" + strings.ToValidUTF8(string(line[start:min(len(line), start+maxLineBytes)]), "") + "…"
}
