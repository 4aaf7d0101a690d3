package completion

import (
	"slices"
	"strings"
	"unicode"

	"hermes-acpd/agent"
	"hermes-acpd/internal/text"
)

// overlapLines of the suffix in a row show that a model has run into it.
const overlapLines = 3

// line is a line of a suggestion that is not blank, as it would stand in the file.
type line struct {
	text     string
	start    int  // in the suggestion
	whole    bool // nothing more will be added
	afterGap bool // a blank line is above it
}

// cutBlock ends code where it leaves its scope, repeats itself or runs into the suffix.
func (at *site) cutBlock(code string, final bool) (string, bool) {
	if first, _, whole := strings.Cut(code, "\n"); whole && isComment(at.before) && !text.Blank(first) {
		return first, true
	}
	lines, open := at.lines(code, final), 0
	for i, l := range lines {
		own := l.start > 0 || text.Blank(at.before) // the model wrote all of it
		if own && at.reachesSuffix(lines[i:], final) || i > 0 && open <= 0 && at.leaves(lines[:i], l) {
			return code[:l.start], true
		}
		if period := repeats(lines[i:]); period > 0 {
			return code[:lines[i+period].start], true
		}
		open += depth(l.text)
	}
	return code, false
}

func (at *site) lines(code string, final bool) (lines []line) {
	offset, gap := -len(at.before), false
	for l := range strings.Lines(at.before + code) {
		if !text.Blank(l) {
			lines = append(lines, line{trimEnd(l), max(offset, 0), final || strings.HasSuffix(l, "\n"), gap})
		}
		offset, gap = offset+len(l), text.Blank(l)
	}
	return lines
}

// reachesSuffix reports whether lines are the ones that already follow.
func (at *site) reachesSuffix(lines []line, final bool) bool {
	same := 0
	for same < min(len(lines), len(at.next)) && lines[same].whole && lines[same].text == at.next[same] {
		same++
	}
	return same > 0 && (same == len(at.next) || final && same == len(lines) || at.fill == agent.FillPrefix)
}

// leaves reports whether l starts something other than what the earlier lines were writing.
func (at *site) leaves(earlier []line, l line) bool {
	indent, bare := len(text.Indent(l.text)), strings.TrimSpace(l.text)
	previous := earlier[len(earlier)-1]
	switch {
	case !l.whole && len(bare) < len("finally"):
		return false
	case at.fill == agent.FillPrefix && len(at.next) > 0 && indent <= len(text.Indent(at.next[0])):
		// The model cannot see that the file goes on at this depth. The line after the cursor's is the user's wish.
		return len(earlier) > 1 || previous.start > 0 || previous.text != trimEnd(at.before)
	case startsWithCloser(bare) || hasAnyPrefix(bare, "else", "elif", "except", "finally"):
		return false
	case len(earlier) == 1 && previous.text == trimEnd(at.before): // nothing has been suggested yet
		return false
	case indent == 0:
		return l.afterGap || text.Indent(previous.text) != "" || startsWithCloser(previous.text)
	}
	return l.afterGap && indent < len(text.Indent(earlier[0].text)) &&
		hasAnyPrefix(bare, "def ", "async ", "class ", "fn ", "pub ", "func ", "function ", "public ", "private ", "protected ", "@", "///", "/**")
}

// repeats finds how many lines, from the first on, stand three times in a row. It is 0 if none do.
func repeats(lines []line) int {
	for period := 1; period <= 4 && 3*period <= len(lines) && lines[3*period-1].whole; period++ {
		if slices.EqualFunc(lines[:2*period], lines[period:3*period], func(a, b line) bool { return a.text == b.text }) {
			return period
		}
	}
	return 0
}

// fitLine removes from code what the rest of the line already has.
func (at *site) fitLine(code string) Suggestion {
	rest := strings.TrimSpace(at.after)
	if onlyClosers(rest) {
		return at.fitClosers(trimEnd(code), rest)
	}
	if i := strings.LastIndex(code, rest); i >= 0 && (len(rest) > 3 || text.Blank(code[i+len(rest):])) {
		return suggest(strings.TrimSuffix(code[:i], text.Indent(at.after)))
	}
	if at.fill == agent.FillPrefix { // it wrote another line than the one that is there
		return Suggestion{}
	}
	return suggest(code)
}

func (at *site) fitClosers(code, closers string) Suggestion {
	end := len(code)
	if strings.ContainsAny(closers[:1], ";,:") {
		end = len(strings.TrimSuffix(code, closers))
	} else if i := strings.Index(code, closers[:1]); i >= 0 && strings.ContainsAny(closers[:1], quotes) {
		end = i
	} else if _, unmatched := scanBrackets(code); unmatched >= 0 {
		end = unmatched
	}
	if tail := code[end:]; tail != closers && subsequence(closers, tail) {
		return Suggestion{code, len(trimEnd(at.after))}
	}
	return suggest(code[:end])
}

func suggest(code string) Suggestion {
	if text.Blank(code) {
		return Suggestion{}
	}
	return Suggestion{Text: code}
}

const quotes = "\"'`"

// scanBrackets counts the brackets that a line leaves open, and finds the first that closes an earlier line's.
func scanBrackets(line string) (open, unmatched int) {
	unmatched = -1
	for i := 0; i < len(line); i++ {
		switch c := line[i]; c {
		case '"', '\'', '`':
			i += strings.IndexByte(line[i+1:], c) + 1
		case '(', '[', '{':
			open++
		case ')', ']', '}':
			if open--; open < 0 && unmatched < 0 {
				unmatched = i
			}
		}
	}
	return open, unmatched
}

func depth(line string) int {
	open, _ := scanBrackets(line)
	return open
}

func onlyClosers(s string) bool { return strings.Trim(s, ")]};,: "+quotes) == "" }

func startsWithCloser(s string) bool { return hasAnyPrefix(s, ")", "]", "}") }

func isComment(line string) bool {
	return hasAnyPrefix(strings.TrimLeft(line, " \t"), "//", "# ", "-- ", "/*", "* ")
}

func isWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// subsequence reports whether s has the characters of part, in their order.
func subsequence(part, s string) (found bool) {
	for _, r := range part {
		if _, s, found = strings.Cut(s, string(r)); !found {
			return false
		}
	}
	return true
}
