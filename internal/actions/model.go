package actions

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/internal/answer"
	"hermes-acpd/protocol"
)

const (
	completionTimeout = 5 * time.Second
	actionTimeout     = 120 * time.Second
	defaultReviews    = 4 // at once, on a model with no known limit
	maxReviews        = 8
	loopBytes         = 800 // of repetition, after which small models never find an end
)

var errOvertaken = errors.New("a call that a user waits for needs the model")

// timed is an action's model. Its calls have the action's timeout, and those of analysis give way
// to all others. It is comparable, as the caches need.
type timed struct {
	agent.Model
	lanes   *sync.Map
	action  string
	timeout time.Duration
}

func (s *Service) model(ctx context.Context, name string, action configs.Action) (timed, error) {
	model, err := s.options.Model(ctx, action.Model)
	timeout := actionTimeout
	if name == protocol.MethodCompletion {
		timeout = completionTimeout
	}
	return timed{model, &s.lanes, name, cmp.Or(action.Timeout, timeout)}, err
}

func (m timed) Generate(ctx context.Context, req agent.Request) iter.Seq2[agent.Delta, error] {
	return func(yield func(agent.Delta, error) bool) {
		traits, err := m.Ready(ctx)
		if err != nil {
			yield(agent.Delta{}, err)
			return
		}
		shared, _ := m.lanes.LoadOrStore(traits.Name, newLane(traits.Parallel))
		lane := shared.(*lane)
		if m.action != protocol.MethodAnalysis {
			defer lane.overtake()()
			m.stream(ctx, req, yield)
			return
		}
		var whole agent.Delta // nothing is handed on until the call can no longer start again
		err = lane.inBackground(ctx, func(ctx context.Context) (failure error) {
			whole = agent.Delta{}
			m.stream(ctx, req, func(delta agent.Delta, err error) bool {
				whole.Text, whole.Stop, failure = whole.Text+delta.Text, cmp.Or(delta.Stop, whole.Stop), err
				return err == nil
			})
			return failure
		})
		yield(whole, err)
	}
}

func (m timed) stream(ctx context.Context, req agent.Request, yield func(agent.Delta, error) bool) {
	limited, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	var said strings.Builder
	for delta, err := range m.Model.Generate(limited, req) {
		if said.WriteString(delta.Text); m.action != protocol.MethodCompletion && delta.Stop == "" && answer.Looping(said.String(), loopBytes) {
			err = protocol.KindModel.Errorf("the model only repeats itself: give %s a stronger model under actions", m.action)
		}
		if err == nil && delta.Stop == protocol.Cancelled {
			err = cmp.Or(limited.Err(), protocol.KindModel.Errorf("the model's call was stopped before it had answered: try again"))
		}
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			err = protocol.KindTimeout.Errorf("the model did not answer within %v: raise the timeout of %s under actions, or give it a faster model", m.timeout, m.action)
		}
		if !yield(delta, err) || err != nil {
			return
		}
	}
}

// lane keeps analysis from using up a model. It leaves one of the model's slots free. If there is
// only one, its call is stopped for a more urgent one and made again afterwards.
type lane struct {
	slots  *semaphore.Weighted
	single bool

	mu     sync.Mutex
	urgent int
	clear  chan struct{} // closed when urgent falls to 0
	stop   context.CancelCauseFunc
}

func newLane(parallel int) *lane {
	slots := defaultReviews
	if parallel > 0 {
		slots = min(max(parallel-1, 1), maxReviews)
	}
	return &lane{slots: semaphore.NewWeighted(int64(slots)), single: parallel == 1}
}

func (l *lane) overtake() (done func()) {
	if !l.single {
		return func() {}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.urgent++; l.urgent == 1 {
		l.clear = make(chan struct{})
	}
	if l.stop != nil {
		l.stop(errOvertaken)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.urgent--; l.urgent == 0 {
			close(l.clear)
		}
	}
}

func (l *lane) inBackground(ctx context.Context, call func(context.Context) error) error {
	if err := l.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.slots.Release(1)
	for ctx.Err() == nil {
		attempt, stop := context.WithCancelCause(ctx)
		l.mu.Lock()
		busy, clear := l.urgent > 0, l.clear
		l.stop = stop
		l.mu.Unlock()
		if busy {
			select {
			case <-clear:
			case <-ctx.Done():
			}
		} else if err := call(attempt); err == nil || !errors.Is(context.Cause(attempt), errOvertaken) {
			stop(nil)
			return err
		}
		stop(nil)
	}
	return ctx.Err()
}
