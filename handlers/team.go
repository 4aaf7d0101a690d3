package handlers

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"hermes-acpd/configs"
	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/session"
	"hermes-acpd/protocol"
)

// Tokens manages a team's users.
type Tokens interface {
	Create(ctx context.Context, user string, roots []string) (protocol.UserToken, error)
	List(ctx context.Context) ([]protocol.UserToken, error)
	Revoke(ctx context.Context, user string) error
}

func ownerOnly(run method) method {
	return func(c *connection, call *rpc.Call) (rpc.Work, error) {
		if !c.isOwner() {
			return nil, protocol.KindAuth.Errorf("only the daemon's owner may call %s", call.Method)
		}
		return run(c, call)
	}
}

func (t *Table) isOwner() bool { return t.Sessions.User == "" }

func (c *connection) createToken(ctx context.Context, req protocol.UserToken) (protocol.UserToken, error) {
	return c.Tokens.Create(ctx, req.User, req.Roots)
}

func (c *connection) listTokens(ctx context.Context, _ empty) (protocol.TokenList, error) {
	tokens, err := c.Tokens.List(ctx)
	return protocol.TokenList{Tokens: tokens}, err
}

func (c *connection) revokeToken(ctx context.Context, req protocol.UserToken) (empty, error) {
	return empty{}, c.Tokens.Revoke(ctx, req.User)
}

// quota is what a team's user may ask for, over all their connections.
type quota struct {
	calls      *rate.Limiter
	submitting sync.Mutex
}

func newQuota(limits configs.Team) *quota {
	return &quota{calls: rate.NewLimiter(rate.Limit(limits.CallsPerMinute)/60, limits.CallsPerMinute)}
}

// charge counts a call. A cancel always passes, since it is how a user lowers their load.
func (t *Table) charge(method string, now time.Time) error {
	if t.isOwner() || method == "session/cancel" || t.quota.calls.AllowN(now, 1) {
		return nil
	}
	return protocol.KindBusy.Errorf("you may make %d calls a minute (team.callsPerMinute): retry in %v",
		t.Team.CallsPerMinute, max(time.Second, time.Minute/time.Duration(t.Team.CallsPerMinute)))
}

func (t *Table) submit(s *session.Session, w *session.Window, prompt session.Prompt) (*session.Turn, error) {
	if !t.isOwner() {
		t.quota.submitting.Lock()
		defer t.quota.submitting.Unlock()
		// A prompt for a session that is at work only waits there, or repeats one after a lost link.
		if t.Sessions.Load().Turns >= t.Team.Turns && s.Info().Meta.Own.State == "idle" {
			return nil, protocol.KindBusy.Errorf("you have %d turns running (team.turns): retry when one has ended, or cancel one", t.Team.Turns)
		}
	}
	return s.Submit(w, prompt)
}
