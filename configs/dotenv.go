package configs

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// readDotenv reads NAME=value lines. The libraries for this expand $ in values, which silently
// changes keys and passwords, and quote a bad line in their errors.
func readDotenv(path string) (map[string]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	env, err := parseDotenv(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return env, nil
}

func parseDotenv(text string) (map[string]string, error) {
	env := map[string]string{}
	for rest := strings.TrimLeftFunc(text, unicode.IsSpace); rest != ""; rest = strings.TrimLeftFunc(rest, unicode.IsSpace) {
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		name, value, after, err := cutAssignment(rest)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lineAt(text, len(text)-len(rest)), err)
		}
		env[name], rest = value, after
	}
	return env, nil
}

func cutAssignment(text string) (name, value, rest string, err error) {
	left, rest, found := strings.Cut(text, "=")
	words := strings.Fields(left)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if !found || len(words) != 1 || strings.Contains(left, "\n") || strings.ContainsFunc(words[0], outsideName) {
		return "", "", "", errors.New("expected NAME=value")
	}
	if quoted := strings.TrimLeft(rest, " \t"); strings.HasPrefix(quoted, `"`) || strings.HasPrefix(quoted, "'") {
		value, rest, err = cutQuoted(quoted)
		return words[0], value, rest, err
	}
	value, rest, _ = strings.Cut(rest, "\n")
	value, _, _ = strings.Cut(value, " #")
	value, _, _ = strings.Cut(value, "\t#")
	if value = strings.TrimSpace(value); strings.IndexAny(value, "“”‘’„") == 0 {
		return "", "", "", errors.New(`the value is in curly quotes: use " or '`)
	}
	return words[0], value, rest, nil
}

func outsideName(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
}

// cutQuoted reads a value in quotes, which may span lines. Double quotes know \n, \" and \\.
func cutQuoted(text string) (value, rest string, err error) {
	quote, end := text[0], 1
	for ; end < len(text) && text[end] != quote; end++ {
		if quote == '"' && text[end] == '\\' {
			end++
		}
	}
	if end >= len(text) {
		return "", "", errors.New("the quote is never closed")
	}
	tail, rest, _ := strings.Cut(text[end+1:], "\n")
	if tail = strings.TrimSpace(tail); tail != "" && tail[0] != '#' {
		return "", "", errors.New("text follows the closing quote")
	}
	if value = text[1:end]; quote == '"' {
		value = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`).Replace(value)
	}
	return value, rest, nil
}
