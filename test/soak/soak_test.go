//go:build soak

// Package soak keeps the binary under mixed load and faults, and checks that it returns to its level.
package soak

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// scope runs a round's clean-ups at its end, so that ten minutes of clients do not pile up in the test.
type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

type load struct {
	*testing.T
	d     *harness.Daemon
	roots []string
}

func TestSoak(t *testing.T) {
	duration, err := time.ParseDuration(os.Getenv("SOAK"))
	harness.Check(t, err)
	model := script.Start(t)
	model.Forgetful = true
	model.On("talk", script.Steps(script.Reply{Chunks: strings.SplitAfter(answer, " "), Pace: time.Millisecond}))
	model.On("tools", script.Steps(script.Use("execute", "command", "sleep 600", "background", true), script.Use("grep", "pattern", "x"), script.Say(answer)))
	model.On("hang", script.Steps(script.Use("execute", "command", "echo started; sleep 600")))
	home := harness.NewHome(t).UseBuiltin(model).Config("  - {name: fake, command: %q, args: [-store, %q]}", harness.Build(t, "./test/fakeagent"), t.TempDir())
	l := load{t, home.Serve(), []string{harness.Workspace(t, "a.go", "package x"), harness.Workspace(t, "b.py", "x = 1")}}
	scenarios := []func(*harness.Daemon){l.droppedLink, l.stalledReader, l.killedAgent, l.cancelledCommand, l.slowSender, l.actions}

	run := func(d time.Duration) (rounds int64) {
		var (
			workers sync.WaitGroup
			count   atomic.Int64
		)
		for _, scenario := range scenarios {
			workers.Go(func() {
				for end := time.Now().Add(d); time.Now().Before(end) && !t.Failed(); count.Add(1) {
					l.round(scenario)
					time.Sleep(time.Duration(rand.IntN(400)) * time.Millisecond)
				}
			})
		}
		workers.Wait()
		return count.Load()
	}
	run(duration / 20)
	before := l.level()
	rounds := run(duration)
	after := l.level()
	t.Logf("%d rounds; before %v, after %v", rounds, before, after)
	for name, slack := range map[string]float64{"go_goroutines": 10, "process_open_fds": 10, "children": 2, "go_memstats_next_gc_bytes": 16 << 20, "acpd_sessions": 0} {
		if after[name] > before[name]+slack {
			t.Errorf("%s rose from %.0f to %.0f", name, before[name], after[name])
		}
	}
	if code := l.d.Stop(); code != 0 || strings.Contains(l.d.Log(), "DATA RACE") || strings.Contains(l.d.Log(), "panic") {
		t.Errorf("exit code %d:\n%s", code, l.d.Log())
	}
}

const answer = "one two three four five six seven eight nine ten"

func (l load) round(scenario func(*harness.Daemon)) {
	s, home := &scope{TB: l.T}, *l.d.Home
	home.T = s
	defer func() {
		for _, f := range s.cleanups {
			f()
		}
	}()
	scenario(&harness.Daemon{Home: &home, URL: l.d.URL, Addr: l.d.Addr})
}

