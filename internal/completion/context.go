package completion

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-acpd/agent"
)

const (
	excerptBytes = 600
	recentFiles  = 3
	gatherWithin = 50 * time.Millisecond
	// relatedFor is how long a file's context stays the same. It comes first in the prompt, so a
	// change costs the server its whole prompt cache.
	relatedFor = 30 * time.Second
)

// context returns parts of related files, and then of files that were recently edited.
func (e *Engine) context(ctx context.Context, f *file, req Request) []agent.Snippet {
	e.mu.Lock()
	snippets, fresh := f.related, time.Since(f.relatedAt) < relatedFor
	e.mu.Unlock()
	if fresh || req.Related == nil {
		return snippets
	}
	gathering, cancel := context.WithTimeout(ctx, gatherWithin)
	defer cancel()
	snippets = req.Related(gathering)

	e.mu.Lock()
	defer e.mu.Unlock()
	limit := len(snippets) + recentFiles
	for _, other := range e.files {
		sibling := other.root == f.root && other.model == f.model && other.path != f.path && !strings.HasPrefix(other.path, "\x00") &&
			filepath.IsLocal(other.path) // a file outside the workspace belongs to some other project
		if sibling && len(snippets) < limit && !slices.ContainsFunc(snippets, func(s agent.Snippet) bool { return s.Path == other.path }) {
			snippets = append(snippets, agent.Snippet{Path: other.path, Text: other.excerpt})
		}
	}
	if ctx.Err() == nil {
		f.related, f.relatedAt = snippets, time.Now()
	}
	return snippets
}
