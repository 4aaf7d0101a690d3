package session

import (
	"context"
	"time"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/wait"
	"hermes-acpd/protocol"
)

// Some ACP clients read as fast as they can, and drop the link once 1,024 notifications wait for
// their handler. They handle a request only after those, so its answer says how far they have come.
const (
	burst       = 480 // at most two are ever unconfirmed
	probeAt     = 100
	assumedRate = 500 // updates that any client handles in a second
	// probeTimeout is all that a client loses which never answers a request that it does not know.
	probeTimeout = 300 * time.Millisecond
)

// pace keeps a window's backlog small. Updates at a model's speed never cause a request.
type pace struct {
	backlog  float64 // updates since the last request that the client may not have handled yet
	lastSent time.Time
	asked    time.Time
	answered chan struct{} // closed by the answer to the last request; nil before the first
	proven   bool          // the client has answered one
}

// admit waits until the client can take more, and returns how many of n updates.
func (p *pace) admit(ctx context.Context, peer rpc.Peer, n int) int {
	p.backlog = max(0, p.backlog-time.Since(p.lastSent).Seconds()*assumedRate)
	switch {
	case p.answered == nil && p.backlog+float64(n) > probeAt:
		p.ask(peer)
	case p.backlog >= burst-1:
		if !p.proven && !wait.Within(probeTimeout-time.Since(p.asked), p.answered) {
			return n
		}
		select {
		case <-p.answered:
			p.proven = true
			p.ask(peer)
		case <-ctx.Done():
		}
	}
	n = min(n, max(1, burst-int(p.backlog)))
	p.backlog, p.lastSent = p.backlog+float64(n), time.Now()
	return n
}

func (p *pace) ask(peer rpc.Peer) {
	answered := make(chan struct{})
	p.backlog, p.asked, p.answered = 0, time.Now(), answered
	go func() { // ends with the connection, at the latest
		defer close(answered)
		_ = peer.Call(context.Background(), protocol.MethodSync, struct{}{}, nil)
	}()
}
