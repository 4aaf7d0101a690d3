package agenttest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// cancelGrace is what a session gives Run after a cancel.
const cancelGrace = 5 * time.Second

// Run checks what sessions rely on in every runtime. It calls start once, for a runtime that
// answers from the model, and closes that runtime in its last subtest.
func Run(t *testing.T, start func(t *testing.T, model *script.Model) agent.Runtime) {
	s := &suite{model: script.Start(t), root: t.TempDir(), label: rand.Text()}
	s.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LANG=C.UTF-8"}
	s.runtime = start(t, s.model)
	t.Cleanup(func() { _ = s.runtime.Close(context.Background()) })

	// Goroutines inherit the label, which tells this runtime's from those of parallel tests.
	pprof.Do(t.Context(), pprof.Labels("suite", s.label), func(context.Context) {
		t.Run("the answer streams exactly once", s.streams)
		t.Run("turn two sees turn one", s.remembers)
		t.Run("a conversation reopens from its saved state", s.reopens)
		t.Run("two conversations stay apart", s.separates)
		t.Run("the prompt after a cancel works", s.cancels)
		t.Run("a model failure is an error and not text", s.fails)
		if s.runtime.Traits().Gated {
			t.Run("tools run through the host", s.usesTools)
		}
		t.Run("Close leaves nothing", s.closes)
	})
}

type suite struct {
	runtime agent.Runtime
	model   *script.Model
	root    string
	env     []string
	label   string
}

// session drives one conversation as the daemon's sessions do.
type session struct {
	*suite
	Host
	t            *testing.T
	id           string
	tools        []agent.ToolSpec
	conversation agent.Conversation
}

func (s *suite) newSession(t *testing.T) *session {
	t.Helper()
	c := &session{suite: s, t: t, id: rand.Text()}
	c.reopen()
	t.Cleanup(c.close)
	return c
}

func (c *session) close() {
	c.t.Helper()
	if c.conversation == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	if err := c.conversation.Close(ctx); err != nil {
		c.t.Errorf("closing the conversation: %v", err)
	}
	c.conversation = nil
}

func (c *session) reopen() {
	c.t.Helper()
	c.close()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel() // the conversation must outlive it
	conversation, err := c.runtime.Open(ctx, agent.Spec{SessionID: c.id, Root: c.root, Env: c.env, State: c.State()}, &c.Host)
	if err != nil {
		c.t.Fatalf("opening the conversation: %v", err)
	}
	c.conversation = conversation
}

func (c *session) try(ctx context.Context, text string) Turn {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	prompt := Say(text)
	prompt.Env, prompt.Tools = c.env, c.tools
	return c.Run(ctx, c.conversation, prompt)
}

// expect runs a turn, and checks its answer.
func (c *session) expect(prompt, answer string) {
	c.t.Helper()
	if turn := c.try(c.t.Context(), prompt); turn.Err != nil || turn.Stop != protocol.EndTurn || strings.TrimSpace(turn.Text) != answer {
		c.t.Errorf("the turn %q gave %+v, want the answer %q", prompt, turn, answer)
	}
}

// sent is the body of the model's last request for a prompt.
func (c *session) sent(prompt string) string {
	c.t.Helper()
	requests := c.model.Requests(prompt)
	if len(requests) == 0 {
		c.t.Fatalf("the model never got %q", prompt)
	}
	return requests[len(requests)-1].Body
}

func (c *session) expectSentOnce(prompt string, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		if n := strings.Count(c.sent(prompt), text); n != 1 {
			c.t.Errorf("the request for %q holds %q %d times, want once", prompt, text, n)
		}
	}
}

func (s *suite) streams(t *testing.T) {
	s.model.On("count-aloud", script.Steps(script.Say("one, ", "two, ", "\"drei\" ", "四 🙂")))
	c := s.newSession(t)
	c.expect("count-aloud", `one, two, "drei" 四 🙂`)
	c.close()
	if text := c.Text(protocol.AgentChunk); strings.Count(text, "one") != 1 {
		t.Errorf("the answer came again after the turn: %q", text)
	}
	if echo := c.Text(protocol.UserChunk); echo != "" {
		t.Errorf("the prompt was echoed, though the session shows it itself: %q", echo)
	}
	for _, update := range c.Updates("") {
		if !protocol.Raw(update).IsValid() || slices.Contains(update, '\n') || update.Kind() == "" {
			t.Errorf("not an update on one line: %s", update)
		}
	}
	if health := s.runtime.Health(t.Context()); health.State != agent.Ready {
		t.Errorf("after a turn the health is %+v, want ready", health)
	}
}

func (s *suite) remembers(t *testing.T) {
	s.model.On("name-a-bird", script.Steps(script.Say("A kestrel.")))
	c := s.newSession(t)
	c.expect("name-a-bird", "A kestrel.")
	c.expect("which-bird", "PONG")
	c.expectSentOnce("which-bird", "name-a-bird", "A kestrel.", "which-bird")
}

