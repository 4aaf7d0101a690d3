//go:build linux

package tools_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"hermes-acpd/agent"
	"hermes-acpd/internal/tools"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// window is a box, and the session and the user around it.
type window struct {
	t       testing.TB
	box     *tools.Box
	options tools.Options
	root    string
	cwd     string
	mode    string
	env     []string
	editor  editor
	answer  string       // the option that the user picks
	edited  protocol.Raw // and the arguments that they put in
	asking  func()       // runs while the dialog is open
	full    bool         // the journal takes no more

	mu      sync.Mutex
	updates []protocol.Update
	asked   []protocol.PermissionRequest
	edits   []tools.Edit
	grants  []string
}

func newWindow(t testing.TB, files ...string) *window {
	ws, err := workspace.NewRegistry(workspace.Options{}).Open(harness.Workspace(t, files...))
	harness.Check(t, err)
	w := &window{t: t, root: ws.Root, cwd: ws.Root, mode: protocol.ModeAgent, answer: tools.OptionOnce, env: []string{"PATH=" + os.Getenv("PATH")}}
	w.options = tools.Options{Workspace: ws, Grants: w}
	return w.reopen()
}

// reopen starts a new session on the current options.
func (w *window) reopen() *window {
	w.box = tools.New(w.options)
	w.t.Cleanup(w.box.Close)
	return w
}

func (w *window) Mode() string         { return w.mode }
func (w *window) Env() []string        { return w.env }
func (w *window) Cwd() string          { return w.cwd }
func (w *window) Editor() tools.Editor { return &w.editor }

func (w *window) Emit(update protocol.Update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.updates = append(w.updates, update)
}

func (w *window) Permit(_ context.Context, card protocol.ToolCard, options []protocol.PermissionOption) (result protocol.PermissionResult, err error) {
	w.asked = append(w.asked, protocol.PermissionRequest{ToolCall: card, Options: options})
	if w.asking != nil {
		w.asking()
	}
	result.Outcome, result.Meta.Own.EditedInput = protocol.PermissionOutcome{Outcome: "selected", OptionID: w.answer}, w.edited
	return result, nil
}

func (w *window) Edited(_ context.Context, edit tools.Edit) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full {
		return errors.New("disk full")
	}
	w.edits = append(w.edits, tools.Edit{})
	return protocol.Unmarshal(protocol.MustMarshal(edit), &w.edits[len(w.edits)-1])
}

func (w *window) Has(_ context.Context, rule string) (bool, error) {
	return slices.Contains(w.grants, rule), nil
}

func (w *window) Add(_ context.Context, rule string) error {
	w.grants = append(w.grants, rule)
	return nil
}

// editor offers what is set.
type editor struct {
	read  func(path string) (string, error)
	write func(path, text string) error
}

func (e *editor) ReadFile(_ context.Context, path string) (string, error) {
	if e.read == nil {
		return "", errors.ErrUnsupported
	}
	return e.read(path)
}

func (e *editor) WriteFile(_ context.Context, path, text string) error {
	if e.write == nil {
		return errors.ErrUnsupported
	}
	return e.write(path, text)
}

// buffers gives the window an editor that saves nothing, and shows a missing file as empty.
func (w *window) buffers() map[string]string {
	open := map[string]string{}
	w.editor.write = func(path, text string) error { open[path] = text; return nil }
	w.editor.read = func(path string) (string, error) {
		if text, ok := open[path]; ok {
			return text, nil
		}
		return harness.Read(path), nil
	}
	return open
}

func request(name string, args ...any) agent.ToolCall {
	return agent.ToolCall{ID: "same", Name: name, Input: protocol.MustMarshal(script.Use(name, args...).Calls[0].Args)}
}

func (w *window) use(call agent.ToolCall) agent.ToolResult {
	w.t.Helper()
	result, err := w.box.Use(w.t.Context(), w, call)
	harness.Check(w.t, err)
	return result
}

// ok runs a call that must succeed.
func (w *window) ok(name string, args ...any) string {
	w.t.Helper()
	result := w.use(request(name, args...))
	if result.Failed {
		w.t.Fatalf("%s %.200q failed: %s", name, args, result.Text)
	}
	return result.Text
}

// fails runs a call that must fail with these words.
func (w *window) fails(words, name string, args ...any) string {
	w.t.Helper()
	result := w.use(request(name, args...))
	if !result.Failed || !strings.Contains(result.Text, words) {
		w.t.Errorf("%s %.200q: want a failure with %q, got %+v", name, args, words, result)
	}
	return result.Text
}

// asks checks whether a call asks first.
func (w *window) asks(want bool, name string, args ...any) {
	w.t.Helper()
	before := len(w.asked)
	result := w.use(request(name, args...))
	if got := len(w.asked) > before; got != want || !got && result.Failed {
		w.t.Errorf("%s %q: asked is %v, and the result %+v", name, args, got, result)
	}
}

func (w *window) holds(name, want string) {
	w.t.Helper()
	equal(w.t, harness.Read(w.root, name), want)
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
