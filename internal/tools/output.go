package tools

import (
	"fmt"
	"strings"
	"sync"

	"hermes-acpd/internal/text"
)

// Bounds on what a model is told.
const (
	maxResultBytes  = 48 << 10
	maxForeignBytes = 128 << 10
	headBytes       = 8 << 10  // of a command's output
	tailBytes       = 24 << 10 // of the same
)

// headline is the start of a text, for a title.
func headline(text string) string {
	text = strings.TrimSpace(text)
	line, _, _ := strings.Cut(text, "\n")
	if line = fmt.Sprintf("%.120s", line); line != text {
		line += " …"
	}
	return line
}

// output keeps the start and the end of what a command writes.
type output struct {
	grew chan struct{} // holds a token when there is something new

	mu         sync.Mutex
	head, tail []byte
	total      int
}

func newOutput() *output { return &output{grew: make(chan struct{}, 1)} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total += len(p)
	n := min(len(p), headBytes-len(o.head))
	o.head, o.tail = append(o.head, p[:n]...), append(o.tail, p[n:]...)
	if len(o.tail) > 2*tailBytes {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-tailBytes:])]
	}
	select {
	case o.grew <- struct{}{}:
	default:
	}
	return len(p), nil
}

// latest returns the last n bytes.
func (o *output) latest(n int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	text := string(o.head) + string(o.tail)
	return strings.ToValidUTF8(text[max(0, len(text)-n):], "")
}

// take returns what was written since the last take.
func (o *output) take() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	head, tail := string(o.head), string(o.tail[max(0, len(o.tail)-tailBytes):])
	omitted := o.total - len(head) - len(tail)
	o.head, o.tail, o.total = nil, nil, 0
	select {
	case <-o.grew:
	default:
	}
	if omitted > 0 {
		return text.Elide(head, omitted, tail)
	}
	return head + tail
}
