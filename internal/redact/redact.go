// Package redact keeps secrets out of what the daemon quotes from other programs.
package redact

import (
	"slices"
	"strings"
)

// Secrets takes out of a child's words the values of variables that are named like secrets.
func Secrets(text string, env []string) string {
	const shortestSecret = 8
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		secret := slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(word string) bool { return strings.Contains(strings.ToUpper(name), word) })
		if secret && len(value) >= shortestSecret {
			text = strings.ReplaceAll(text, value, "${"+name+"}")
		}
	}
	return text
}
