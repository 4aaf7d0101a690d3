package answer_test

import (
	"strings"
	"testing"

	"hermes-acpd/internal/answer"
)

var answers = map[string]string{
	`{"a":1}`:                 `{"a":1}`,
	"```json\n{\"a\":1}\n```": `{"a":1}`,
	"See [1] and {x}:\n{\"a\":\"```\"} Done.": "{\"a\":\"```\"}",
	`"text"`:                                 `"text"`,
	`{"issues": [{"quote": "x", "more": []}`: "",
	`{"issues": [], oops}`:                   "",
	"PONG":                                   "",
}

func TestJSON(t *testing.T) {
	for said, want := range answers {
		if got, err := answer.JSON(said); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", said, got, err)
		}
	}
}

func TestListIsNeverEmptyByMistake(t *testing.T) {
	for _, said := range []string{`{}`, `{"other": []}`, `{"issues": null}`, `{"issues": "none"}`, `null`} {
		if _, err := answer.List[struct{}](said, "issues"); err == nil {
			t.Errorf("%s passes", said)
		}
	}
}

func TestUnfence(t *testing.T) {
	const two = "```go\na\n```\ntext\n```go\nb\n```"
	for said, want := range map[string]string{"```\na\n```\n": "a\n", two: two, "```markdown\n" + two + "\n```": two + "\n", "a": "a"} {
		if got := answer.Unfence(said); got != want {
			t.Errorf("%q: got %q", said, got)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for said := range answers {
		f.Add(said)
	}
	f.Fuzz(func(t *testing.T, said string) {
		if raw, err := answer.JSON(said); err == nil && raw.Kind() == 0 {
			t.Fatalf("%q", raw)
		}
	})
}

func TestLooping(t *testing.T) {
	const sentence = "The function returns the ratio of a and b, and it is a function. "
	for said, want := range map[string]bool{
		"Start. " + strings.Repeat(sentence, 6):  true,
		strings.Repeat(" ", 200):                 true,
		strings.Repeat(sentence, 3):              false,
		strings.Repeat(sentence, 6) + "The end.": false,
	} {
		if answer.Looping(said, 160) != want {
			t.Errorf("%q is not %v", said, want)
		}
	}
}
