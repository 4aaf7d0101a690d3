package acp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// closeTimeout bounds session/close, which is only a courtesy.
const closeTimeout = 2 * time.Second

// state is what the session stores for a conversation, from its first prompt on.
type state struct {
	SessionID    string `json:"sessionId"`
	Instructions string `json:"instructions,omitzero"` // a hash of those that the agent was last given
}

// conversation is an agent.Conversation and an agent.Setter.
type conversation struct {
	runtime *Runtime
	spec    agent.Spec
	host    agent.Host
	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	link    atomic.Pointer[link]
	saved   state // Run's alone
}

// Open implements agent.Runtime.
func (r *Runtime) Open(ctx context.Context, spec agent.Spec, host agent.Host) (agent.Conversation, error) {
	c := &conversation{runtime: r, spec: spec, host: host}
	if len(spec.State) > 0 && (protocol.Unmarshal(spec.State, &c.saved) != nil || c.saved.SessionID == "") {
		return nil, agent.ErrLost
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	l, err := c.attach(ctx)
	if err != nil {
		c.stop()
		return nil, err
	}
	r.release(l.child)
	return c, nil
}

// attach returns a link whose child is held, making a new one if the old child takes no more work.
func (c *conversation) attach(ctx context.Context) (*link, error) {
	if old := c.link.Load(); old != nil {
		if c.runtime.hold(old.child) {
			return old, nil
		}
		old.leave()
	}
	child, err := c.runtime.acquire(ctx, c.spec)
	if err != nil {
		return nil, err
	}
	l := newLink(child, c.spec, c.host)
	if err = l.open(ctx, c.saved.SessionID); err == nil {
		c.link.Store(l)
		err = c.ctx.Err() // Close may have missed this link
	}
	if err != nil {
		l.leave()
		c.runtime.release(child)
		return nil, err
	}
	return l, nil
}

// Run implements agent.Conversation.
func (c *conversation) Run(ctx context.Context, prompt agent.Prompt) (agent.Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	outcome, err := c.attempt(ctx, prompt)
	if errors.Is(err, errStuck) {
		return c.attempt(ctx, prompt)
	}
	return outcome, err
}

func (c *conversation) attempt(ctx context.Context, prompt agent.Prompt) (agent.Outcome, error) {
	if c.ctx.Err() != nil {
		return agent.Outcome{}, protocol.KindInterrupted.Errorf("the conversation has been closed")
	}
	l, err := c.attach(ctx)
	if err != nil {
		return agent.Outcome{}, err
	}
	defer c.runtime.release(l.child)
	if err := l.apply(ctx, prompt.Settings); err != nil {
		return agent.Outcome{}, err
	}
	if err := cmp.Or(l.mendRebuilt(ctx), ctx.Err()); err != nil {
		return agent.Outcome{}, err
	}
	blocks, next := l.reduce(prompt.Blocks), state{l.id, c.saved.Instructions}
	if hash := fmt.Sprintf("%.8x", sha256.Sum256([]byte(prompt.Instructions))); prompt.Instructions != "" && hash != next.Instructions && commandIn(blocks) == "" {
		blocks, next.Instructions = withInstructions(blocks, prompt.Instructions), hash
	}
	if err := c.save(ctx, state{l.id, c.saved.Instructions}); err != nil {
		return agent.Outcome{}, err
	}
	outcome, err := l.prompt(ctx, c.ctx.Done(), blocks)
	// The agent may have dropped a prompt that did not end well, and the instructions with it.
	if err == nil && outcome.Stop != protocol.Cancelled && outcome.Stop != protocol.Refusal {
		err = c.save(ctx, next)
	}
	return outcome, err
}

func (c *conversation) save(ctx context.Context, next state) error {
	if next == c.saved {
		return nil
	}
	err := c.host.Save(ctx, protocol.MustMarshal(next))
	if err == nil {
		c.saved = next
	}
	return err
}

// Set implements agent.Setter. It starts no process: the next turn brings its settings along.
func (c *conversation) Set(ctx context.Context, option, value string) error {
	l := c.link.Load()
	if !c.runtime.hold(l.child) {
		return l.note(option, value)
	}
	defer c.runtime.release(l.child)
	return l.set(ctx, option, value)
}

// Close implements agent.Conversation.
func (c *conversation) Close(ctx context.Context) error {
	c.stop()
	l := c.link.Load()
	if l.leave() && l.child.can("sessionCapabilities.close") && c.runtime.hold(l.child) {
		defer c.runtime.release(l.child)
		ctx, cancel := context.WithTimeout(ctx, closeTimeout)
		defer cancel()
		_, _ = l.child.call(ctx, "session/close", protocol.SessionRef{SessionID: l.id})
	}
	return nil
}
