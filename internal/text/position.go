// Package text converts between byte offsets and LSP positions, and knows how people save text.
package text

import (
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"hermes-acpd/protocol"
)

// BOM is the byte-order mark. Editors hide it, so positions do not count it.
const BOM = "\ufeff"

// Index finds positions in one text. It is not safe for concurrent use.
type Index struct {
	content string
	starts  []int // of lines

	// The last answer, from which the next on the same line is counted: a minified file has one line.
	lastOffset int
	last       protocol.Position
}

// NewIndex indexes content. As in LSP, a line ends with \n, \r\n or \r.
func NewIndex(content string) *Index {
	first := len(content) - len(strings.TrimPrefix(content, BOM))
	starts := append(make([]int, 0, strings.Count(content, "\n")+1), first)
	breaks := content
	if strings.Count(content, "\r") > strings.Count(content, "\r\n") {
		breaks = strings.NewReplacer("\r\n", "\r\n", "\r", "\n").Replace(content)
	}
	end := 0
	for line := range strings.Lines(breaks) {
		if end += len(line); strings.HasSuffix(line, "\n") {
			starts = append(starts, end)
		}
	}
	return &Index{content: content, starts: starts, lastOffset: first}
}

// Position returns the position of a byte offset.
func (x *Index) Position(offset int) protocol.Position {
	offset = min(max(offset, x.starts[0]), len(x.content))
	for back := 1; back < utf8.UTFMax && offset > x.starts[0] && offset < len(x.content) && !utf8.RuneStart(x.content[offset]); back++ {
		offset--
	}
	line := sort.SearchInts(x.starts, offset+1) - 1
	switch {
	case line != x.last.Line:
		x.last = protocol.Position{Line: line, Character: Units(x.content[x.starts[line]:offset])}
	case offset >= x.lastOffset:
		x.last.Character += Units(x.content[x.lastOffset:offset])
	default:
		x.last.Character -= Units(x.content[offset:x.lastOffset])
	}
	x.lastOffset = offset
	return x.last
}

// Range returns the range between two byte offsets.
func (x *Index) Range(start, end int) protocol.Range {
	return protocol.Range{Start: x.Position(start), End: x.Position(end)}
}

// Offset returns the byte offset of a position. A character past its line's end means that end, and
// the line after the last one means the end of the text.
func (x *Index) Offset(p protocol.Position) (int, error) {
	switch {
	case p.Line < 0 || p.Character < 0:
		return 0, protocol.KindInvalidParams.Errorf("line %d, character %d is negative: positions count from 0", p.Line, p.Character)
	case p.Line > len(x.starts):
		return 0, protocol.KindInvalidParams.Errorf("line %d is past the end of the text, whose last line is %d (counting from 0)", p.Line, len(x.starts)-1)
	case p.Line == len(x.starts):
		return len(x.content), nil
	}
	start, left := x.starts[p.Line], p.Character
	for i, r := range x.content[start:] {
		if left -= utf16.RuneLen(r); left < 0 || r == '\n' || r == '\r' {
			return start + i, nil
		}
	}
	return len(x.content), nil
}

// Span returns the byte offsets of a range.
func (x *Index) Span(r protocol.Range) (start, end int, err error) {
	if start, err = x.Offset(r.Start); err != nil {
		return 0, 0, protocol.KindInvalidParams.Errorf("range.start: %w", err)
	}
	if end, err = x.Offset(r.End); err != nil {
		return 0, 0, protocol.KindInvalidParams.Errorf("range.end: %w", err)
	}
	if end < start {
		return 0, 0, protocol.KindInvalidParams.Errorf("range.end is before range.start")
	}
	return start, end, nil
}

// Slice returns the text in a range.
func Slice(content string, r protocol.Range) (string, error) {
	start, end, err := NewIndex(content).Span(r)
	return content[start:end], err
}

// Units is the length of s in UTF-16 units.
func Units(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
