package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"hermes-acpd/internal/session"
	"hermes-acpd/internal/text"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
)

func (c *connection) chat(ctx context.Context, req protocol.ChatRequest) (protocol.ChatResult, error) {
	var none protocol.ChatResult
	if strings.TrimSpace(req.Query) == "" {
		return none, protocol.KindInvalidParams.Errorf("query is required: give the question as text")
	}
	w := c.window.Load()
	s, err := c.chatSession(ctx, w, req)
	if err != nil {
		return none, err
	}
	defer s.Release()
	if req.Throwaway && req.SessionID == "" {
		defer func() { _ = c.Sessions.Delete(context.WithoutCancel(ctx), s.ID) }()
	}
	prompt := session.Prompt{Query: true}
	if prompt.Blocks, err = c.chatBlocks(s.Root(), req); err != nil {
		return none, err
	}
	if prompt.Mode, err = chatMode(ctx, s, req); err != nil {
		return none, err
	}
	turn, err := c.submit(s, w, prompt)
	if err != nil {
		return none, err
	}
	result, err := turn.Wait(ctx, w)
	if err == nil {
		err = ctx.Err()
	}
	return protocol.ChatResult{Answer: result.Answer, SessionID: s.ID, StopReason: result.Stop}, err
}

func (c *connection) chatSession(ctx context.Context, w *session.Window, req protocol.ChatRequest) (*session.Session, error) {
	if req.SessionID != "" {
		s, err := c.Sessions.Get(req.SessionID)
		if err != nil {
			return nil, err
		}
		if err = s.Within(req.WorkspaceRoot); err == nil && req.Agent != "" {
			err = s.Set(protocol.OptionAgent, req.Agent)(ctx)
		}
		if err != nil {
			s.Release()
			return nil, err
		}
		return s, nil
	}

	var firstFile string
	if len(req.Context) > 0 {
		firstFile = req.Context[0].FilePath
	}
	ws, err := c.Actions.Workspace(c.root(ctx, req.WorkspaceRoot, firstFile), firstFile)
	if err != nil {
		return nil, err
	}
	open := protocol.OpenRequest{Cwd: c.EmptyRoot}
	if ws != nil {
		open.Cwd = cmp.Or(req.WorkspaceRoot, ws.Root)
	} else if err := os.MkdirAll(c.EmptyRoot, 0o700); err != nil {
		return nil, err
	}
	open.Meta.Own.Agent = req.Agent
	return c.Sessions.New(w, open)
}

// chatMode is the mode of this turn alone, so that a query does not change an editor's session.
func chatMode(ctx context.Context, s *session.Session, req protocol.ChatRequest) (string, error) {
	mode := cmp.Or(req.Mode, protocol.ModeAsk)
	err := s.Check(ctx, protocol.OptionMode, mode)
	if req.Mode == "" && protocol.KindOf(err) == protocol.KindInvalidParams {
		return "", nil
	}
	return mode, err
}

func (c *connection) chatBlocks(root string, req protocol.ChatRequest) ([]protocol.Block, error) {
	ws, err := c.Sessions.Workspaces.Open(root)
	if err != nil {
		return nil, err
	}
	blocks := []protocol.Block{protocol.Text(req.Query)}
	for i, part := range req.Context {
		block, err := attachment(ws, part)
		if err != nil && root == workspace.Real(c.EmptyRoot) && part.FilePath != "" {
			err = protocol.KindInvalidParams.Errorf("there is no workspace to read %s from: give its text, or a workspace_root", part.FilePath)
		}
		if err != nil {
			return nil, fmt.Errorf("context[%d]: %w", i, err)
		}
		blocks = append(blocks, block)
	}
	seen := map[string]bool{}
	for word := range strings.FieldsSeq(req.Query) {
		path, mention := strings.CutPrefix(strings.Trim(word, "()[]\"'`,;:?!"), "@")
		path = strings.TrimRight(path, ".")
		// @name is also how code spells decorators and packages, so only a file that exists counts.
		if !mention || seen[path] || !isFile(ws, path) {
			continue
		}
		seen[path] = true
		block, err := attachment(ws, protocol.ChatContext{FilePath: path})
		if err != nil {
			return nil, fmt.Errorf("query: %w", err)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func isFile(ws *workspace.Workspace, path string) bool {
	info, err := ws.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func attachment(ws *workspace.Workspace, part protocol.ChatContext) (protocol.Block, error) {
	uri := url.URL{Scheme: "untitled", Opaque: "selection"}
	if part.FilePath != "" {
		uri = url.URL{Scheme: "file", Path: filepath.ToSlash(ws.Abs(part.FilePath))}
	}
	if r := part.Range; r != nil {
		uri.Fragment = fmt.Sprintf("L%d-%d", r.Start.Line+1, r.End.Line+1)
	}
	content := part.Text
	if content == nil {
		read, err := readPart(ws, part)
		if err != nil {
			return protocol.Block{}, err
		}
		content = &read
	}
	return protocol.Block{Type: "resource", Resource: &protocol.Resource{URI: uri.String(), Text: content}}, nil
}

func readPart(ws *workspace.Workspace, part protocol.ChatContext) (string, error) {
	switch {
	case part.FilePath == "":
		return "", protocol.KindInvalidParams.Errorf("file_path or text is required")
	case ws.Secret(part.FilePath):
		return "", protocol.KindInvalidParams.Errorf("%s usually holds secrets, so it is not read: pass what the model may see as text in context", part.FilePath)
	}
	data, err := ws.ReadFile(part.FilePath)
	if err != nil {
		return "", err
	}
	content, _, err := workspace.Decode(data)
	if errors.Is(err, workspace.ErrBinary) {
		return "", protocol.KindInvalidParams.Errorf("%s: %w", part.FilePath, err)
	}
	if err != nil || part.Range == nil {
		return content, err
	}
	return text.Slice(content, *part.Range)
}
