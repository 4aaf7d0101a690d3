//go:build bench

package bench

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const (
	agentRuns   = 3
	agentTokens = 10000
)

type agentBench struct {
	model                        *script.Model
	flood                        string
	first, memory, rate, request *measure
}

// agents compares the built-in agent with other ACP agents on one scripted model. Each run
// launches an agent as an editor does, with nothing of it running: hermes-acpd starts its daemon.
func (b *scoreboard) agents(t *testing.T) {
	tokens := make([]string, agentTokens)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("t%d ", i)
	}
	model := script.Start(t)
	model.On("flood-me", script.Steps(script.Say(tokens...)))
	replayFlood(t, model)
	a := agentBench{
		model: model, flood: strings.Join(tokens, ""),
		first:   &measure{name: "Built-in agent: launch to the first token", unit: "ms", target: 20},
		memory:  &measure{name: "Built-in agent: private memory", unit: "MiB", target: 5},
		rate:    &measure{name: "Built-in agent: tokens relayed", unit: "thousands a second", more: true, target: 10},
		request: &measure{name: "Built-in agent: size of the first request", unit: "bytes"},
	}

	a.measure(t, ours, func(home *harness.Home) []string {
		home.UseBuiltin(model)
		return []string{harness.Binary(), "acp"}
	})
	a.measure(t, "deepagents-acp", func(home *harness.Home) []string {
		return []string{harness.Installed(home.T, ".cache/deepagents/bin/python"), harness.Repo("test/bench/agents_deepagents.py"), model.URL}
	})
	a.measure(t, "opencode", func(home *harness.Home) []string {
		home.Env = append(home.Env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"model":"scripted/mock","share":"disabled","provider":{"scripted":`+
				`{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":%q,"apiKey":"none"},"models":{"mock":{}}}}}`, model.URL))
		return []string{harness.Installed(home.T, "test/node/node_modules/.bin/opencode"), "acp", "--pure"}
	})
	b.judge(t, a.first, a.memory, a.rate, a.request)
}

// replayFlood puts a server in front of the model that sends its flood from a recording. Written
// token by token, the flood would be slower than what relays it.
func replayFlood(t *testing.T, model *script.Model) {
	origin, err := url.Parse(strings.TrimSuffix(model.URL, "/v1"))
	harness.Check(t, err)
	flood := []byte(chat(t, model.URL, "flood-me"))

	proxy := httputil.NewSingleHostReverseProxy(origin)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if req := (script.Request{Body: string(body)}); strings.Contains(req.Prompt(), "flood-me") && req.Get("stream").Bool() {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = w.Write(flood)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	model.URL = front.URL + "/v1"
}

func (a *agentBench) measure(t *testing.T, who string, setUp func(*harness.Home) []string) {
	t.Run(who, func(t *testing.T) {
		home, root := harness.NewHome(t), harness.Workspace(t)
		argv := setUp(home)
		warming := launch(home, root, argv...).open(root) // it fills the page cache and the home
		warming.prompt("hello", "PONG")
		warming.close()
		for range agentRuns {
			endAll(home)
			began, cue := time.Now(), "hello-"+rand.Text()
			w := launch(home, root, argv...).open(root)
			a.first.add(who, millis(w.prompt(cue, "PONG").first().Sub(began)))
			a.memory.add(who, serving(home).privateMiB())

			began = time.Now()
			a.rate.add(who, agentTokens/millis(w.prompt("flood-me", a.flood).last().Sub(began)))
			size := 0
			for _, req := range a.model.Requests(cue) {
				size = max(size, len(req.Body))
			}
			a.request.add(who, float64(size))
			w.close()
		}
	})
}
