// Package completion completes code at a cursor, and keeps up with typing: it serves what was
// suggested before, shares running model calls, and fetches ahead.
package completion

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
)

const (
	maxFiles   = 32
	maxEntries = 32 // for each file
	keepFor    = 5 * time.Minute
	// linger is how long a model call outlives its last caller. Editors cancel on each key, and then ask again.
	linger = 250 * time.Millisecond
)

// Request asks what belongs between Prefix and Suffix.
type Request struct {
	Root, Path, Language string // Root and Path may be empty
	Prefix, Suffix       string
	Model                agent.Model
	Prefetch             bool          // also fetch what follows the suggestion
	Patience             time.Duration // after this, the lines that are complete will do
	// Related finds context in other files, until ctx ends. It may be nil.
	Related func(ctx context.Context) []agent.Snippet
}

// Suggestion is text for the cursor. It is empty if there is nothing to add.
type Suggestion struct {
	Text     string
	Replaces int // bytes after the cursor, such as brackets that the editor closed
}

// Engine serves completions. Each file has one cursor, so it has at most one model call.
type Engine struct {
	closed context.Context
	close  context.CancelFunc
	calls  sync.WaitGroup

	mu    sync.Mutex
	files []*file // the most recent first
}

type fileKey struct {
	root, path string
	model      agent.Model
}

// file is guarded by Engine.mu, and so are its entries.
type file struct {
	fileKey
	entries  []*entry // finished, the newest first
	running  *entry
	requests int // only the latest may start or stop a call

	excerpt   string // near the cursor: context for other files
	related   []agent.Snippet
	relatedAt time.Time
}

// New makes an engine.
func New() *Engine {
	e := &Engine{}
	e.closed, e.close = context.WithCancel(context.Background())
	return e
}

// Close stops every model call, and waits for them.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	e.mu.Unlock()
	e.calls.Wait()
}

// Complete returns a suggestion, and whether the cache had it.
func (e *Engine) Complete(ctx context.Context, req Request) (s Suggestion, cached bool, err error) {
	here := anchorOf(req)
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.file(req, here)
	f.requests++
	f.excerpt = text.Tail(here.prefix, excerptBytes)
	for number, cached := f.requests, true; e.closed.Err() == nil; cached = false {
		latest := number == f.requests
		if s, found := f.lookup(here); found != nil {
			if latest {
				e.fetchAhead(ctx, f, req, found, s)
			}
			return s, cached, nil
		}
		if f.running == nil || !f.running.mayServe(here) {
			if !latest {
				return s, false, protocol.KindCancelled.Errorf("a newer completion in this file has taken this one's place")
			}
			e.start(ctx, f, req, here)
		}
		if err := e.await(ctx, f, f.running); err != nil {
			return s, false, err
		}
	}
	return s, false, protocol.KindInterrupted.Errorf("the daemon is stopping: ask again once it is back")
}

func (e *Engine) file(req Request, here anchor) *file {
	key := fileKey{req.Root, req.Path, req.Model}
	if req.Path == "" { // texts without a name are not one file, so they must not stop each other's calls
		key.path = "\x00" + here.prefix
	}
	f := &file{fileKey: key}
	if i := slices.IndexFunc(e.files, func(f *file) bool { return f.fileKey == key }); i >= 0 {
		f = e.files[i]
		e.files = slices.Delete(e.files, i, i+1)
	}
	e.files = pushFront(e.files, f, maxFiles)
	return f
}

func pushFront[T any](list []T, item T, limit int) []T {
	return slices.Insert(list[:min(len(list), limit-1)], 0, item)
}

func (f *file) lookup(here anchor) (Suggestion, *entry) {
	for _, en := range f.entries {
		if s, ok := en.serve(here); ok && time.Since(en.finished) < keepFor {
			return s, en
		}
	}
	return Suggestion{}, nil
}

// fetchAhead asks, once, what follows a suggestion that is shown. Any other call is out of date.
func (e *Engine) fetchAhead(ctx context.Context, f *file, req Request, shown *entry, s Suggestion) {
	if f.running != shown.next {
		f.stop()
	}
	if !req.Prefetch || req.Path == "" || s.Text == "" || shown.followed {
		return
	}
	shown.followed = true
	req.Prefix, req.Suffix = req.Prefix+s.Text, req.Suffix[s.Replaces:]
	next := anchorOf(req)
	if _, known := f.lookup(next); known == nil {
		e.start(ctx, f, req, next)
		shown.next = f.running
	}
}

func (f *file) stop() {
	if f.running != nil {
		f.running.cancel()
		f.running.notify()
		f.running = nil
	}
}

// start replaces the file's model call. The call keeps ctx's values, but not its end.
func (e *Engine) start(ctx context.Context, f *file, req Request, here anchor) {
	f.stop()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	en := &entry{anchor: here, cancel: cancel, changed: make(chan struct{})}
	f.running = en
	e.calls.Go(func() {
		defer cancel()
		defer context.AfterFunc(e.closed, cancel)()
		related := func() []agent.Snippet { return e.context(ctx, f, req) }
		s, err := generate(ctx, req, related, func(sofar string) {
			e.mu.Lock()
			defer e.mu.Unlock()
			en.Text = sofar
			en.notify()
		})
		e.mu.Lock()
		defer e.mu.Unlock()
		if f.running != en {
			return
		}
		f.running, en.Suggestion, en.err, en.finished = nil, Suggestion{strings.Clone(s.Text), s.Replaces}, err, time.Now()
		if err == nil {
			f.entries = pushFront(f.entries, en, maxEntries)
		}
		en.notify()
	})
}

// await lets go of the lock until the call has news.
func (e *Engine) await(ctx context.Context, f *file, call *entry) error {
	call.waiters++
	changed := call.changed
	e.mu.Unlock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
	e.mu.Lock()
	call.waiters--
	if ctx.Err() == nil {
		return call.err
	}
	requests := f.requests
	time.AfterFunc(linger, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if f.running == call && call.waiters == 0 && f.requests == requests {
			f.stop()
		}
	})
	return ctx.Err()
}
