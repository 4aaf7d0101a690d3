package test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// crashWindow prompts without pause, and notes what the daemon has acknowledged.
type crashWindow struct {
	session            *harness.Session
	started, completed []string // prompts that another window was shown, and that got their reply
}

func (w *crashWindow) work(round, n int, s, watcher *harness.Session) {
	for turn := 0; ; turn++ {
		prompt := fmt.Sprintf("<%s %d.%d.%d>", []string{"talk", "run"}[(n+turn)%2], round, n, turn)
		reply, ok := <-s.Send(prompt)
		if !ok || reply.Get("result.stopReason").Str != "end_turn" {
			break
		}
		w.completed = append(w.completed, prompt)
	}
	for _, chunk := range watcher.Updates(protocol.UserChunk) {
		w.started = append(w.started, chunk.Get("content.text").Str)
	}
}

func TestKilledDaemonLosesNothing(t *testing.T) {
	model := script.Start(t)
	answer := func(req script.Request) script.Reply {
		return script.Reply{Chunks: append(numbered(8), "end of "+req.Prompt()), Pace: time.Millisecond}
	}
	model.On("<talk", answer)
	model.On("<run", func(req script.Request) script.Reply {
		if req.Step() == 0 {
			return script.Use("execute", "command", "(setsid sleep 600 >/dev/null 2>&1 &); sleep 0.01")
		}
		return answer(req)
	})
	home := harness.NewHome(t).UseBuiltin(model)
	d := home.Serve()
	var windows []*crashWindow
	interruptions := 0
	for seed := range 50 {
		if seed%10 == 0 { // fresh sessions keep the replays short
			windows = nil
			for range 3 {
				windows = append(windows, &crashWindow{session: d.TCP().NewSession(harness.Workspace(t))})
			}
		}
		var working sync.WaitGroup
		for n, w := range windows {
			s, watcher := crashResume(d, w.session), crashResume(d, w.session)
			s.AnswerAll(protocol.AllowOnce)
			working.Go(func() { w.work(seed, n, s, watcher) })
		}
		time.Sleep(time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).IntN(120_000)) * time.Microsecond)
		d.Kill()
		working.Wait()
		harness.Eventually(t, "no child process is left", func() bool { return len(home.Processes()) == 0 })

		d = home.Serve()
		for n, w := range windows {
			interruptions += crashVerify(t, d, model, w, fmt.Sprintf("<check %d.%d>", seed, n))
		}
	}
	if interruptions < 25 {
		t.Errorf("only %d kills cut a turn, so the load was too light to show much", interruptions)
	}
}

func crashResume(d *harness.Daemon, s *harness.Session) *harness.Session {
	c := d.TCP()
	c.Call("session/resume", harness.Object{"sessionId": s.ID, "cwd": s.Root})
	return &harness.Session{Client: c, ID: s.ID, Root: s.Root}
}

// crashVerify checks a session after a kill, and returns 1 if its last turn was cut.
func crashVerify(t *testing.T, d *harness.Daemon, model *script.Model, w *crashWindow, next string) (cut int) {
	t.Helper()
	s := d.TCP().Load(w.session)
	defer s.Close()
	prompts, answers := s.Text(protocol.UserChunk), s.Text(protocol.AgentChunk)
	for _, prompt := range append(w.started, w.completed...) {
		wantSame(t, "how often the transcript has "+prompt, strings.Count(prompts, prompt), 1)
	}
	for _, prompt := range w.completed {
		wantSame(t, "how often the transcript has the answer to "+prompt, strings.Count(answers, "7 end of "+prompt), 1)
	}

	var last, closing string
	open := map[string]bool{}
	for _, update := range s.Updates("") {
		switch update.Get("sessionUpdate").Str {
		case protocol.UserChunk:
			last, closing = update.Get("content.text").Str, ""
		case protocol.AgentChunk, protocol.Noticed:
			closing += update.Raw
		case protocol.ToolStarted, protocol.ToolChanged:
			status := update.Get("status").Str
			open[update.Get("toolCallId").Str] = status != protocol.Completed && status != protocol.Failed
		}
	}
	for id, stillOpen := range open {
		wantSame(t, "whether the card "+id+" is open", stillOpen, false)
	}
	if strings.Contains(closing, "interrupted") {
		cut = 1
	} else if last != "" && !strings.Contains(closing, "end of "+last) && !strings.Contains(closing, "PONG") {
		t.Fatalf("the turn %s is neither whole nor marked interrupted: %s", last, closing)
	}

	wantSame(t, "the next turn", s.Prompt(next), "PONG")
	history := model.Requests(next)[0].Get("messages")
	wantText(t, "the next turn's history", history.Raw, append(w.started, w.completed...)...)
	wantSame(t, "tool results in the history", history.Get(`#(role=="tool")#|#`).Int(), history.Get(`#.tool_calls|@flatten|#`).Int())
	return cut
}

