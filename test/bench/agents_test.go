//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const (
	agentRuns   = 5
	agentTokens = 10000
)

// agentFigures holds one sample a run.
type agentFigures struct{ firstTokenMS, privateMiB, tokensPerSecond, requestBytes []float64 }

// TestAgents compares the built-in agent with other ACP agents on one scripted model. Each run
// launches an agent as an editor does, with nothing of it running: hermes-acpd starts its daemon.
func TestAgents(t *testing.T) {
	model := script.Start(t)
	tokens := make([]string, agentTokens)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("t%d ", i)
	}
	model.On("flood-me", script.Steps(script.Say(tokens...)))
	replayFlood(t, model)

	own := measureAgent(t, "hermes-acpd", model, tokens, func(home *harness.Home) []string {
		home.UseBuiltin(model)
		return []string{harness.Binary(), "acp"}
	})
	deepagents := measureAgent(t, "deepagents-acp", model, tokens, func(home *harness.Home) []string {
		return []string{harness.Installed(home.T, ".cache/deepagents/bin/python"), harness.Repo("test/bench/agents_deepagents.py"), model.URL}
	})
	opencode := measureAgent(t, "opencode", model, tokens, func(home *harness.Home) []string {
		home.Env = append(home.Env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"model":"scripted/mock","share":"disabled","provider":{"scripted":`+
				`{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":%q,"apiKey":"none"},"models":{"mock":{}}}}}`, model.URL))
		return []string{harness.Installed(home.T, "test/node/node_modules/.bin/opencode"), "acp", "--pure"}
	})

	if own.privateMiB == nil || deepagents.privateMiB == nil || opencode.privateMiB == nil {
		return // one failed, or -run left it out
	}
	for _, target := range []struct {
		what      string
		got, want float64
	}{
		{"sooner to the first token", min(agentMedian(deepagents.firstTokenMS), agentMedian(opencode.firstTokenMS)) / agentMedian(own.firstTokenMS), 20},
		{"less private memory", min(agentMedian(deepagents.privateMiB), agentMedian(opencode.privateMiB)) / agentMedian(own.privateMiB), 5},
		{"more tokens a second", agentMedian(own.tokensPerSecond) / max(agentMedian(deepagents.tokensPerSecond), agentMedian(opencode.tokensPerSecond)), 10},
	} {
		t.Logf("%.1f times %s than the better peer (target %.0f)", target.got, target.what, target.want)
		if target.got < target.want {
			t.Errorf("missed: %.0f times %s", target.want, target.what)
		}
	}
}

// replayFlood puts a server in front of the model that sends its flood from a recording. Written
// token by token, the flood would be slower than what relays it.
func replayFlood(t *testing.T, model *script.Model) {
	origin, err := url.Parse(strings.TrimSuffix(model.URL, "/v1"))
	harness.Check(t, err)
	res, err := http.Post(model.URL+"/chat/completions", "application/json",
		strings.NewReader(`{"model":"mock","stream":true,"messages":[{"role":"user","content":"flood-me"}]}`))
	harness.Check(t, err)
	defer res.Body.Close()
	flood, err := io.ReadAll(res.Body)
	harness.Check(t, err)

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

func measureAgent(t *testing.T, name string, model *script.Model, tokens []string, setUp func(*harness.Home) []string) (f agentFigures) {
	t.Run(name, func(t *testing.T) {
		home := harness.NewHome(t)
		f = runAgent(t, home, setUp(home), model, strings.Join(tokens, ""))
		t.Logf("launch to first token %s ms, private %s MiB, %s tokens/s, first request %.0f bytes",
			agentSpread(f.firstTokenMS), agentSpread(f.privateMiB), agentSpread(f.tokensPerSecond), agentMedian(f.requestBytes))
	})
	return f
}

func runAgent(t *testing.T, home *harness.Home, argv []string, model *script.Model, flood string) (f agentFigures) {
	root := harness.Workspace(t)
	for run := range agentRuns + 1 {
		began, cue := time.Now(), "hello-"+rand.Text()
		a := launchAgent(t, home, root, argv)
		a.call("initialize", harness.Object{"protocolVersion": 1, "clientCapabilities": harness.Object{}})
		a.session = a.call("session/new", harness.Object{"cwd": root, "mcpServers": []any{}}).Get("sessionId").Str
		a.prompt(cue, "PONG")
		firstToken, private := a.firstChunk.Sub(began), agentPrivateMiB(home)

		began = time.Now()
		a.prompt("flood-me", flood)
		rate := agentTokens / a.lastChunk.Sub(began).Seconds()
		a.end()
		if run == 0 {
			continue // it fills the page cache, and lets each agent set up its home
		}
		size := 0
		for _, req := range model.Requests(cue) {
			size = max(size, len(req.Body))
		}
		f.firstTokenMS, f.privateMiB = append(f.firstTokenMS, firstToken.Seconds()*1000), append(f.privateMiB, private)
		f.tokensPerSecond, f.requestBytes = append(f.tokensPerSecond, rate), append(f.requestBytes, float64(size))
	}
	return f
}

// stdioAgent is a client that keeps only the text, so that it is not what is measured.
type stdioAgent struct {
	t       *testing.T
	in      io.Writer
	out     *bufio.Reader
	end     func()
	id      int64
	session string

	text                  strings.Builder
	firstChunk, lastChunk time.Time
}

func launchAgent(t *testing.T, home *harness.Home, root string, argv []string) *stdioAgent {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir = home.Env, root
	in, err := cmd.StdinPipe()
	harness.Check(t, err)
	out, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	hang := time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() })
	return &stdioAgent{t: t, in: in, out: bufio.NewReaderSize(out, 1<<20), end: func() {
		hang.Stop()
		home.Run("stop")
		for _, pid := range home.Processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		_ = cmd.Wait()
	}}
}

func (a *stdioAgent) send(frame harness.Object) {
	frame["jsonrpc"] = "2.0"
	_, err := a.in.Write(append(protocol.MustMarshal(frame), '\n'))
	harness.Check(a.t, err)
}

func (a *stdioAgent) call(method string, params harness.Object) gjson.Result {
	a.id++
	a.send(harness.Object{"id": a.id, "method": method, "params": params})
	for {
		line, err := a.out.ReadString('\n')
		harness.Check(a.t, err)
		if update := gjson.Get(line, "params.update"); update.Get("sessionUpdate").Str == "agent_message_chunk" {
			if a.lastChunk = time.Now(); a.text.Len() == 0 {
				a.firstChunk = a.lastChunk
			}
			a.text.WriteString(update.Get("content.text").Str)
		} else if frame := gjson.Parse(line); frame.Get("id").Exists() && frame.Get("method").Exists() {
			a.send(harness.Object{"id": protocol.Raw(frame.Get("id").Raw), "error": harness.Object{"code": -32601, "message": "Method not found"}})
		} else if frame.Get("id").Int() == a.id {
			return harness.Result(a.t, frame)
		}
	}
}

// prompt runs a turn, and checks that all of its answer came, in order.
func (a *stdioAgent) prompt(text, want string) {
	a.text.Reset()
	a.call("session/prompt", harness.Object{"sessionId": a.session, "prompt": []harness.Object{{"type": "text", "text": text}}})
	if got := a.text.String(); strings.TrimSpace(got) != strings.TrimSpace(want) {
		a.t.Fatalf("the answer has %d bytes, not %d: %.200q", len(got), len(want), got)
	}
}

// agentPrivateMiB sums the anonymous resident memory of all processes in a home.
func agentPrivateMiB(home *harness.Home) (total float64) {
	for _, pid := range home.Processes() {
		_, rest, _ := strings.Cut(harness.Read(fmt.Sprintf("/proc/%d/status", pid)), "RssAnon:")
		var kib float64
		_, _ = fmt.Sscan(rest, &kib) // a process that has just ended counts as nothing
		total += kib / 1024
	}
	return total
}

func agentMedian(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func agentSpread(samples []float64) string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)", agentMedian(samples), slices.Min(samples), slices.Max(samples))
}
