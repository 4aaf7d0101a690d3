package hermes

import (
	"context"
	"sync"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// view is what a turn shows the session. A cancelled turn winds down after its Run has returned,
// and must then show nothing more.
type view struct {
	host agent.Host

	mu   sync.Mutex
	left bool
}

// result is how a turn ended.
type result struct {
	outcome agent.Outcome
	err     error
}

func (v *view) emit(update protocol.Update) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.left {
		v.host.Emit(update)
	}
}

// await waits for the turn's end or a cancel, whichever comes first, and closes the view.
func (v *view) await(ctx context.Context, results <-chan result) (agent.Outcome, error) {
	var end result
	select {
	case end = <-results:
	case <-ctx.Done():
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.left = true
	if err := ctx.Err(); err != nil {
		return agent.Outcome{}, err
	}
	return end.outcome, end.err
}
