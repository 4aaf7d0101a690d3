package text_test

import (
	"strings"
	"testing"

	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
)

func span(a, b, c, d int) protocol.Range {
	return protocol.Range{Start: protocol.Position{Line: a, Character: b}, End: protocol.Position{Line: c, Character: d}}
}

func TestSlice(t *testing.T) {
	const content = text.BOM + "a😀b\r\n日本語\rlast"
	for r, want := range map[protocol.Range]string{
		span(0, 0, 0, 1):  "a",
		span(0, 1, 0, 3):  "😀",
		span(0, 2, 0, 4):  "😀b", // half an emoji counts from its start
		span(0, 3, 0, 99): "b",
		span(0, 4, 1, 1):  "\r\n日",
		span(2, 0, 3, 0):  "last",
	} {
		if got, err := text.Slice(content, r); got != want || err != nil {
			t.Errorf("%v: got %q, %v", r, got, err)
		}
	}
	for _, r := range []protocol.Range{span(-1, 0, 0, 0), span(0, 0, 4, 0), span(1, 0, 0, 0)} {
		if _, err := text.Slice(content, r); protocol.KindOf(err) != protocol.KindInvalidParams || !strings.Contains(err.Error(), "range") {
			t.Errorf("%v: %v", r, err)
		}
	}
}

func TestPositionsInAnyOrder(t *testing.T) {
	const content = text.BOM + "a😀b日\r\nc"
	index := text.NewIndex(content)
	for _, c := range []struct {
		at              string
		line, character int
	}{{"日", 0, 4}, {"😀", 0, 1}, {"c", 1, 0}, {"b", 0, 3}, {"\r", 0, 5}, {"a", 0, 0}, {text.BOM, 0, 0}} {
		if got := index.Position(strings.Index(content, c.at)); got != (protocol.Position{Line: c.line, Character: c.character}) {
			t.Errorf("%q is at %v", c.at, got)
		}
	}
}

func TestHeadAndTailKeepCharactersWhole(t *testing.T) {
	got := []string{text.Head("日本語", 7), text.Tail("日本語", 7), text.Head("ab\ncd\n", 5), text.Tail("ab\ncd\n", 4)}
	if want := "日本|本語|ab\n|cd\n"; strings.Join(got, "|") != want {
		t.Errorf("%q", got)
	}
}
