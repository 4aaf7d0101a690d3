package session

import (
	"regexp"
	"strings"
	"sync"

	"hermes-acpd/internal/answer"
)

// markup matches a word that Markdown could change. An underscore between letters is safe.
var markup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\S*(?:[*\[<>~&$#"\\` + "`" + `]|--|\b_|_\b)\S*`)
})

// literal is Markdown that reads as the text does.
func literal(text string) string {
	if strings.ContainsAny(text, "\r\n") {
		return answer.Fence("", text)
	}
	return literalLine(text)
}

// literalLine is literal for a place with one line. It uses a code span, since backslashes would
// spoil a name wherever the line is shown as plain text after all.
func literalLine(text string) string {
	text = strings.NewReplacer("\r", " ", "\n", " ").Replace(text)
	words := markup().FindAllStringIndex(text, -1)
	if words == nil {
		return text
	}
	start, end := words[0][0], words[len(words)-1][1]
	code, ticks := text[start:end], "`"
	for strings.Contains(code, ticks) {
		ticks += ticks
	}
	if ticks != "`" {
		code = " " + code + " "
	}
	return text[:start] + ticks + code + ticks + text[end:]
}
