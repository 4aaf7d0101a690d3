package tools_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"hermes-acpd/test/harness"
)

// TestRandomEditsChangeOnlyTheirText edits one word in random files, and then undoes that.
func TestRandomEditsChangeOnlyTheirText(t *testing.T) {
	pieces := []string{"a", " ", "\t", "é", "😀", "\n", "\r\n", "\r", "$1", "\\"}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		random := func(from []string) string {
			var s strings.Builder
			for range r.IntN(30) {
				s.WriteString(from[r.IntN(len(from))])
			}
			return s.String()
		}
		head, tail := []string{"", "\ufeff"}[r.IntN(2)]+random(pieces), random(pieces)
		word := random([]string{"b", "é", "$1", "\\"})
		w := newWindow(t, "f", head+"OLD"+tail)
		w.ok("edit_file", "path", "f", "old_string", "OLD", "new_string", word)
		w.holds("f", head+word+tail)
		_, err := w.undo()
		harness.Check(t, err)
		w.holds("f", head+"OLD"+tail)
	}
}
