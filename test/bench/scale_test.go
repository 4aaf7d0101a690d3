//go:build bench

package bench

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const (
	growth = 10
	// slack is how much faster than the input a figure may seem to grow: caches and noise favour the small one.
	slack = 2
	// noiseMillis is the least time that a ratio is taken of.
	noiseMillis = 10
)

// load is a large input of size n for a daemon, with the built-in agent and test/fakeagent as "fake".
type load struct {
	*harness.Daemon
	t     *testing.T
	model *script.Model
	root  string
	n     int
	took  timings
}

// TestScale gives a fresh daemon each large input, and a tenth of it. Time and memory must grow no faster.
func TestScale(t *testing.T) {
	agent := harness.Build(t, "./test/fakeagent")
	for _, c := range []struct {
		name   string
		n      int
		run    func(*load)
		stored bool
	}{
		{"prompt bytes", 20_000_000, (*load).bigPrompt, true},
		{"updates", 1_000_000, (*load).longSession, true},
		{"turns", 1000, (*load).manyTurns, false},
		{"stored sessions", 10_000, (*load).manySessions, true},
		{"connections", 1000, (*load).manyConnections, false},
		{"files", 50_000, (*load).bigTree, false},
	} {
		for _, store := range []string{"SQLite", "PostgreSQL"} {
			if store == "PostgreSQL" && !c.stored {
				continue
			}
			t.Run(c.name+"/"+store, func(t *testing.T) {
				var took [2]timings
				for i, n := range []int{c.n / growth, c.n} {
					l := &load{t: t, model: script.Start(t), root: harness.Workspace(t), n: n, took: timings{}}
					l.Daemon = useStore(t, harness.NewHome(t).UseBuiltin(l.model).Config("  - {name: fake, command: %q}", agent), store).Serve()
					c.run(l)
					l.took["peak memory, MiB"], took[i] = samples{processes{l.PID}.peakMiB()}, l.took
					l.Stop()
				}
				compareGrowth(t, c.n, took[0], took[1])
			})
		}
	}
}

func useStore(t *testing.T, home *harness.Home, store string) *harness.Home {
	if store == "PostgreSQL" {
		usePostgres(home, harness.StartPostgres(t))
	}
	return home
}

func compareGrowth(t *testing.T, n int, small, large timings) {
	for _, what := range slices.Sorted(maps.Keys(large)) {
		from, to := small[what].median(), large[what].median()
		t.Logf("%-32s %8s at %d, %8s at %d", what, number(from), n/growth, number(to), n)
		if to > max(from, noiseMillis)*growth*slack {
			t.Errorf("MISSED: %s grows faster than the input", what)
		}
	}
}

func (l *load) fakeSession() *window {
	w := dialWebSocket(l.t, l.Addr).initialize()
	w.session = w.call("session/new", harness.Object{"cwd": l.root, "_meta": harness.Object{protocol.Namespace: harness.Object{"agent": "fake"}}}).Get("sessionId").Str
	w.flood("flood", 0, "") // the agent has started
	return w
}

func (l *load) bigPrompt() {
	const line = "A line of a \"log\" that someone pasted, été 2026.\n"
	w, text := l.fakeSession(), strings.Repeat(line, l.n/len(line))+"say done"
	l.took.time("the turn, ms", func() { w.prompt(text, "done") })
	other := dialWebSocket(l.t, l.Addr).initialize()
	l.took.time("session/load, ms", func() { other.load(w.session, l.root, 0) })
}

func (l *load) longSession() {
	w, h := l.fakeSession(), heard{}
	l.took.time("streaming, ms", func() { h = w.flood("alternate", l.n, "") })
	h.whole(l.t, l.n)
	other := dialWebSocket(l.t, l.Addr).initialize()
	l.took.time("session/load, ms", func() { h = other.load(w.session, l.root, l.n) })
	h.whole(l.t, l.n)
	l.took.time("the next turn, ms", func() { other.prompt("hello", "PONG") })
	l.took.time("sessions export, ms", func() {
		if out := l.Run("sessions", "export", w.session); out.Code != 0 {
			l.t.Fatal(out.Stderr)
		}
	})
	l.took.time("session/delete, ms", func() { other.call("session/delete", harness.Object{"sessionId": w.session}) })
}

