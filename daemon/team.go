package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"hermes-acpd/internal/journal"
	"hermes-acpd/internal/session"
	"hermes-acpd/protocol"
	"hermes-acpd/transport"
)

const (
	tokenPrefix = "acpd_"
	// recheckEvery is how soon a replica learns that another has revoked a token.
	recheckEvery = 500 * time.Millisecond
	lookupTime   = 2 * time.Second
)

var errRevoked = protocol.KindAuth.Errorf("this token is wrong or was revoked: the daemon's owner makes a new one with `hermes-acpd token create`")

// team is the users besides the owner. Each gets parts of their own with their first call.
type team struct {
	d        *Daemon
	dir      string
	audit    audit
	hasUsers atomic.Bool // once set it stays, so that revoking the last token lets nobody in
	looked   atomic.Bool // for users, at least once
	watching sync.Once
	life     context.Context // outlasts the daemon's drain, during which a token can still be revoked
	end      context.CancelFunc

	changing sync.Mutex // held to admit, create or revoke, so that none overtakes another
	mu       sync.Mutex
	members  map[string]*member // by the token's hash
}

func newTeam(d *Daemon) *team {
	dir, _ := filepath.Abs(cmp.Or(d.config.Team.Dir, filepath.Join(d.config.StateDir, "team"))) // fails only without a current folder
	t := &team{d: d, dir: dir, audit: audit{filepath.Join(dir, "audit"), d.log}, members: map[string]*member{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// hash needs neither salt nor slowness, since a token is 128 random bits.
func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// HasUsers implements transport.Team. While the journal cannot tell, its last answer stands.
func (t *team) HasUsers() bool {
	if t.hasUsers.Load() || t.looked.Load() && (!t.d.journal.Shared() || t.d.journal.Check() != nil) {
		return t.hasUsers.Load()
	}
	ctx, cancel := context.WithTimeout(t.life, lookupTime)
	defer cancel()
	tokens, err := t.d.journal.Tokens(ctx)
	if len(tokens) > 0 {
		t.hasUsers.Store(true)
	}
	if err == nil {
		t.looked.Store(true)
	} else if !t.looked.Load() {
		t.d.log.Warn("Every caller on the port needs a token, since the journal cannot tell whether there are users", zap.Error(err))
	}
	return t.hasUsers.Load() || !t.looked.Load()
}

// Admit implements transport.Team.
func (t *team) Admit(ctx context.Context, token string) (*transport.User, error) {
	if !strings.HasPrefix(token, tokenPrefix) {
		return nil, nil
	}
	hashed := hash(token)
	if m := t.member(hashed); m != nil {
		return &m.caller, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	if _, found, err := t.d.journal.TokenByHash(ctx, hashed); !found { // so that strangers never hold the lock
		return nil, cmp.Or(err, errRevoked)
	}
	m, err := t.enrol(hashed)
	if err != nil {
		return nil, err
	}
	return &m.caller, nil
}

func (t *team) enrol(hashed string) (*member, error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	if m := t.member(hashed); m != nil {
		return m, nil
	}
	if t.d.stopping.Err() != nil {
		return nil, session.ErrStopping
	}
	tokens, err := t.dismissRevoked() // an earlier holder of this name must be gone first
	i := slices.IndexFunc(tokens, func(token journal.Token) bool { return token.Hash == hashed })
	if i < 0 {
		return nil, cmp.Or(err, errRevoked)
	}
	t.hasUsers.Store(true)
	m, err := t.newMember(tokens[i], tokens)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members[hashed] = m
	if t.d.journal.Shared() {
		t.watching.Do(func() { t.d.tasks.Go(t.watch) })
	}
	return m, nil
}

func (t *team) member(hashed string) *member {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.members[hashed]
}

func (t *team) admitted() []*member {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.members))
}

// watch follows what other replicas revoke.
func (t *team) watch() {
	for due := time.Tick(recheckEvery); ; {
		select {
		case <-t.life.Done():
			return
		case <-due:
		}
		t.changing.Lock()
		if _, err := t.dismissRevoked(); err != nil {
			t.d.log.Debug("The tokens could not be checked", zap.Error(err))
		}
		t.changing.Unlock()
	}
}

// dismissRevoked returns the stored tokens, having dismissed the members who hold none of them.
// It needs the lock on changes, as dismiss does.
func (t *team) dismissRevoked() ([]journal.Token, error) {
	ctx, cancel := context.WithTimeout(t.life, lookupTime)
	defer cancel()
	tokens, err := t.d.journal.Tokens(ctx)
	if err != nil {
		return nil, err
	}
	valid := map[string]bool{}
	for _, token := range tokens {
		valid[token.Hash] = true
	}
	t.dismiss(func(m *member) bool { return !valid[m.Hash] })
	return tokens, nil
}

// dismiss ends the connections, turns, commands and agents of these members, and waits for that.
func (t *team) dismiss(revoked func(*member) bool) {
	var ending sync.WaitGroup
	for _, m := range t.admitted() {
		if !revoked(m) {
			continue
		}
		t.mu.Lock()
		delete(t.members, m.Hash)
		t.mu.Unlock()
		m.revoke(errRevoked)
		ending.Go(func() {
			m.drain(m.caller.Valid)
			if err := m.close(); err != nil {
				t.d.log.Warn("A revoked user's agents did not stop in time", zap.String("user", m.User), zap.Error(err))
			}
		})
	}
	ending.Wait()
}

// settle waits for the change that is under way. Once the daemon is stopping, nobody joins after that.
func (t *team) settle() {
	t.changing.Lock()
	defer t.changing.Unlock()
}
