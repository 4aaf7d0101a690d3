package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent/agenttest"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const hermesUnreachable = "Internal error: Failed to connect to Hermes Agent"

func hermesCancel(t *testing.T, s *harness.Session, turn harness.Pending) {
	t.Helper()
	began := time.Now()
	s.Cancel()
	stop, took := harness.Result(t, s.Wait(turn)).Get("stopReason").Str, time.Since(began)
	if t.Log("the cancel took", took); stop != "cancelled" || took > 200*time.Millisecond {
		t.Errorf("the turn ended with %s after %v", stop, took)
	}
}

func hermesFails(t *testing.T, response gjson.Result, kind protocol.Kind, cause string) {
	t.Helper()
	failure := response.Get("error")
	if failure.Get("code").Int() != -32603 || failure.Get("data.kind").Str != string(kind) || !strings.Contains(failure.Get("message").Str, cause) {
		t.Errorf("want an error of the kind %s that says %q, got %s", kind, cause, response.Raw)
	}
}

// hermesSleeper is a command that writes its process id to a file in root, and then hangs.
func hermesSleeper(root string) string { return "echo $$ > " + root + "/pid; exec sleep 600" }

func hermesAwaitSleeper(t *testing.T, root string) (pid int) {
	harness.Eventually(t, "the command runs", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(harness.Read(root, "pid")))
		return pid != 0
	})
	return pid
}

func (r *hermesRig) cancels(t *testing.T) {
	// point cancels a turn once reach has returned, and checks what reach wants to see ended.
	point := func(name string, reply func(root string) script.Reply, reach func(*testing.T, *harness.Session) (ended func() bool)) {
		t.Run(name, func(t *testing.T) {
			s := r.session(t)
			s.Prompt("the first words")
			r.model.On("cancel "+name, script.Steps(reply(s.Root)))
			turn := s.Send("cancel " + name)
			ended := reach(t, s)
			hermesCancel(t, s, turn)
			began := time.Now()
			r.model.On("resume "+name, script.Steps(script.Say("Resumed.")))
			if answer := s.Prompt("resume " + name); answer != "Resumed." || time.Since(began) > 2500*time.Millisecond {
				t.Errorf("the next prompt gave %q after %v", answer, time.Since(began))
			}
			harness.Eventually(t, "the work has stopped", ended)
			sent := hermesSent(t, r.model, "resume "+name)
			hermesHolds(t, "the next request", sent.Body, `"content":"the first words"`)
			if calls, results := sent.Get("messages.#.tool_calls|@flatten|#").Int(), sent.Get(`messages.#(role=="tool")#|#`).Int(); calls != results {
				t.Errorf("the next request has %d calls and %d results", calls, results)
			}
		})
	}
	stall := func(chunks ...string) func(string) script.Reply {
		return func(string) script.Reply { return script.Reply{Chunks: chunks, Stall: true} }
	}
	hungUp := func(cue string) func() bool {
		return func() bool {
			return !slices.ContainsFunc(r.model.Requests(cue), func(req script.Request) bool {
				select {
				case <-req.Done:
					return false
				default:
					return req.Step() == 0 && strings.HasSuffix(req.Prompt(), cue)
				}
			})
		}
	}
	asked := func(cue string) func(*testing.T, *harness.Session) func() bool {
		return func(t *testing.T, _ *harness.Session) func() bool {
			harness.Eventually(t, "the model is asked", func() bool { return len(r.model.Requests(cue)) > 0 })
			return hungUp(cue)
		}
	}
	sleep := func(root string) script.Reply { return script.Use("execute", "command", hermesSleeper(root)) }

	point("behind the prompt", stall(), func(*testing.T, *harness.Session) func() bool { return hungUp("cancel behind the prompt") })
	point("before the first token", stall(), asked("cancel before the first token"))
	point("in mid-answer", stall("So far"), func(_ *testing.T, s *harness.Session) func() bool {
		s.AwaitText("So far")
		return hungUp("cancel in mid-answer")
	})
	point("in a dialog", sleep, func(_ *testing.T, s *harness.Session) func() bool {
		s.Await(protocol.MethodPermission, 1)
		return func() bool { return harness.Read(s.Root, "pid") == "" }
	})
	point("in a command", sleep, func(t *testing.T, s *harness.Session) func() bool {
		request := s.Await(protocol.MethodPermission, 1)
		s.Reply(request, harness.Choose(request.Get("params"), protocol.AllowOnce))
		pid := hermesAwaitSleeper(t, s.Root)
		return func() bool { return !agenttest.Alive(pid) }
	})
	r.model.On("endless-errand", script.Steps(script.Reply{Stall: true}))
	point("in a sub-agent", func(string) script.Reply { return script.Use("delegate_task", "goal", "endless-errand") }, asked("endless-errand"))
}

