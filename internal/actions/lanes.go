package actions

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"hermes-acpd/agent"
)

const (
	defaultReviews = 4 // at once, on a hosted model
	maxReviews     = 8
)

var errOvertaken = errors.New("a call that a user waits for needs the model")

// Lanes make analysis give way to all else that uses a model. The zero value is ready.
type Lanes struct{ byName sync.Map }

func (l *Lanes) of(traits agent.ModelTraits) *lane {
	name, parallel := traits.Name, traits.Parallel
	if parallel == 0 && !hosted(name) {
		// A server that does not tell may have one slot, for all its models together.
		name, _, _ = strings.Cut(name, ":")
		parallel = 1
	}
	shared, _ := l.byName.LoadOrStore(name, newLane(parallel))
	return shared.(*lane)
}

// hosted reports whether a model's name is that of a service with room for many calls.
// Local servers often go by the provider openai, so there the model's id decides.
func hosted(name string) bool {
	return !strings.Contains(name, "gpt-oss") && slices.ContainsFunc(
		[]string{"anthropic:claude-", "deepseek:", "mistral:", "openai:gpt-", "openai:o3", "openai:o4-"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// ForChat makes analysis give way to the calls of the models that get returns.
func (l *Lanes) ForChat(get func(spec string, env []string) (agent.Model, error)) func(string, []string) (agent.Model, error) {
	return func(spec string, env []string) (agent.Model, error) {
		model, err := get(spec, env)
		if err != nil {
			return nil, err
		}
		return chatModel{model, l}, nil
	}
}

type chatModel struct {
	agent.Model
	lanes *Lanes
}

func (m chatModel) Generate(ctx context.Context, req agent.Request) iter.Seq2[agent.Delta, error] {
	return func(yield func(agent.Delta, error) bool) {
		traits, err := m.Ready(ctx)
		if err != nil {
			yield(agent.Delta{}, err)
			return
		}
		defer m.lanes.of(traits).overtake()()
		m.Model.Generate(ctx, req)(yield)
	}
}

// Health passes on the state of a model that runs as a process of the daemon's.
func (m chatModel) Health(ctx context.Context) agent.Health {
	if supervised, ok := m.Model.(interface {
		Health(context.Context) agent.Health
	}); ok {
		return supervised.Health(ctx)
	}
	return agent.Health{State: agent.Ready}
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
