package session

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// The parts of a session that are state, not history: a view is sent their newest value.
const (
	staleOptions = 1 << iota
	staleCommands
	staleTitle
)

const (
	// commandsAgain is when the command list is repeated: Zed loses one that closely follows the reply.
	commandsAgain = 100 * time.Millisecond
	// briefWait lets an agent that is already running offer its pickers in the reply itself.
	briefWait = 30 * time.Millisecond
)

// view is one window's place in a session. It follows the journal by cursor, so a slow window
// falls behind alone.
type view struct {
	s       *Session
	w       *Window
	cwd     string // the root as this window spells it
	answers bool   // it is sent requests
	ctx     context.Context
	leave   context.CancelFunc

	terminals []string // that the window has made; guarded by Session.mu

	wake  chan struct{}
	stale atomic.Uint32
	until atomic.Int64 // if set, the last entry that it is sent

	sending chan struct{} // a lock that can be given up on; guards what follows
	cursor  int64
	mode    string             // as the window last heard it
	screens map[string]*screen // by card
}

// Join attaches a window and, with replay, sends it the transcript. Nothing else reaches the
// window until the caller, having replied, calls follow.
func (s *Session) Join(ctx context.Context, w *Window, req protocol.OpenRequest, replay bool) (result protocol.OpenResult, follow func(), err error) {
	if err := s.Within(req.Cwd); err != nil {
		return result, nil, err
	}
	s.absorb()
	watch, after, last := req.Meta.Own.Watch, req.Meta.Own.After, s.log.Last()
	v := s.newView(w, req.Cwd, !watch)
	switch {
	case after != nil && s.header.Load().Running != nil:
		v.cursor = max(*after, 0) // another daemon may have sent more than it has stored yet
	case after != nil:
		v.cursor = min(max(*after, 0), last)
	case replay:
		v.cursor = 0
	}
	v.sending <- struct{}{}

	s.mu.Lock()
	s.leaveLocked(w)
	if !watch {
		s.adoptLocked(w, req.MCPServers)
	}
	s.attachLocked(v)
	s.mu.Unlock()
	if !watch {
		s.warm()
	}
	if err := v.sendUpTo(ctx, last, style{merge: true, echo: replay}); err != nil {
		v.leave()
		return result, nil, err
	}

	result.ConfigOptions = s.Options()
	result.Meta.Own.Seq = v.cursor
	if result.Modes = modesOf(result.ConfigOptions); result.Modes != nil {
		v.mode = result.Modes.Current
	}
	return result, func() {
		<-v.sending
		v.refresh(staleCommands | staleTitle)
		time.AfterFunc(commandsAgain, func() { v.refresh(staleCommands) })
	}, nil
}

func (s *Session) newView(w *Window, cwd string, answers bool) *view {
	v := &view{
		s: s, w: w, cwd: cmp.Or(cwd, s.header.Load().Cwd), answers: answers && w.peer.Reach() == rpc.Calls,
		wake: make(chan struct{}, 1), sending: make(chan struct{}, 1), cursor: s.log.Last(), screens: map[string]*screen{},
	}
	v.ctx, v.leave = context.WithCancel(s.m.ctx)
	return v
}

func (s *Session) attachLocked(v *view) {
	s.views = append(s.views, v)
	s.retain()
	s.m.tasks.Go(v.follow)
	for _, q := range s.questions {
		s.showLocked(q, v)
	}
}

func (s *Session) viewLocked(w *Window) *view {
	for _, v := range s.views {
		if v.w.WindowID == w.WindowID || v.w.peer == w.peer {
			return v
		}
	}
	return nil
}

func (s *Session) view(w *Window) *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.viewLocked(w)
}

func (s *Session) leaveLocked(w *Window) {
	if v := s.viewLocked(w); v != nil {
		s.removeLocked(v)
	}
}

func (s *Session) removeLocked(v *view) {
	v.leave()
	s.views = slices.DeleteFunc(s.views, func(other *view) bool { return other == v })
}

// Leave detaches a window that closes the session. If it was the last, the work stops, as ACP asks.
func (s *Session) Leave(w *Window) {
	s.mu.Lock()
	s.leaveLocked(w)
	last := !s.attendedLocked()
	s.mu.Unlock()
	if last {
		for _, t := range s.cancelAll(context.Canceled) {
			<-t.done
		}
		s.rest()
	}
}

func (s *Session) refresh(parts uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.views {
		v.refresh(parts)
	}
}

func (v *view) refresh(parts uint32) {
	v.stale.Or(parts)
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

func (v *view) follow() {
	s := v.s
	defer s.Release()
	defer s.log.Watch(v.wake)()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.removeLocked(v)
	}()
	for v.lock() {
		err := v.sendNews(v.ctx)
		<-v.sending
		if protocol.KindOf(err) == protocol.KindStorage {
			s.logger().Error("A window cannot be sent its session", zap.Error(err))
		}
		if err != nil {
			return
		}
		select {
		case <-v.wake:
		case <-v.ctx.Done():
		case <-v.w.peer.Done():
		}
	}
}

// lock takes the sending lock, unless the view has ended.
func (v *view) lock() bool {
	if v.ctx.Err() != nil || v.w.gone() {
		return false
	}
	select {
	case v.sending <- struct{}{}:
		return true
	case <-v.ctx.Done():
	case <-v.w.peer.Done():
	}
	return false
}

// catchUp returns once the window has been sent all that happened so far, or has left.
func (v *view) catchUp() {
	if v != nil && v.lock() {
		if v.sendNews(v.ctx) != nil {
			v.leave()
		}
		<-v.sending
	}
}

func (v *view) sendNews(ctx context.Context) error {
	if stale := v.stale.Swap(0); stale != 0 {
		if err := v.sendState(ctx, stale); err != nil {
			return err
		}
	}
	return v.sendUpTo(ctx, v.s.log.Last(), style{})
}

func (v *view) sendUpTo(ctx context.Context, last int64, style style) error {
	for v.cursor < last {
		entries, err := v.s.log.Read(ctx, v.cursor)
		for until := v.until.Load(); until != 0 && len(entries) > 0 && entries[len(entries)-1].Seq > until; {
			entries = entries[:len(entries)-1]
		}
		if err != nil || len(entries) == 0 {
			return err
		}
		out := v.render(entries, style)
		err = v.w.send(ctx, out.list)
		if out.recycle(); err != nil {
			return err
		}
		v.cursor = entries[len(entries)-1].Seq
	}
	return nil
}

func (v *view) sendState(ctx context.Context, stale uint32) error {
	out := frames{session: v.s.ID}
	if stale&staleOptions != 0 {
		options := v.s.Options()
		out.add(protocol.NewUpdate(protocol.OptionsChanged, map[string]any{"configOptions": options}), 0)
		if modes := modesOf(options); modes != nil && modes.Current != v.mode {
			v.mode = modes.Current
			out.add(protocol.NewUpdate(protocol.ModeChanged, map[string]any{"currentModeId": v.mode}), 0)
		}
	}
	if stale&staleCommands != 0 {
		out.add(protocol.NewUpdate(protocol.CommandsListed, map[string]any{"availableCommands": v.s.commands()}), 0)
	}
	if info := v.s.Info(); stale&staleTitle != 0 && info.Title != "" {
		out.add(protocol.NewUpdate(protocol.InfoChanged, map[string]any{"title": info.Title, "updatedAt": info.UpdatedAt}), 0)
	}
	return v.w.send(ctx, out.list)
}