// level reads what the daemon holds once it has come to rest.
func (l load) level() map[string]float64 {
	time.Sleep(8 * time.Second)
	_, body := l.d.Get("/metrics")
	level := map[string]float64{"children": float64(len(l.d.Processes()) - 1)}
	for _, m := range regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds|go_memstats_next_gc_bytes|acpd_sessions) (\S+)`).FindAllStringSubmatch(body, -1) {
		level[m[1]], _ = strconv.ParseFloat(m[2], 64)
	}
	if len(level) != 5 {
		l.Fatalf("/metrics lacks a figure: %v", level)
	}
	return level
}

// open starts a session that is deleted with the round.
func (l load) open(d *harness.Daemon, c *harness.Client, agent string) *harness.Session {
	s := c.Initialize(nil).AnswerAll(protocol.AllowOnce).NewSessionWith(harness.Object{
		"cwd": l.roots[rand.IntN(len(l.roots))], "_meta": harness.Object{protocol.Namespace: harness.Object{"agent": agent}},
	})
	d.T.Cleanup(func() { harness.Result(l, d.Curl("session/delete", harness.Object{"sessionId": s.ID})) })
	return s
}

func (l load) want(what, got, want string) {
	if got != want {
		l.Errorf("%s: got %.200q (%d bytes), want %.200q", what, got, len(got), want)
	}
}

func (l load) droppedLink(d *harness.Daemon) {
	s := l.open(d, d.ACP(), "own")
	s.Send("talk")
	s.AwaitText("two")
	s.Close()
	other := d.WebSocket().Initialize(nil).AnswerAll(protocol.AllowOnce).Load(s)
	other.Wait(other.Send("tools"))
	l.want("after a dropped link", other.Text(protocol.AgentChunk), answer+answer)
}

func (l load) stalledReader(d *harness.Daemon) {
	s := l.open(d, d.WebSocket(), "fake")
	slow := d.TCP().Load(s)
	resume := slow.Stall()
	text := s.Prompt("flood 3000")
	resume()
	l.want("chunks in a flood", fmt.Sprint(len(text)/32), "3000")
	slow.AwaitText(text[len(text)-32:])
	l.want("a reader that stalled", slow.Text(protocol.AgentChunk), text)
}

func (l load) killedAgent(d *harness.Daemon) {
	s := d.TCP().NewSessionWith(harness.Object{"cwd": l.d.Dir, "_meta": harness.Object{protocol.Namespace: harness.Object{"agent": "fake"}}})
	defer s.Call("session/delete", harness.Object{"sessionId": s.ID})
	if reply := s.Wait(s.Send("say before\nspawn\ndie")); !reply.Get("error").Exists() {
		l.Errorf("the death of an agent gave %s", reply.Raw)
	}
	harness.Eventually(l, "the agent is back", func() bool { return s.Wait(s.Send("say after")).Get("result").Exists() })
	if text := d.TCP().Load(s).Text(protocol.AgentChunk); !strings.HasSuffix(text, "after") {
		l.Errorf("after the death of an agent the transcript is %q", text)
	}
}

func (l load) cancelledCommand(d *harness.Daemon) {
	s := l.open(d, d.TCP(), "own")
	turn := s.Send("hang")
	time.Sleep(time.Duration(rand.IntN(100)) * time.Millisecond)
	s.Cancel()
	l.want("a cancelled turn", s.Wait(turn).Get("result.stopReason").Str, "cancelled")
	l.want("the turn after it", s.Prompt("talk"), answer)
}

func (l load) slowSender(d *harness.Daemon) {
	conn, err := net.Dial("tcp", d.Addr)
	harness.Check(l, err)
	defer conn.Close()
	message := `{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\n"
	sent := message[:1+rand.IntN(len(message))]
	if rand.IntN(2) == 0 {
		sent = message
	}
	for i := range len(sent) {
		_, _ = conn.Write([]byte{sent[i]})
		time.Sleep(10 * time.Millisecond)
	}
	if sent == message {
		reply := make([]byte, 100)
		n, _ := conn.Read(reply)
		l.want("the reply to a slow ping", fmt.Sprint(strings.Contains(string(reply[:n]), `"result":{}`)), "true")
	}
}

func (l load) actions(d *harness.Daemon) {
	c := d.WebSocket()
	c.Call(protocol.MethodCompletion, harness.Object{"file_path": "n.py", "prefix": fmt.Sprint("x = ", rand.IntN(200))})
	c.Call(protocol.MethodAnalysis, harness.Object{"workspace_root": l.roots[0], "no_model": true})
	l.want("a query", c.Call(protocol.MethodChat, harness.Object{"query": "talk", "throwaway": true}).Get("answer").Str, answer)
}
