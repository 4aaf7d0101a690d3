package lsp

import (
	"context"
	"errors"
	"sync"
	"time"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/wait"
)

// retryPause keeps typing from launching, on every key, a daemon that cannot start.
const retryPause = 5 * time.Second

// link is the connection to the daemon. It is made when a call needs one, and holds no state that
// a restart could lose: each call brings its document.
type link struct {
	ctx     context.Context
	connect func(context.Context) (*rpc.Conn, error)

	mu   sync.Mutex
	last *attempt
}

// attempt is shared by the calls that wait for it, and outlives those that are cancelled.
type attempt struct {
	done  chan struct{}
	conn  *rpc.Conn
	err   error
	ended time.Time
}

// call repeats a call that a dropped connection cut off, once: no action writes anything. It does
// not connect again within pause of a failure to do so.
func (l *link) call(ctx context.Context, pause time.Duration, method string, params, result any) (err error) {
	for range 2 {
		a := l.attempt(pause)
		select {
		case <-a.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if a.err != nil {
			return a.err
		}
		if err = a.conn.Call(ctx, method, params, result); !errors.Is(err, rpc.ErrClosed) {
			break
		}
	}
	return err
}

func (l *link) attempt(pause time.Duration) *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil || l.last.spent(pause) {
		a := &attempt{done: make(chan struct{})}
		l.last = a
		go func() {
			defer close(a.done)
			a.conn, a.err = l.dial()
			a.ended = time.Now()
		}()
	}
	return l.last
}

// dial tries again if the greeting is cut off: the socket of a daemon that is dying still takes connections.
func (l *link) dial() (*rpc.Conn, error) {
	for pause := 10 * time.Millisecond; ; pause *= 2 {
		conn, err := l.connect(l.ctx)
		if !errors.Is(err, rpc.ErrClosed) || pause > time.Second {
			return conn, err
		}
		select {
		case <-time.After(pause):
		case <-l.ctx.Done():
			return nil, err
		}
	}
}

func (a *attempt) spent(pause time.Duration) bool {
	switch {
	case !wait.Over(a.done):
		return false
	case a.err != nil:
		return time.Since(a.ended) >= pause
	}
	return wait.Over(a.conn.Done())
}

// close is for when ctx has ended and no call is left.
func (l *link) close() {
	if l.last == nil {
		return
	}
	if <-l.last.done; l.last.err == nil {
		_ = l.last.conn.Close()
	}
}
