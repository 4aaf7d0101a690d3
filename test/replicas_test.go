package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// replicaSet is daemons, each with a home of its own, on one PostgreSQL.
type replicaSet struct {
	t        *testing.T
	model    *script.Model
	postgres *harness.Postgres
}

func newReplicaSet(t *testing.T) replicaSet {
	r := replicaSet{t, script.Start(t), harness.StartPostgres(t)}
	r.model.On("stall", script.Steps(script.Reply{Chunks: []string{"so far"}, Stall: true}))
	return r
}

func (r replicaSet) start() *harness.Daemon { return r.serve(harness.NewHome(r.t).UseBuiltin(r.model)) }

func (r replicaSet) serve(home *harness.Home) *harness.Daemon {
	home.Env = append(home.Env, "ACP_SERVER_DATABASE_URL="+r.postgres.URL)
	return home.Serve()
}

func TestReplicasShareASession(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b, c := r.start(), r.start(), r.start()
	chunks := numbered(100)
	r.model.On("work", script.Steps(
		script.Use("write_file", "path", "a.txt", "content", "new"),
		script.Reply{Chunks: chunks, Pace: time.Millisecond, Stall: true}))
	root := harness.Workspace(t)
	runner := a.WebSocket().Initialize(nil).NewSession(root)
	watcher := b.TCP().Initialize(nil).Load(runner)

	turn := runner.Send("work")
	shown := watcher.Await(protocol.MethodPermission, 1)
	wantSame(t, "the state on a replica with no window", sessionState(c.TCP(), runner.ID), "waiting")
	approver := c.WebSocket().Initialize(nil).Load(runner)
	asked := approver.Await(protocol.MethodPermission, 1)
	approver.Reply(asked, harness.Choose(asked.Get("params"), protocol.AllowOnce))
	wantSame(t, "the withdrawn dialog", watcher.Await("$/cancel_request", 1).Get("params.requestId").Raw, shown.Get("id").Raw)
	watcher.AwaitText("99 ")
	wantSame(t, "what the watcher saw", watcher.Text(protocol.UserChunk)+watcher.Text(protocol.AgentChunk), "work"+strings.Join(chunks, ""))
	wantSame(t, "the file", harness.Read(root, "a.txt"), "new")

	approver.Set("mode", "plan")
	harness.Eventually(t, "the mode reaches the replica that runs the turn", func() bool { return len(runner.Updates(protocol.ModeChanged)) > 0 })
	queued := watcher.Send("next")
	harness.Result(t, c.Curl("session/cancel", harness.Object{"sessionId": runner.ID}))
	wantSame(t, "the turn", stopReason(runner, turn), "cancelled")
	wantSame(t, "the prompt that waited on another replica", stopReason(watcher, queued), "end_turn")
	wantText(t, "its history", r.model.Requests("next")[0].Body, "work", "write_file")
	runner.AwaitText("PONG")
	wantSame(t, "a turn on the first replica again", runner.Prompt("third"), "PONG")
	wantText(t, "its history", r.model.Requests("third")[0].Body, "next")

	for range 20 { // a cancel while the lease is being taken must not leave it taken
		turn := runner.Send("stall")
		runner.Cancel()
		wantSame(t, "a cancel right behind its prompt", stopReason(runner, turn), "cancelled")
		wantSame(t, "a turn elsewhere after it", stopReason(watcher, watcher.Send("again")), "end_turn")
	}

	approver.Call("session/delete", harness.Object{"sessionId": runner.ID})
	harness.Eventually(t, "the session is gone everywhere", func() bool {
		return runner.Try("session/resume", harness.Object{"sessionId": runner.ID}).Get("error.code").Int() == -32002
	})
}

// replicaTakeOver checks that a session whose turn was cut takes its next prompt.
func replicaTakeOver(t *testing.T, r replicaSet, s *harness.Session, cut string) {
	t.Helper()
	began := time.Now()
	wantSame(t, "the next turn", s.Prompt("after"), "PONG")
	if took := time.Since(began); took > 15*time.Second {
		t.Errorf("the session took its next prompt after %s", took)
	}
	wantText(t, "its history", r.model.Requests("after")[0].Body, "before", cut)
	wantSame(t, "runs of the cut turn", len(r.model.Requests(cut)), 1)
}

func TestReplicaIsKilled(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b := r.start(), r.start()
	s := a.TCP().NewSession(harness.Workspace(t))
	s.Prompt("before")
	again := harness.Object{"sessionId": s.ID, "prompt": []protocol.Block{protocol.Text("stall")}, "_meta": harness.Object{"hermes-acpd": harness.Object{"promptId": "p1"}}}
	s.Begin("session/prompt", again)
	other := b.TCP().Load(s)
	other.AwaitText("so far")
	repeated := other.Begin("session/prompt", again)
	a.Kill()

	replicaTakeOver(t, r, other, "stall")
	wantSame(t, "the prompt that was sent again", other.Wait(repeated).Get("error.data.kind").Str, "interrupted")
	wantSame(t, "the transcript", other.Text(protocol.AgentChunk), "PONGso farPONG")
	wantText(t, "the mark", other.Updates(protocol.Noticed)[0].Raw, "interrupted")
}

