package text

import (
	"fmt"
	"strings"
)

// Clip shortens a text to about limit bytes by its middle, since the start and the end say most.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return Elide(s[:limit/2], len(s)-limit, s[len(s)-limit/2:])
}

// Elide joins the two ends of a text, and says how much lay between them.
func Elide(head string, omitted int, tail string) string {
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", strings.ToValidUTF8(head, ""), omitted, strings.ToValidUTF8(tail, ""))
}
