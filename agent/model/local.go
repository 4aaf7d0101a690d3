package model

import (
	"context"
	"iter"
	"sync"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
)

const (
	idleLimit = 30 * time.Minute
	// A failed start stands for this long, so that typing does not start a process for each key.
	failurePause = 3 * time.Second
)

// local is a model on a llama-server of the daemon's own. The server starts on demand, again after
// a crash, and stops when it has long been idle.
type local struct {
	id    string
	entry configs.Provider
	opts  Options

	mu      sync.Mutex
	server  *llamaServer // the latest; it may have ended
	users   int
	idle    *time.Timer
	closed  bool
	running sync.WaitGroup
}

func newLocal(id string, entry configs.Provider, opts Options) *local {
	return &local{id: id, entry: entry, opts: opts}
}

// Ready implements agent.Model.
func (l *local) Ready(ctx context.Context) (agent.ModelTraits, error) {
	model, err := l.acquire(ctx)
	defer l.release()
	if err != nil {
		return agent.ModelTraits{}, err
	}
	return model.Ready(ctx)
}

// Generate implements agent.Model.
func (l *local) Generate(ctx context.Context, req agent.Request) iter.Seq2[agent.Delta, error] {
	return func(yield func(agent.Delta, error) bool) {
		model, err := l.acquire(ctx)
		defer l.release()
		if err != nil {
			yield(agent.Delta{}, err)
			return
		}
		model.Generate(ctx, req)(yield)
	}
}

// Health tells where the server stands, without starting it.
func (l *local) Health(context.Context) agent.Health {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server == nil {
		return agent.Health{State: agent.Idle}
	}
	return l.server.status().Health
}

// acquire waits for a running server. A start goes on if ctx ends, for the next caller's sake.
// Even after an error, the caller must release.
func (l *local) acquire(ctx context.Context) (*remote, error) {
	server := l.current()
	if server == nil {
		return nil, errClosed()
	}
	select {
	case <-server.settled:
		status := server.status()
		return status.model, status.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *local) current() *llamaServer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users++
	if l.closed {
		return nil
	}
	if l.server == nil || l.server.spent() {
		ctx, stop := context.WithCancel(context.Background())
		server := newLlamaServer(l, stop)
		l.server = server
		l.running.Go(func() { server.run(ctx) })
	}
	return l.server
}

func (l *local) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users--
	switch {
	case l.closed:
	case l.idle == nil:
		l.idle = time.AfterFunc(idleLimit, l.rest)
	default:
		l.idle.Reset(idleLimit)
	}
}

func (l *local) rest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users == 0 && l.server != nil {
		l.server.stop()
		l.server = nil
	}
}

func (l *local) close() {
	l.mu.Lock()
	l.closed = true
	if l.server != nil {
		l.server.stop()
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.mu.Unlock()
	l.running.Wait() // no longer than stopGrace
}