func TestReplicaWakesTooLate(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b := r.start(), r.start()
	frozen := make(chan struct{})
	r.model.On("freeze", func(script.Request) script.Reply {
		_ = syscall.Kill(a.PID, syscall.SIGSTOP)
		harness.Eventually(t, "the replica is frozen", func() bool { // a signal takes a moment
			return strings.Contains(harness.Read(fmt.Sprint("/proc/", a.PID, "/status")), "(stopped)")
		})
		close(frozen)
		reply := script.Use("write_file", "path", "late.txt", "content", "late")
		reply.Chunks = []string{"late words"}
		return reply
	})
	root := harness.Workspace(t)
	s := a.TCP().NewSession(root)
	s.Set("mode", "accept-edits")
	s.Prompt("before")
	turn := s.Send("freeze")
	<-frozen
	defer func() { _ = syscall.Kill(a.PID, syscall.SIGCONT) }()
	replicaTakeOver(t, r, b.TCP().Load(s), "freeze")

	harness.Check(t, syscall.Kill(a.PID, syscall.SIGCONT))
	wantSame(t, "the woken turn", s.Wait(turn).Get("error.data.kind").Str, "interrupted")
	a.AwaitHealthy()
	s.AwaitText("PONGPONG")
	wantSame(t, "a new turn on the woken replica", s.Prompt("last"), "PONG")
	wantSame(t, "the transcript", b.TCP().Load(s).Text(protocol.AgentChunk), "PONGPONGPONG")
	wantSame(t, "the late edit", harness.Read(root, "late.txt"), "")
}

func TestReplicasOutliveTheDatabase(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b := r.start(), r.start()
	r.model.On("stream", script.Steps(script.Reply{Chunks: numbered(10_000), Pace: 5 * time.Millisecond}))
	s := a.TCP().NewSession(harness.Workspace(t))
	s.Prompt("before")
	other := b.TCP().Load(s)
	busy := a.TCP().NewSession(s.Root)
	busy.Send("stall")
	busy.AwaitText("so far")
	behind := b.TCP().Load(busy)
	prompt := harness.Object{"sessionId": busy.ID, "prompt": []protocol.Block{protocol.Text("queued")}, "_meta": harness.Object{"hermes-acpd": harness.Object{"promptId": "p1"}}}
	queued := behind.Begin("session/prompt", prompt)
	turn := s.Send("stream")
	other.AwaitText("20 ")
	committed := other.Text(protocol.AgentChunk)

	r.postgres.Crash()
	wantText(t, "the cut turn", s.Wait(turn).Get("error").Raw, `"storage"`, "check that the database runs")
	wantSame(t, "a prompt with no database", other.Wait(other.Send("refused")).Get("error.data.kind").Str, "storage")
	wantSame(t, "a prompt that waited", behind.Wait(queued).Get("error.data.kind").Str, "storage")
	r.postgres.Start()
	harness.Eventually(t, "the replica has the database again", func() bool { return other.Try("session/list", nil).Get("result").Exists() })
	replicaTakeOver(t, r, other, "stream")
	loaded := a.TCP().Load(s)
	wantText(t, "the transcript", loaded.Text(protocol.AgentChunk), committed)
	wantSame(t, "the prompts", loaded.Text(protocol.UserChunk), "beforestreamafter")
	wantSame(t, "a turn on the first replica", s.Wait(s.Send("last")).Get("result.stopReason").Str, "end_turn")
	wantText(t, "the prompt that waited, sent again", busy.Try("session/prompt", prompt).Raw, `"error"`)
	wantSame(t, "its runs", len(r.model.Requests("queued")), 0)
}

func TestReplicasRollOver(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b := r.start(), r.start()
	chunks := numbered(100)
	r.model.On("slow", script.Steps(script.Reply{Chunks: chunks, Pace: 10 * time.Millisecond}))
	balancer := harness.StartBalancer(t, a, b)
	editor := harness.NewHome(t)
	editor.Env = append(editor.Env, "ACP_SERVER_URL="+balancer)
	s := editor.ACP().Initialize(nil).NewSession(harness.Workspace(t))

	turn := s.Send("slow")
	s.AwaitText("5 ")
	harness.Check(t, syscall.Kill(a.PID, syscall.SIGTERM))
	harness.Eventually(t, "readiness fails", func() bool {
		status, _ := a.Get("/health")
		return status == 503
	})
	live, _ := a.Get("/health/live")
	wantSame(t, "liveness in the drain", live, 200)
	next := s.Send("during the drain")
	wantSame(t, "the running turn", stopReason(s, turn), "end_turn")
	wantSame(t, "the exit code", a.Wait(), 0)
	wantSame(t, "the prompt that the draining replica turned away", stopReason(s, next), "end_turn")
	wantSame(t, "what the editor saw", s.Text(protocol.AgentChunk), strings.Join(chunks, "")+"PONG")
	wantText(t, "the history on the other replica", r.model.Requests("during the drain")[0].Body, "slow")
}

func TestReplicasHandHermesASession(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	a, b := r.serve(harness.NewHome(t).UseHermes(r.model)), r.serve(harness.NewHome(t).UseHermes(r.model))
	a.AwaitHealthy()
	b.AwaitHealthy()
	onA := a.TCP().NewSession(harness.Workspace(t))
	onA.Prompt("turn one")
	onB := b.TCP().Load(onA)

	said := []string{"turn one"}
	for i, s := range []*harness.Session{onB, onB, onA, onB} {
		next := fmt.Sprint("turn ", i+2)
		s.Prompt(next)
		for _, earlier := range said {
			wantSame(t, earlier+" in the history of "+next, strings.Count(r.model.Requests(next)[0].Body, earlier), 1)
		}
		said = append(said, next)
	}
}