func (s *suite) reopens(t *testing.T) {
	s.model.On("name-a-tree", script.Steps(script.Say("A rowan.")))
	c := s.newSession(t)
	c.expect("name-a-tree", "A rowan.")
	c.reopen()
	c.expect("which-tree", "PONG")
	c.expectSentOnce("which-tree", "name-a-tree", "A rowan.")
	if text := c.Text(protocol.AgentChunk) + c.Text(protocol.UserChunk); strings.Count(text, "rowan") != 1 || strings.Contains(text, "name-a-tree") {
		t.Errorf("reopening showed the old turn again: %q", text)
	}
}

func (s *suite) separates(t *testing.T) {
	sessions := map[string]*session{"amber": s.newSession(t), "indigo": s.newSession(t)}
	var turns sync.WaitGroup
	for name, c := range sessions {
		s.model.On(name+"-first", script.Steps(script.Reply{Chunks: []string{"I am ", name}, Pace: 20 * time.Millisecond}))
		turns.Go(func() {
			c.expect(name+"-first", "I am "+name)
			c.expect(name+"-second", "PONG")
		})
	}
	turns.Wait()
	for name, other := range map[string]string{"amber": "indigo", "indigo": "amber"} {
		sessions[name].expectSentOnce(name+"-second", "I am "+name)
		if strings.Contains(sessions[name].sent(name+"-second"), other+"-first") {
			t.Errorf("%s's request holds %s's prompt", name, other)
		}
	}
}

func (s *suite) cancels(t *testing.T) {
	s.model.On("never-finish", script.Steps(script.Reply{Chunks: []string{"So far so good. "}, Stall: true}))
	s.model.On("carry-on", script.Steps(script.Say("Carried on.")))
	c := s.newSession(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan Turn, 1)
	go func() { ended <- c.try(ctx, "never-finish") }()
	harness.Eventually(t, "text shows while the model is still answering", func() bool {
		return strings.Contains(c.Text(protocol.AgentChunk), "So far")
	})
	cancel()
	select {
	case turn := <-ended:
		if !errors.Is(turn.Err, context.Canceled) && (turn.Err != nil || turn.Stop != protocol.Cancelled) {
			t.Errorf("the cancelled turn gave %+v", turn)
		}
	case <-time.After(cancelGrace):
		t.Fatalf("Run went on for %v after its cancel", cancelGrace)
	}
	c.expect("carry-on", "Carried on.")
}

func (s *suite) fails(t *testing.T) {
	s.model.On("break-down", script.Steps(script.Reply{Status: http.StatusUnauthorized, Error: "the key was revoked"}))
	s.model.On("try-again", script.Steps(script.Say("Mended.")))
	c := s.newSession(t)
	turn := c.try(t.Context(), "break-down")
	if turn.Err == nil || !strings.Contains(turn.Err.Error(), "the key was revoked") {
		t.Errorf("want an error that names the cause, got %+v", turn)
	}
	if turn.Text != "" {
		t.Errorf("the failure was shown as an answer: %q", turn.Text)
	}
	c.reopen()
	c.expect("try-again", "Mended.")
}

func (s *suite) usesTools(t *testing.T) {
	s.model.On("read-the-note", script.Steps(script.Use("read_file", "path", "note.txt"), script.Say("I read it.")))
	c := s.newSession(t)
	c.tools = []agent.ToolSpec{{
		Name: "read_file", Description: "Reads a file.", Effect: agent.Reads,
		Schema: protocol.Raw(`{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}`),
	}}
	c.OnUse = func(context.Context, agent.ToolCall) (agent.ToolResult, error) {
		return agent.ToolResult{Text: "buy quinces"}, nil
	}
	c.expect("read-the-note", "I read it.")
	if calls := c.Calls(); len(calls) != 1 || calls[0].Name != "read_file" || !strings.Contains(string(calls[0].Input), "note.txt") {
		t.Errorf("the host was given %+v, want one read_file of note.txt", calls)
	}
	c.expect("what-to-buy", "PONG")
	c.expectSentOnce("what-to-buy", "buy quinces")
}

func (s *suite) closes(t *testing.T) {
	c := s.newSession(t)
	c.expect("one-last-time", "PONG")
	pids := s.runtime.Health(t.Context()).PIDs
	c.close()
	if err := s.runtime.Close(t.Context()); err != nil {
		t.Errorf("closing the runtime: %v", err)
	}
	for _, pid := range pids {
		if Alive(pid) {
			t.Errorf("process %d outlived Close", pid)
		}
	}
	for deadline := time.Now().Add(cancelGrace); s.goroutines() != ""; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("goroutines outlived Close:\n%s", s.goroutines())
		}
	}
}

// goroutines returns the stacks that run the product's code on behalf of this suite.
func (s *suite) goroutines() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	return strings.Join(slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
		return !strings.Contains(stack, s.label) || !strings.Contains(stack, "\thermes-acpd/") || strings.Contains(stack, "testing.tRunner")
	}), "\n\n")
}

// Alive reports whether a process exists.
func Alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return process.Signal(syscall.Signal(0)) == nil
}
