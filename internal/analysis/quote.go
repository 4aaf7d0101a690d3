package analysis

import (
	"iter"
	"strings"
	"unicode"

	"hermes-acpd/internal/syntax"
)

// quoteWords cuts a quote at its white space, less the line numbers that models copy with it.
func quoteWords(quote string) (words []string) {
	for line := range strings.Lines(quote) {
		fields := strings.Fields(line)
		if len(fields) > 0 && fields[0] != "|" && strings.TrimLeft(fields[0], "0123456789") == "|" {
			fields = fields[1:]
		}
		words = append(words, fields...)
	}
	return words
}

// occurrences finds words in code, with any white space between them.
func occurrences(code string, words []string) iter.Seq[syntax.Span] {
	return func(yield func(syntax.Span) bool) {
		for start := 0; len(words) > 0; start++ {
			i := strings.Index(code[start:], words[0])
			if i < 0 {
				return
			}
			start += i
			rest, ok := code[start:], true
			for n := 0; ok && n < len(words); n++ {
				rest, ok = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), words[n])
			}
			if ok && !yield(syntax.Span{Start: start, End: len(code) - len(rest)}) {
				return
			}
		}
	}
}