func (l *load) manyTurns() {
	w := dialWebSocket(l.t, l.Addr).open(l.root)
	turns := timed(l.n, func(int) { w.prompt("hello", "PONG") })
	l.took["one of the last turns, ms"] = turns[l.n-20:]
}

func (l *load) manySessions() {
	const makers = 8
	l.took.time("chat/query for each, ms", func() {
		together(l.t, makers, func(int) {
			w := dialTCP(l.t, l.Addr)
			for range l.n / makers {
				w.call(protocol.MethodChat, harness.Object{"workspace_root": l.root, "query": "/status"})
			}
		})
	})
	l.took["peak memory while storing, MiB"] = samples{processes{l.PID}.peakMiB()}
	l.Stop()
	l.took.time("restart, ms", func() { l.Daemon = l.Serve() })
	w, listed := dialTCP(l.t, l.Addr), 0
	l.took.time("session/list, all pages, ms", func() {
		for cursor := ""; listed == 0 || cursor != ""; {
			var page gjson.Result
			l.took.time("session/list, a page, ms", func() { page = w.call("session/list", protocol.ListRequest{Cwd: l.root, Cursor: cursor}) })
			listed, cursor = listed+max(1, int(page.Get("sessions.#").Int())), page.Get("nextCursor").Str
		}
	})
	if listed != l.n {
		l.t.Errorf("%d of %d sessions are listed", listed, l.n)
	}
	l.took.time("status, ms", func() { w.call(protocol.MethodStatus, harness.Object{}) })
}

// manyConnections uses the socket that the `acp` command does. TestCrowd has as many on the port.
func (l *load) manyConnections() {
	windows := make([]*window, l.n)
	l.took.time("all open a session, ms", func() {
		together(l.t, l.n, func(i int) { windows[i] = dialRaw(l.t, "unix", filepath.Join(l.StateDir, "daemon.sock")).open(l.root) })
	})
	l.took.time("all take a turn, ms", func() { together(l.t, l.n, func(i int) { windows[i].prompt("hello", "PONG") }) })
}

// bigTree searches and analyses the smaller files of Go's library, copied as often as it takes.
func (l *load) bigTree() {
	sources, err := filepath.Glob(filepath.Join(goLibrary(l.t), "[d-t]*/*.go"))
	harness.Check(l.t, err)
	var texts []string
	for _, path := range sources {
		if text := harness.Read(path); len(text) < 4<<10 {
			texts = append(texts, text)
		}
	}
	for i := range l.n {
		harness.Write(l.t, fmt.Sprintf("%s/d%d/d%d/f%d.go", l.root, i/1000, i/25%40, i), texts[i%len(texts)]+"\n// "+strconv.Itoa(i)+"\n")
	}
	harness.Write(l.t, l.root+"/d0/found.go", "package found\n\nfunc RareNeedle42() {}\n")
	for i, pattern := range []string{"RareNeedle42", `(?i)rare_?needle\d+`} {
		l.search(fmt.Sprint("search-", i), pattern)
	}
	l.took.time("analyze, ms", func() {
		if out := l.Run("analyze", "--no-model", "--json", l.root); !strings.Contains(out.Stdout, "RareNeedle42") {
			l.t.Fatalf("analyze: %s", out.Stderr)
		}
	})
}

// search times a whole turn in which the agent calls grep, beside ripgrep.
func (l *load) search(cue, pattern string) {
	const target = 3
	l.model.On(cue, script.Steps(script.Use("grep", "pattern", pattern), script.Say("done")))
	w, own, peer := dialWebSocket(l.t, l.Addr).open(l.root), "grep "+pattern+", ms", "ripgrep "+pattern+", ms"
	for range 3 {
		l.took.time(own, func() { w.prompt(cue, "done") })
		l.took.time(peer, func() {
			harness.Check(l.t, exec.Command(harness.Installed(l.t, ".cache/bridges/rg"), "-n", pattern, l.root).Run())
		})
	}
	if found := l.model.Requests(cue)[1].Results(); !strings.Contains(found[0], "found.go") {
		l.t.Errorf("grep gave %q", found)
	}
	if l.took[own].median() > target*l.took[peer].median() {
		l.t.Errorf("MISSED: grep is to take at most %d times as long as ripgrep", target)
	}
}
