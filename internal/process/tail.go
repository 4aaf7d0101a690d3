package process

import (
	"strings"
	"sync"
)

const (
	tailBytes = 4096
	tailLines = 20
)

// Tail is a Writer that keeps the last lines, for error messages. Its zero value is ready, and it
// may be used concurrently.
type Tail struct {
	mu   sync.Mutex
	last []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, p[max(0, len(p)-tailBytes):]...)
	if extra := len(t.last) - tailBytes; extra > 0 {
		t.last = t.last[:copy(t.last, t.last[extra:])]
	}
	return len(p), nil
}

// String returns the last 20 lines, at most 4 KB, without surrounding space.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(strings.ToValidUTF8(string(t.last), "")), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
