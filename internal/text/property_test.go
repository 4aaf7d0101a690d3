package text_test

import (
	"math/rand/v2"
	"testing"
	"unicode/utf16"

	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
)

// TestPositionsAgreeWithCounting builds random texts piece by piece, counting as an editor does.
func TestPositionsAgreeWithCounting(t *testing.T) {
	pieces := []string{"a", "\t", "é", "日", "😀", "\n", "\r\n", "\rx"}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		content, at := []string{"", text.BOM}[r.IntN(2)], protocol.Position{}
		want := map[int]protocol.Position{len(content): at}
		for range r.IntN(200) {
			piece := pieces[r.IntN(len(pieces))]
			content += piece
			switch piece {
			case "\n", "\r\n":
				at = protocol.Position{Line: at.Line + 1}
			case "\rx":
				at = protocol.Position{Line: at.Line + 1, Character: 1}
			default:
				at.Character += len(utf16.Encode([]rune(piece)))
			}
			want[len(content)] = at
		}
		index := text.NewIndex(content)
		for offset, position := range want {
			back, err := index.Offset(position)
			if got := index.Position(offset); got != position || back != offset || err != nil {
				t.Fatalf("seed %d: %d gives %v, and %v gives %d, %v", seed, offset, got, position, back, err)
			}
		}
	}
}
