//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const completions = 15

type hermesBench struct {
	model                            *script.Model
	ready, first, memory, completion *measure
}

// hermes compares released Hermes behind the daemon with the same Hermes on its own.
func (b *scoreboard) hermes(t *testing.T) {
	h := hermesBench{
		model:      script.Start(t),
		ready:      &measure{name: "Hermes: new window to a ready session", unit: "ms", target: 100},
		first:      &measure{name: "Hermes: new window to the first chunk", unit: "ms", target: 8},
		memory:     &measure{name: "Hermes: memory of ten windows in five projects", unit: "MiB", target: 4},
		completion: &measure{name: "Hermes: time added to a completion", unit: "ms", target: 10},
	}
	stock := harness.Installed(t, ".cache/hermes/bin/hermes")
	t.Run(ours, func(t *testing.T) {
		home := harness.NewHome(t).UseHermes(h.model)
		d := home.Serve()
		d.AwaitHealthy()
		h.windows(t, ours, home, harness.Binary(), "acp")
		w := dialPOST(t, d.Addr)
		h.complete(t, ours, func(prefix string) string {
			return w.call(protocol.MethodCompletion, harness.Object{"file_path": "a.py", "prefix": prefix, "suffix": "\n"}).Raw
		})
	})
	t.Run("hermes acp", func(t *testing.T) { h.windows(t, "hermes acp", harness.NewHome(t).UseHermes(h.model), stock, "acp") })
	t.Run("hermes gateway", func(t *testing.T) {
		home := harness.NewHome(t).UseHermes(h.model)
		addr, _ := startServer(t, home, func(port string) []string {
			return []string{"env", "API_SERVER_KEY=" + gatewayKey, "API_SERVER_PORT=" + port, stock, "gateway", "run"}
		})
		h.complete(t, "hermes gateway", func(prefix string) string { return chat(t, "http://"+addr+"/v1", prefix) })
	})
	b.judge(t, h.ready, h.first, h.memory, h.completion)
}

// windows opens ten in five projects, each with one turn, after one that warms what can be warmed.
func (h *hermesBench) windows(t *testing.T, who string, home *harness.Home, argv ...string) {
	root := harness.Workspace(t)
	warming := launch(home, root, argv...).open(root)
	warming.prompt("hello", "PONG")
	warming.close()
	for i := range 10 {
		if i%2 == 0 {
			root = harness.Workspace(t, "AGENTS.md", fmt.Sprint("This is project ", i/2))
		}
		began := time.Now()
		w := launch(home, root, argv...).open(root)
		h.ready.add(who, millis(time.Since(began)))
		h.first.add(who, millis(w.prompt("hello", "PONG").first().Sub(began)))
	}
	h.memory.add(who, serving(home).proportionalMiB())
}

// complete asks for completions that no cache can know, and takes off what the model itself needs.
func (h *hermesBench) complete(t *testing.T, who string, ask func(prefix string) (answer string)) {
	model := timed(completions, func(int) { chat(t, h.model.URL, "hello") }).median()
	for _, took := range timed(completions+1, func(i int) {
		if answer := ask(fmt.Sprintf("def f%d():\n    return ", i)); !strings.Contains(answer, "PONG") {
			t.Fatalf("the completion is %s", answer)
		}
	})[1:] {
		h.completion.add(who, took-model)
	}
}

const gatewayKey = "a-key-for-the-benchmark"

// chat makes one call of an OpenAI-compatible API.
func chat(t *testing.T, url, text string) string {
	body := protocol.MustMarshal(harness.Object{"model": "mock", "stream": true, "messages": []harness.Object{{"role": "user", "content": text}}})
	req, err := http.NewRequest(http.MethodPost, url+"/chat/completions", bytes.NewReader(body))
	harness.Check(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + gatewayKey}, "Content-Type": {"application/json"}}
	res, err := http.DefaultClient.Do(req)
	harness.Check(t, err)
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	harness.Check(t, err)
	return string(answer)
}
