//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hermes-acpd/test/harness"
)

const (
	relayRuns     = 3
	floodChunks   = 32000
	pacedChunks   = 500
	pacedGap      = "2ms"
	loadedUpdates = 10000
	// hydraLoadMillis was measured once, from the source of hydra-acp 0.1.161, which no registry has.
	hydraLoadMillis = 162
)

// TestPeers measures the daemon, with its defaults, beside each peer. With BENCH_CHART set to a
// path in the checkout, it draws the result there.
func TestPeers(t *testing.T) {
	var board scoreboard
	t.Run("Relay", board.relay)
	t.Run("Hermes", board.hermes)
	t.Run("Agents", board.agents)
	if path := os.Getenv("BENCH_CHART"); path != "" {
		harness.Write(t, harness.Repo(path), board.chart())
	}
}

// bridge is a server that puts an ACP agent on the network.
type bridge struct {
	name  string
	dial  dialer
	setUp func(home *harness.Home) (argv func(port string) []string)
}

func useAgent(home *harness.Home, agent string) *harness.Home {
	return home.Config("agents: [{name: fake, command: %q}]", agent)
}

func serveOn(port string) []string { return []string{harness.Binary(), "serve", "--port", port} }

func bridges(t *testing.T, agent string) []bridge {
	node, err := exec.LookPath("node")
	harness.Check(t, err)
	sdk := func(*harness.Home) func(string) []string {
		return func(port string) []string {
			return []string{node, harness.Repo("test/node/sdk-server.js"), port, agent}
		}
	}
	return []bridge{
		{ours, dialWebSocket, func(home *harness.Home) func(string) []string {
			useAgent(home, agent)
			return serveOn
		}},
		{"sandbox-agent", dialSandboxAgent, func(home *harness.Home) func(string) []string {
			known := filepath.Join(home.Dir, ".local/share/sandbox-agent/bin/agent_processes/pi-acp") // it runs only agents that it knows
			harness.Check(t, os.MkdirAll(filepath.Dir(known), 0o755))
			harness.Check(t, os.Symlink(agent, known))
			home.Env = append(home.Env, "SANDBOX_AGENT_REQUIRE_PREINSTALL=1")
			return func(port string) []string {
				return []string{harness.Installed(t, ".cache/bridges/sandbox-agent"), "server", "--no-token", "--no-telemetry", "-H", "127.0.0.1", "-p", port}
			}
		}},
		{"stdio-to-ws", dialWebSocket, func(*harness.Home) func(string) []string {
			return func(port string) []string {
				return []string{node, harness.Installed(t, ".cache/bridges/node_modules/.bin/stdio-to-ws"), "-q", "-p", port, agent}
			}
		}},
		{"SDK WebSocket", dialWebSocket, sdk},
		{"SDK HTTP", dialStreamable, sdk},
	}
}

// flood is a shape of load, and what is measured under it.
type flood struct {
	step      string
	sessions  int
	rate, cpu *measure
}

func newFlood(step string, sessions int, shape string) flood {
	return flood{
		step, sessions,
		&measure{name: "Chunks relayed, " + shape, unit: "thousands a second", more: true, target: 5},
		&measure{name: "CPU for a chunk, " + shape, unit: "µs", target: 5},
	}
}

type relayBench struct {
	agent, bare, root                           string
	floods                                      []flood
	start, answer, memory, latency, floor, load *measure
}

