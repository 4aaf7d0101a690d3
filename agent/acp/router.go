package acp

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

const maxEarly = 64

// router hands what one process sends to the link of the session that it names.
type router struct {
	mu      sync.Mutex
	links   map[string]*link // by the agent's session id; nil for one that has been left
	opening int              // calls of session/new in flight
	early   []earlyUpdate    // for ids that those have not returned yet
	busiest *link            // the last to report on a tool
}

type earlyUpdate struct {
	sessionID string
	update    protocol.Update
}

// dispatch runs on the connection's reader, so updates keep their order.
func (r *router) dispatch(call *rpc.Call) rpc.Work {
	sessionID := protocol.Peek(call.Params, "sessionId").Str
	if call.Notification {
		if update := protocol.Peek(call.Params, "update"); call.Method == "session/update" && update.IsObject() {
			end := update.Index + len(update.Raw)
			r.update(sessionID, protocol.Update(call.Params[update.Index:end:end]))
		}
		return nil
	}
	if namespace, _, _ := strings.Cut(call.Method, "/"); call.Method != protocol.MethodPermission && !strings.HasPrefix(namespace, "_") &&
		!slices.Contains([]string{"fs", "terminal", "elicitation"}, namespace) {
		return nil
	}
	if l := r.asker(sessionID); l != nil {
		return l.request(call.Method, call.Params)
	}
	return func(context.Context) (any, error) { return unanswered(call.Method) }
}

func (r *router) update(sessionID string, update protocol.Update) {
	kind := update.Kind()
	r.mu.Lock()
	l, known := r.links[sessionID]
	switch {
	case !known && r.opening > 0 && changesOffer(kind) && len(r.early) < maxEarly:
		r.early = append(r.early, earlyUpdate{sessionID, update})
	case l != nil && (kind == protocol.ToolStarted || kind == protocol.ToolChanged):
		r.busiest = l
	}
	r.mu.Unlock()
	if l != nil {
		l.relay(kind, update)
	}
}

// asker finds whose request this is. An id that the daemon never opened is a sub-agent's. ACP
// does not say whose, but a tool call starts it, so it goes to the turn that last used a tool.
func (r *router) asker(sessionID string) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l, known := r.links[sessionID]; known {
		return l
	}
	if r.busiest != nil && r.busiest.inTurn() {
		return r.busiest
	}
	for _, l := range r.links {
		if l != nil && l.inTurn() {
			return l
		}
	}
	return nil
}

// expectNew keeps the pickers and commands of unknown sessions until done is called: agents send
// them before, or right behind, the reply that gives the id.
func (r *router) expectNew() (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opening++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.opening--; r.opening == 0 {
			r.early = nil
		}
	}
}

func (r *router) add(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.links == nil {
		r.links = map[string]*link{}
	}
	r.links[l.id] = l
	for _, early := range r.early {
		if early.sessionID == l.id {
			l.relay(early.update.Kind(), early.update)
		}
	}
}

func (r *router) remove(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.links[l.id] == l {
		r.links[l.id] = nil
	}
	if r.busiest == l {
		r.busiest = nil
	}
}

// close ends the commands that the process had the daemon run.
func (r *router) close() {
	r.mu.Lock()
	links := slices.Collect(maps.Values(r.links))
	r.mu.Unlock()
	for _, l := range links {
		if l != nil {
			l.terminals.close()
		}
	}
}