func (r *hermesRig) reportsFailures(t *testing.T) {
	for name, c := range map[string]struct {
		reply        script.Reply
		cause, shown string
	}{
		"a wrong key":     {script.Reply{Status: http.StatusUnauthorized, Error: "Invalid API key"}, "Invalid API key", ""},
		"no credit":       {script.Reply{Status: http.StatusPaymentRequired, Error: "Insufficient credits"}, "Insufficient credits", ""},
		"a rate limit":    {script.Reply{Status: http.StatusTooManyRequests, Error: "Slow down"}, "Slow down", ""},
		"a server error":  {script.Reply{Status: http.StatusInternalServerError, Error: "Out of cheese"}, "Out of cheese", ""},
		"a cut stream":    {script.Reply{Chunks: []string{"Half an"}, Cut: true}, "cut off", "Half an"},
		"an empty answer": {script.Say(), "empty answer", ""},
		"no connection":   {script.Say("unheard"), "Connection error", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r.model.On("fail with "+name, func(script.Request) script.Reply { return c.reply })
			r.refusing.Store(name == "no connection")
			s := r.session(t)
			hermesFails(t, s.Wait(s.Send("fail with "+name)), protocol.KindModel, c.cause)
			if shown := s.Text(protocol.AgentChunk); shown != c.shown {
				t.Errorf("the user was shown %q", shown)
			}
			if name != "an empty answer" { // which is a fair completion
				completion := hermesFor(t, r.daemon).Curl("code/completion", harness.Object{"file_path": "a.py", "prefix": "# fail with " + name + "\nx = "})
				hermesFails(t, completion, protocol.KindModel, c.cause)
			}
			r.refusing.Store(false)
			r.model.On("mended "+name, script.Steps(script.Say("Mended.")))
			if answer := s.Prompt("mended " + name); answer != "Mended." {
				t.Errorf("afterwards the answer is %q", answer)
			}
		})
	}
	if requests := r.second.Requests(""); len(requests) > 0 {
		t.Errorf("the second provider got %s", requests[0].Body)
	}
}

// inCommand leaves a session in mid-turn, in a command, after one whole turn.
func (r *hermesRig) inCommand(t *testing.T, name string) (s *harness.Session, turn harness.Pending, pid int) {
	s = r.session(t)
	s.AnswerAll(protocol.AllowOnce)
	s.Prompt("before-" + name)
	r.model.On("during-"+name, script.Steps(script.Use("execute", "command", hermesSleeper(s.Root))))
	turn = s.Send("during-" + name)
	return s, turn, hermesAwaitSleeper(t, s.Root)
}

func (r *hermesRig) expectHistory(t *testing.T, s *harness.Session, name string) {
	t.Helper()
	s.Prompt("after-" + name)
	sent := hermesSent(t, r.model, "after-"+name)
	if prompts := sent.Get(`messages.#(role=="user")#.content`).Raw; prompts != fmt.Sprintf(`["before-%s","during-%[1]s","after-%[1]s"]`, name) {
		t.Errorf("the model got the prompts %s", prompts)
	}
	hermesHolds(t, "the cut call's result", sent.Get(`messages.#(role=="tool").content`).Str, "may have run in part")
}

func (r *hermesRig) survivesGatewayKill(t *testing.T) {
	s, turn, command := r.inCommand(t, "gateway-kill")
	killed := r.gateways()[0]
	harness.Check(t, syscall.Kill(killed, syscall.SIGKILL))
	hermesFails(t, s.Wait(turn), protocol.KindUnavailable, hermesUnreachable)
	d := hermesFor(t, r.daemon)
	if status, body := d.Get("/health"); status != http.StatusServiceUnavailable {
		t.Errorf("/health gives %d %s", status, body)
	}

	early := r.session(t)
	hermesCancel(t, early, early.Send("while Hermes starts"))

	d.AwaitHealthy()
	if gateways := r.gateways(); len(gateways) != 1 || gateways[0] == killed || agenttest.Alive(command) {
		t.Errorf("the gateways are %v, and the command lives: %v", gateways, agenttest.Alive(command))
	}
	r.expectHistory(t, s, "gateway-kill")
}

func (r *hermesRig) followsChanges(t *testing.T) {
	s, config := r.session(t), filepath.Join(r.userHome, "config.yaml")
	s.Prompt("old-settings")
	good := harness.Read(config)
	harness.Write(t, config, good+"model: [unclosed\n")
	hermesFails(t, s.Wait(s.Send("broken-settings")), protocol.KindUnavailable, config)
	if status, body := hermesFor(t, r.daemon).Get("/health"); status != http.StatusServiceUnavailable || !strings.Contains(body, `"down"`) {
		t.Errorf("/health gives %d %s", status, body)
	}

	harness.Write(t, config, strings.Replace(good, "default: mock", "default: newer", 1))
	harness.Write(t, filepath.Join(r.userHome, ".env"), "MODEL_SECRET=rotated\n")
	s.Prompt("new-settings")
	sent := hermesSent(t, r.model, "new-settings")
	if model, key := sent.Get("model").Str, sent.Header.Get("Authorization"); model != "newer" || key != "Bearer rotated" {
		t.Errorf("the request went to %s with %s", model, key)
	}
	hermesHolds(t, "the request", sent.Body, `"content":"old-settings"`)
}

func (r *hermesRig) survivesDaemonKill(t *testing.T) {
	s, _, _ := r.inCommand(t, "daemon-kill")
	r.daemon.Kill()
	harness.Eventually(t, "nothing of the daemon is left", func() bool { return len(r.daemon.Processes()) == 0 })
	r.expectHistory(t, hermesFor(t, r.daemon).Serve().TCP().Initialize(nil).Load(s), "daemon-kill")
}