func (b *scoreboard) relay(t *testing.T) {
	r := relayBench{
		agent: harness.Build(t, "./test/fakeagent"), bare: harness.Build(t, "./test/barerelay"), root: harness.Workspace(t),
		floods: []flood{
			newFlood("flood", 1, "1 session"), newFlood("flood", 16, "16 sessions"),
			newFlood("alternate", 1, "1 alternating"), newFlood("alternate", 16, "16 alternating"),
		},
		start:   &measure{name: "Start to listening", unit: "ms", target: 2},
		answer:  &measure{name: "Start to the first HTTP answer", unit: "ms"},
		memory:  &measure{name: "Private memory, 100 sessions", unit: "MiB", target: 2},
		latency: &measure{name: "Latency added to a paced chunk", unit: "µs", target: 2},
		floor:   &measure{name: "Latency added by only copying the bytes", unit: "µs"},
		load:    &measure{name: "Loading 10,000 alternating updates", unit: "ms", target: 2},
	}
	r.load.add("hydra-acp (recorded)", hydraLoadMillis)
	for range relayRuns { // in turns, so that a noisy minute does not fall on one of them
		for _, server := range bridges(t, r.agent) {
			t.Run(server.name, func(t *testing.T) { r.run(t, server) })
		}
	}
	for _, f := range r.floods {
		b.judge(t, f.rate)
	}
	for _, f := range r.floods {
		b.judge(t, f.cpu)
	}
	b.judge(t, r.latency, r.floor, r.start, r.answer, r.memory, r.load)
}

func (r *relayBench) run(t *testing.T, server bridge) {
	home := harness.NewHome(t)
	argv := server.setUp(home)
	addr, _ := startServer(t, home, argv) // this one fills the page cache and the home
	firstAnswer(t, addr)
	for range 2 {
		endAll(home)
		var took time.Duration
		addr, took = startServer(t, home, argv)
		r.answer.add(server.name, millis(took+firstAnswer(t, addr)))
		r.start.add(server.name, millis(took))
	}

	windows := make([]*window, 100)
	for i := range windows {
		windows[i] = server.dial(t, addr).open(r.root)
		windows[i].flood("flood", 10, "").whole(t, 10)
	}
	r.memory.add(server.name, serving(home).privateMiB())
	together(t, 16, func(i int) { windows[i].flood("flood", 500, "") }) // for the peers' compilers
	for _, f := range r.floods {
		f.run(t, server.name, serving(home), windows)
	}

	paced := func(w *window) float64 {
		return w.flood("flood", pacedChunks, pacedGap).whole(t, pacedChunks).delays().median()
	}
	direct := paced(launch(home, r.root, r.agent).open(r.root))
	r.latency.add(server.name, paced(windows[0])-direct)

	if server.name == ours {
		bare, _ := startServer(t, home, func(port string) []string { return []string{r.bare, port, r.agent} })
		r.floor.add("barerelay", paced(dialTCP(t, bare).open(r.root))-direct)
		r.replay(t, addr)
	}
}

func (f flood) run(t *testing.T, who string, server processes, windows []*window) {
	each, all := floodChunks/f.sessions, make([]heard, f.sessions)
	var began time.Time
	cpu := server.cpuOf(func() {
		began = time.Now()
		together(t, f.sessions, func(i int) { all[i] = windows[i].flood(f.step, each, "") })
	})
	lost := 0
	for _, h := range all {
		lost += h.lost(t, each)
	}
	if message := fmt.Sprintf("%s: %s lost %d of %d", f.rate.name, who, lost, floodChunks); lost > 0 && who == ours {
		t.Error(message)
	} else if lost > 0 {
		t.Log(message)
	}
	ended := slices.MaxFunc(all, func(a, b heard) int { return a.last().Compare(b.last()) }).last()
	f.rate.add(who, float64(floodChunks-lost)/millis(ended.Sub(began)))
	f.cpu.add(who, float64(cpu.Microseconds())/floodChunks)
}

// replay is for the daemon alone: none of these peers keeps so many updates.
func (r *relayBench) replay(t *testing.T, addr string) {
	first := dialWebSocket(t, addr).open(r.root)
	first.flood("alternate", loadedUpdates, "")
	first.close()
	for range 3 {
		w := dialWebSocket(t, addr).initialize()
		var h heard
		r.load.add(ours, timed(1, func(int) { h = w.load(first.session, r.root, loadedUpdates) })...)
		h.whole(t, loadedUpdates)
		w.close()
	}
}
