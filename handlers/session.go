package handlers

import (
	"cmp"
	"context"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/session"
	"hermes-acpd/protocol"
)

func (c *connection) newSession(call *rpc.Call, req protocol.OpenRequest) (rpc.Work, error) {
	w := c.window.Load()
	req.Cwd = cmp.Or(req.Cwd, w.Workspace, c.Workspace)
	return func(ctx context.Context) (any, error) {
		s, err := c.Sessions.New(w, req)
		if err != nil {
			return nil, err
		}
		defer s.Release()
		result, follow, err := s.Join(ctx, w, req, false)
		result.SessionID, call.AfterReply = s.ID, follow
		return result, err
	}, nil
}

func (c *connection) loadSession(call *rpc.Call, req protocol.OpenRequest) (rpc.Work, error) {
	return c.join(call, req, true), nil
}

func (c *connection) resumeSession(call *rpc.Call, req protocol.OpenRequest) (rpc.Work, error) {
	return c.join(call, req, false), nil
}

func (c *connection) join(call *rpc.Call, req protocol.OpenRequest, replay bool) rpc.Work {
	w := c.window.Load()
	return func(ctx context.Context) (any, error) {
		return with(c, req.SessionID, func(s *session.Session) (result protocol.OpenResult, err error) {
			result, call.AfterReply, err = s.Join(ctx, w, req, replay)
			return result, err
		})
	}
}

// with lends a session to use.
func with[R any](c *connection, id string, use func(*session.Session) (R, error)) (result R, err error) {
	s, err := c.Sessions.Get(id)
	if err != nil {
		return result, err
	}
	defer s.Release()
	return use(s)
}

func (c *connection) listSessions(ctx context.Context, req protocol.ListRequest) (protocol.ListResult, error) {
	return c.Sessions.List(ctx, req)
}

func (c *connection) sessionInfo(_ context.Context, req protocol.SessionRef) (protocol.SessionInfo, error) {
	return with(c, req.SessionID, func(s *session.Session) (protocol.SessionInfo, error) { return s.Info(), nil })
}

func (c *connection) closeSession(_ context.Context, req protocol.SessionRef) (empty, error) {
	return with(c, req.SessionID, func(s *session.Session) (empty, error) {
		s.Leave(c.window.Load())
		return empty{}, nil
	})
}

func (c *connection) deleteSession(ctx context.Context, req protocol.SessionRef) (empty, error) {
	return empty{}, c.Sessions.Delete(ctx, req.SessionID)
}

func (c *connection) prompt(_ *rpc.Call, req protocol.PromptRequest) (rpc.Work, error) {
	w := c.window.Load()
	return with(c, req.SessionID, func(s *session.Session) (rpc.Work, error) {
		turn, err := c.submit(s, w, session.Prompt{ID: req.Meta.Own.PromptID, Mode: req.Meta.Own.Mode, Blocks: req.Prompt})
		return func(ctx context.Context) (any, error) {
			result, err := turn.Wait(ctx, w)
			return protocol.PromptResult{StopReason: result.Stop}, err
		}, err
	})
}

func (c *connection) cancel(_ *rpc.Call, req protocol.SessionRef) (rpc.Work, error) {
	return with(c, req.SessionID, func(s *session.Session) (rpc.Work, error) {
		s.Cancel(c.window.Load())
		return reply(empty{}), nil
	})
}

type modeRequest struct {
	protocol.SessionRef
	ModeID string `json:"modeId"`
}

func (c *connection) setMode(_ *rpc.Call, req modeRequest) (rpc.Work, error) {
	return c.set(req.SessionID, protocol.OptionMode, req.ModeID, func(*session.Session) any { return empty{} })
}

type optionRequest struct {
	protocol.SessionRef
	ConfigID string `json:"configId"`
	Value    string `json:"value"`
}

func (c *connection) setOption(_ *rpc.Call, req optionRequest) (rpc.Work, error) {
	return c.set(req.SessionID, req.ConfigID, req.Value, func(s *session.Session) any { return object{"configOptions": s.Options()} })
}

func (c *connection) set(sessionID, option, value string, result func(*session.Session) any) (rpc.Work, error) {
	s, err := c.Sessions.Get(sessionID)
	if err != nil {
		return nil, err
	}
	apply := s.Set(option, value)
	return func(ctx context.Context) (any, error) {
		defer s.Release()
		err := apply(ctx)
		return result(s), err
	}, nil
}

type titleRequest struct {
	protocol.SessionRef
	Title string `json:"title"`
}

func (c *connection) setTitle(_ context.Context, req titleRequest) (object, error) {
	return with(c, req.SessionID, func(s *session.Session) (object, error) {
		title, err := s.SetTitle(req.Title)
		return object{"title": title}, err
	})
}
