package analysis

import (
	"strings"

	"hermes-acpd/internal/syntax"
	"hermes-acpd/internal/text"
)

// split cuts a file into the units that are reviewed and cached one by one: each function with the
// comments above it, and the paragraphs between functions. The cuts depend only on the text near
// them, so an edit changes few units. No unit is longer than limit.
func split(content string, outline syntax.Outline, limit int) (units []syntax.Span) {
	add := func(start, end int) {
		for start < end {
			part := text.Head(content[start:end], limit)
			if code := strings.TrimLeft(part, "\r\n"); !text.Blank(code) {
				from := start + len(part) - len(code)
				units = append(units, syntax.Span{Start: from, End: from + len(strings.TrimRight(code, " \t\r\n"))})
			}
			start += max(len(part), 1)
		}
	}
	// paragraphs adds all but the last paragraph of a stretch, and returns where that one starts.
	paragraphs := func(start, end int) int {
		offset, gap := start, false
		for line := range strings.Lines(content[start:end]) {
			if gap && !text.Blank(line) && len(text.Indent(line)) <= 2 {
				add(start, offset)
				start = offset
			}
			offset, gap = offset+len(line), text.Blank(line)
		}
		if gap {
			add(start, end)
			return end
		}
		return start
	}
	done := len(content) - len(strings.TrimPrefix(content, text.BOM))
	for _, function := range outline.Outermost() {
		if end := text.LineEnd(content, max(function.End-1, 0)); end > done {
			add(paragraphs(done, max(done, text.LineStart(content, function.Start))), end)
			done = end
		}
	}
	add(paragraphs(done, len(content)), len(content))
	return units
}
