//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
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

	own := measureAgent(t, "hermes-acpd", model, tokens, func(home *harness.Home) []string {
		home.UseBuiltin(model)
		return []string{harness.Binary(), "acp"}
	})
	deepagents := measureAgent(t, "deepagents-acp", model, tokens, func(*harness.Home) []string {
		return []string{harness.Installed(t, ".cache/deepagents/bin/python"), harness.Repo("test/bench/agents_deepagents.py"), model.URL}
	})
	opencode := measureAgent(t, "opencode", model, tokens, func(home *harness.Home) []string {
		home.Env = append(home.Env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"model":"scripted/mock","share":"disabled","provider":{"scripted":`+
				`{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":%q,"apiKey":"none"},"models":{"mock":{}}}}}`, model.URL))
		return []string{harness.Installed(t, "test/node/node_modules/.bin/opencode"), "acp", "--pure"}
	})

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

func measureAgent(t *testing.T, name string, model *script.Model, tokens []string, setUp func(*harness.Home) []string) (f agentFigures) {
	home, root := harness.NewHome(t), harness.Workspace(t)
	argv := setUp(home)
	for run := range agentRuns + 1 {
		began, cue := time.Now(), fmt.Sprintf("hello-%s-%d", name, run)
		a := launchAgent(t, home, root, argv)
		a.call("initialize", harness.Object{"protocolVersion": 1, "clientCapabilities": harness.Object{}})
		a.session = a.call("session/new", harness.Object{"cwd": root, "mcpServers": []any{}}).Get("sessionId").Str
		a.prompt(cue, "PONG")
		firstToken, private := a.firstChunk.Sub(began), agentPrivateMiB(home)

		began = time.Now()
		a.prompt("flood-me", strings.Join(tokens, ""))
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
	t.Logf("%-14s launch to first token %s ms, private %s MiB, %s tokens/s, first request %.0f bytes",
		name, agentSpread(f.firstTokenMS), agentSpread(f.privateMiB), agentSpread(f.tokensPerSecond), agentMedian(f.requestBytes))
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

func (a *stdioAgent) call(method string, params harness.Object) gjson.Result {
	a.id++
	_, err := a.in.Write(append(protocol.MustMarshal(harness.Object{"jsonrpc": "2.0", "id": a.id, "method": method, "params": params}), '\n'))
	harness.Check(a.t, err)
	for {
		line, err := a.out.ReadString('\n')
		harness.Check(a.t, err)
		if update := gjson.Get(line, "params.update"); update.Get("sessionUpdate").Str == "agent_message_chunk" {
			if a.lastChunk = time.Now(); a.text.Len() == 0 {
				a.firstChunk = a.lastChunk
			}
			a.text.WriteString(update.Get("content.text").Str)
		} else if frame := gjson.Parse(line); frame.Get("id").Int() == a.id && !frame.Get("method").Exists() {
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
