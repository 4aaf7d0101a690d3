package completion

import (
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/internal/answer"
	"hermes-acpd/internal/text"
)

// site is the place that a model's answer must fit. Its lines end in \n.
type site struct {
	fill     agent.Fill
	language string
	prefix   string
	before   string   // the cursor's line, up to the cursor
	after    string   // and from it
	next     []string // the first lines with code that follow the suggestion
	unit     string   // one level of indentation; empty if the file does not tell

	// space is the white space at the prefix's end, which a model is not sent: tokens start with
	// their space, so a prompt that ends in one asks for something unusual.
	space string
}

func newSite(gap agent.Gap, language string, fill agent.Fill) *site {
	at := &site{fill: fill, language: language, prefix: gap.Prefix, unit: indentUnit(gap.Prefix + gap.Suffix)}
	at.before = gap.Prefix[text.LineStart(gap.Prefix, len(gap.Prefix)):]
	var below string
	at.after, below, _ = strings.Cut(gap.Suffix, "\n")
	if text.Blank(at.before) {
		below = at.before + gap.Suffix
	}
	for line := range strings.Lines(below) {
		if !text.Blank(line) && len(at.next) < overlapLines {
			at.next = append(at.next, trimEnd(line))
		}
	}
	at.space = at.before[len(trimEnd(at.before)):]
	if code := trimEnd(gap.Prefix); fill == agent.FillPrefix && code != "" {
		at.space = gap.Prefix[len(code):]
	}
	return at
}

// clean turns what a model has said into a suggestion. Unless that is final, it also reports
// whether more could not add to it.
func (at *site) clean(said string, final bool) (s Suggestion, complete bool) {
	code, ended := cutAtAny(text.LF(said), "<|endoftext|>", "<|im_end|>", "<|fim_", "<|file_sep|>", "<|end▁of▁sentence|>", "<EOT>", "\x00")
	final = final || ended
	if at.fill == agent.FillChat {
		code, final = at.fromChat(code, final)
	} else {
		code = dropSpace(at.reindent(code), at.space, final)
	}
	if last := text.LineStart(code, len(code)); answer.Looping(code[last:], 160) {
		code, final = code[:last], true
	}
	if at.inline(code) {
		line, _, whole := strings.Cut(code, "\n")
		if !whole && !final {
			return Suggestion{Text: line}, false
		}
		return at.fitLine(line), true
	}
	code, stopped := at.cutBlock(code, final)
	if !stopped && !final {
		return Suggestion{Text: code}, false
	}
	return suggest(at.endBlock(code)), true
}

// inline reports whether code goes into a line that continues after it.
func (at *site) inline(code string) bool {
	if text.Blank(at.after) {
		return false
	}
	wholeLines := strings.Contains(code, "\n") || at.before == "" && text.Indent(at.after)+text.Indent(code) != ""
	return !text.Blank(at.before) || !wholeLines
}

// endBlock trims the end of code. Code that stood after the cursor gets a line of its own.
func (at *site) endBlock(code string) string {
	if code = trimEnd(code); code == "" || text.Blank(at.after) {
		return code
	}
	return code + "\n" + at.before
}

// dropSpace removes from a continuation the white space that the user has already typed.
func dropSpace(code, space string, final bool) string {
	if strings.Contains(space, "\n") {
		_, rest, broke := strings.Cut(code, "\n")
		if !broke && !final {
			return ""
		}
		if broke { // what came before the break was meant for a line that the user has left
			code = rest[text.LineStart(rest, len(rest)-len(strings.TrimLeft(rest, " \t\n"))):]
		}
		space = space[text.LineStart(space, len(space)):]
	}
	if rest, ok := strings.CutPrefix(code, space); ok {
		return rest
	}
	return strings.TrimLeft(code, " \t")
}

// indentUnit tells a tab, or the width of the smallest step in spaces.
func indentUnit(content string) string {
	tabs, spaces, unit := 0, 0, "        "
	for line := range strings.Lines(content) {
		switch indent := text.Indent(line); {
		case strings.HasPrefix(indent, "\t"):
			tabs++
		case len(indent) > 1 && !text.Blank(line):
			spaces++
			unit = min(unit, indent)
		}
	}
	switch {
	case tabs > spaces:
		return "\t"
	case spaces > 0:
		return unit
	}
	return ""
}

// reindent turns leading spaces into tabs, or tabs into spaces, as the file has them.
func (at *site) reindent(code string) string {
	from := "\t"
	if at.unit == "\t" {
		from = indentUnit(code)
		from = from[:min(len(from), 4)]
	}
	if at.unit == "" || from == "" || from == at.unit {
		return code
	}
	lines := strings.SplitAfter(code, "\n")
	for i, line := range lines {
		if indent := text.Indent(line); i > 0 || text.Blank(at.before) || at.fill == agent.FillChat {
			lines[i] = strings.ReplaceAll(indent, from, at.unit) + line[len(indent):]
		}
	}
	return strings.Join(lines, "")
}

func cutAtAny(s string, marks ...string) (before string, found bool) {
	before = s
	for _, mark := range marks {
		before, _, _ = strings.Cut(before, mark)
	}
	return before, len(before) < len(s)
}

func trimEnd(s string) string { return strings.TrimRight(s, " \t\r\n") }