func TestQueuedPromptSurvivesAStop(t *testing.T) {
	model := script.Start(t)
	model.On("stall", script.Steps(script.Reply{Chunks: []string{"so far"}, Stall: true}))
	model.On("slow", script.Steps(script.Reply{Chunks: numbered(10), Pace: 30 * time.Millisecond}))
	d := harness.NewHome(t).UseBuiltin(model).Config("server: {drainTimeout: 1500ms}").Serve()
	c := d.TCP()
	stuck, finishing := c.NewSession(harness.Workspace(t)), c.NewSession(harness.Workspace(t))
	running, queued, slow := stuck.Send("stall"), stuck.Send("queued text"), finishing.Send("slow")
	stuck.AwaitText("so far")
	harness.Check(t, syscall.Kill(d.PID, syscall.SIGTERM))

	harness.Eventually(t, "/health says that the daemon drains", func() bool {
		status, body := d.Get("/health")
		return status == 503 && strings.Contains(body, "draining")
	})
	wantSame(t, "new work in the drain", finishing.Wait(finishing.Send("more")).Get("error.data.kind").Str, "stopping")
	wantSame(t, "the turn that had time to finish", stopReason(finishing, slow), "end_turn")
	for _, turn := range []harness.Pending{running, queued} {
		wantSame(t, "a turn that had not", c.Wait(turn).Get("error.data.kind").Str, "interrupted")
	}
	wantSame(t, "the exit code", d.Wait(), 0)

	loaded := d.Serve().TCP().Load(stuck)
	wantSame(t, "the transcript", loaded.Text(protocol.UserChunk)+"|"+loaded.Text(protocol.AgentChunk), "stallqueued text|so far")
	wantSame(t, "turns marked interrupted", len(loaded.Updates(protocol.Noticed)), 2)
	wantSame(t, "model calls for the queued prompt", len(model.Requests("queued text")), 0)
}

func TestFullDiskDestroysNothing(t *testing.T) {
	model := script.Start(t)
	home := harness.NewHome(t).UseBuiltin(model)
	harness.Check(t, os.MkdirAll(home.StateDir, 0o700))
	// The small disk exists in the daemon's own mount namespace, which the test reaches through /proc.
	cmd := exec.Command("unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=4m,mode=700 small "$1" && exec "$2" serve`, "-", home.StateDir, harness.Binary())
	cmd.Env = home.Env
	d := home.StartIn(cmd, func(pid int) string { return fmt.Sprintf("/proc/%d/root%s", pid, home.StateDir) })
	filler := fmt.Sprintf("/proc/%d/root%s/filler", d.PID, home.StateDir)
	fill := func() {
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); err == nil {
			t.Error("the disk did not fill")
		}
	}
	model.On("fills", func(script.Request) script.Reply {
		fill()
		return script.Reply{Chunks: []string{strings.Repeat("x", 100_000), "y"}, Pace: 50 * time.Millisecond, Stall: true}
	})

	s := d.TCP().NewSession(harness.Workspace(t))
	s.Prompt("before")
	for _, prompt := range []string{"the disk fills in this turn", "refused"} {
		failed := s.Wait(s.Send(prompt)).Get("error")
		wantText(t, "the error of "+prompt, failed.Raw, `"storage"`, "is full", "journal.db")
	}
	wantSame(t, "model calls for a prompt that was not stored", len(model.Requests("refused")), 0)
	wantText(t, "a load on the full disk", d.TCP().Load(s).Text(protocol.AgentChunk), "PONG")

	harness.Check(t, os.Remove(filler))
	wantSame(t, "a turn once there is room", s.Prompt("after"), "PONG")
	loaded := d.TCP().Load(s)
	wantSame(t, "the prompts", loaded.Text(protocol.UserChunk), "beforethe disk fills in this turnafter")
	wantSame(t, "the stored answers, beside those that were shown", loaded.Text(protocol.AgentChunk), s.Text(protocol.AgentChunk))
}

func TestDamagedJournalIsLeftAlone(t *testing.T) {
	d, model := sessionDaemon(t)
	model.On("hurt", script.Steps(script.Say("the words that get damaged")))
	c := d.TCP()
	hurt, whole := c.NewSession(harness.Workspace(t)), c.NewSession(harness.Workspace(t))
	hurt.Prompt("hurt")
	whole.Prompt("whole")
	d.Stop()
	path := filepath.Join(d.StateDir, "journal.db")
	good := []byte(harness.Read(path))

	newer := bytes.Clone(good)
	newer[63] = 99 // user_version
	for want, data := range map[string][]byte{
		"is damaged": append(bytes.Repeat([]byte("junk"), 30), good[120:]...),
		"format 99":  newer,
		"journal.db": good[:len(good)/3],
	} {
		harness.Write(t, path, string(data))
		out := d.Run("serve")
		wantSame(t, "the exit code", out.Code, 1)
		wantText(t, "the error", out.Stderr, want, path)
		wantText(t, "what an editor is told", d.ACP().Try("initialize", harness.Object{"protocolVersion": 1}).Get("error.message").Str, want)
		wantSame(t, "the file", harness.Read(path), string(data))
	}

	harness.Write(t, path, strings.ReplaceAll(string(good), "words that", "w0rds that"))
	c = d.Serve().TCP()
	wantText(t, "loading the damaged session", c.Try("session/load", harness.Object{"sessionId": hurt.ID}).Get("error.message").Str, "is damaged", "backup")
	wantSame(t, "the other session", c.Load(whole).Text(protocol.AgentChunk), "PONG")
}
