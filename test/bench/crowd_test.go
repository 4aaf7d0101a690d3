//go:build bench

package bench

import (
	"slices"
	"testing"
	"time"

	"hermes-acpd/test/harness"
)

const (
	crowdWindows  = 1000
	crowdProjects = 10
	crowdChunks   = 250
	crowdGap      = "20ms" // a fast model's pace
	// crowdMicros is the target for 99 chunks in 100 while a tenth of the windows stream: a frame of a display.
	crowdMicros = 16000
)

// TestCrowd connects a thousand windows to one daemon, each with a session. A hundred stream a
// turn at once; then all do, and then all take short turns, to see what gives out first.
func TestCrowd(t *testing.T) {
	agent := harness.Build(t, "./test/fakeagent")
	for _, store := range []string{"SQLite", "PostgreSQL"} {
		t.Run(store, func(t *testing.T) {
			d := useStore(t, useAgent(harness.NewHome(t), agent), store).Serve()
			windows := make([]*window, crowdWindows)
			roots := make([]string, crowdProjects)
			for i := range roots {
				roots[i] = harness.Workspace(t)
			}
			opening := timed(1, func(int) {
				together(t, len(windows), func(i int) { windows[i] = dialWebSocket(t, d.Addr).open(roots[i*crowdProjects/crowdWindows]) })
			})
			server := serving(d.Home)
			t.Logf("%d windows open at once: %s ms, %s MiB private", len(windows), opening, number(server.privateMiB()))
			var tenth []*window
			for ten := range slices.Chunk(windows, 10) {
				tenth = append(tenth, ten[0])
			}
			if slowest := stream(t, server, tenth); slowest > crowdMicros {
				t.Errorf("MISSED: the target for the 99th percentile is %d µs", crowdMicros)
			}
			stream(t, server, windows)

			took := timed(1, func(int) { together(t, len(windows), func(i int) { windows[i].prompt("hello", "PONG") }) })
			t.Logf("all take a short turn at once: %.0f turns a second", crowdWindows/took[0]*1e3)
		})
	}
}

// stream runs a paced turn in each window, and returns the 99th percentile of the chunks' delays.
func stream(t *testing.T, server processes, windows []*window) float64 {
	all := make([]heard, len(windows))
	var took time.Duration
	cpu := server.cpuOf(func() {
		began := time.Now()
		together(t, len(windows), func(i int) { all[i] = windows[i].flood("flood", crowdChunks, crowdGap) })
		took = time.Since(began)
	})
	var delays samples
	for _, h := range all {
		delays = append(delays, h.whole(t, crowdChunks).delays()...)
	}
	slowest := delays.quantile(0.99)
	t.Logf("%d stream: %.0f chunks a second; agent to window %s µs, 99th percentile %s µs; %.0f%% of a core; %s MiB private",
		len(windows), float64(len(delays))/took.Seconds(), number(delays.median()), number(slowest), 100*cpu.Seconds()/took.Seconds(), number(server.privateMiB()))
	return slowest
}
