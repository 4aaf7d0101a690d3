package client

import (
	"github.com/tidwall/gjson"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// session is one that the editor shows, or is opening.
type session struct {
	params  protocol.Raw // with which it was opened; nil until then
	seq     int64        // the last stored update that the editor has had
	opening bool         // a session/load or session/resume is unanswered
	shown   bool         // an update has arrived since that was sent

	// A prompt is replayed in pieces, of which only the last has a cursor.
	pieces      int // since the last cursor, on this link
	piecesShown int // on any link
}

func opensSession(method string) bool {
	return method == "session/new" || method == "session/load" || method == "session/resume"
}

func (w *window) opening(c *call) {
	if c.method == "session/new" || c.id == "" {
		return
	}
	if w.sessions[c.session] == nil {
		w.sessions[c.session] = &session{}
	}
	w.sessions[c.session].opening, w.sessions[c.session].shown = true, false
}

// updated notes a session/update, and reports whether the editor has had it already.
func (w *window) updated(params protocol.Raw) (repeated bool) {
	switch s := w.sessions[protocol.Peek(params, "sessionId").Str]; {
	case s == nil:
	case s.advance(params):
		s.shown, s.pieces, s.piecesShown = true, 0, 0
	case gjson.GetBytes(params, "update.sessionUpdate").Str == protocol.UserChunk:
		s.pieces++
		repeated = s.pieces <= s.piecesShown
		s.piecesShown = max(s.piecesShown, s.pieces)
	}
	return repeated
}

// advance takes the cursor from an update's params or a result, if there is one.
func (s *session) advance(holder protocol.Raw) bool {
	seq := protocol.Peek(holder, metaPath+".seq")
	if seq.Exists() {
		s.seq = seq.Int()
	}
	return seq.Exists()
}

// answered notes what a call did to the set of sessions. A nil result means that it failed.
func (w *window) answered(c *call, result protocol.Raw) {
	if c.method == "session/new" && result != nil {
		c.session = gjson.GetBytes(result, "sessionId").Str
		w.sessions[c.session] = &session{}
	}
	switch s := w.sessions[c.session]; {
	case s == nil:
	case opensSession(c.method) && result != nil:
		s.params, s.opening = withMember(c.params, "sessionId", c.session), false
		s.advance(result)
	case opensSession(c.method) && s.params != nil:
		s.opening = false
	case opensSession(c.method), result != nil && (c.method == "session/close" || c.method == "session/delete"):
		delete(w.sessions, c.session)
	}
}

// resumptions gives the params of the session/resume that each open session needs on a new link.
func (w *window) resumptions() map[string]protocol.Raw {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := map[string]protocol.Raw{}
	for id, s := range w.sessions {
		if !s.opening {
			all[id] = withMember(s.params, metaPath+".after", s.seq)
		}
	}
	return all
}

func (w *window) resumed(id string, result protocol.Raw) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.sessions[id]; s != nil {
		s.advance(result)
	}
}

func (w *window) forget(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.sessions, id)
}

// continueReplay asks only for the rest of a session/load that was cut short.
func (w *window) continueReplay(c *call) {
	if s := w.sessions[c.session]; s != nil && s.shown {
		c.frame = rpc.Request(protocol.Raw(c.id), c.method, withMember(c.params, metaPath+".after", s.seq))
	}
}
