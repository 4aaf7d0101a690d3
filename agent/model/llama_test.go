//go:build unix

package model

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hermes-acpd/agent"
	"hermes-acpd/agent/agenttest"
	"hermes-acpd/configs"
	"hermes-acpd/internal/process"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
)

// These tests run the real llama-server, on real models.

func llamaServerPath(t *testing.T) string {
	if path, err := exec.LookPath("llama-server"); err == nil {
		return path
	}
	return harness.Installed(t, ".cache/llama/bin/llama-server")
}

func localCatalog(t *testing.T, path string) (c *Catalog, stateDir string) {
	stateDir = t.TempDir()
	c = NewCatalog(Options{StateDir: stateDir, Env: []string{"PATH=" + path, "HOME=" + stateDir, "OPENAI_API_KEY=" + testKey}})
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c, stateDir
}

func TestTheLocalServerIsSupervised(t *testing.T) {
	c, stateDir := localCatalog(t, filepath.Dir(llamaServerPath(t)))
	model := get(t, c, "llama:"+harness.Installed(t, ".cache/models/smollm2-135m.gguf")).(*local)
	complete := func() (pid int) {
		t.Helper()
		got := generate(t.Context(), model, agent.Request{Gap: &agent.Gap{Prefix: "def add(a, b):"}, MaxTokens: 5, Greedy: true})
		if got.err != nil || !strings.Contains(got.text, "return a + b") || got.stop != protocol.MaxTokens || got.usage.Output != 5 {
			t.Fatalf("got %+v", got)
		}
		return model.Health(t.Context()).PIDs[0]
	}
	if health := model.Health(t.Context()); health.State != agent.Idle {
		t.Errorf("before its first use the model is %+v", health)
	}
	if traits, err := model.Ready(t.Context()); err != nil || traits.Fill != agent.FillPrefix || traits.ContextTokens != 8192 {
		t.Errorf("the traits are %+v, %v", traits, err)
	}

	crashed := complete()
	tooLong := agent.Request{Messages: []agent.Message{agent.Say(agent.User, strings.Repeat("word ", 9000))}}
	expectError(t, generate(t.Context(), model, tooLong).err, protocol.KindTooLarge)
	harness.Check(t, syscall.Kill(crashed, syscall.SIGKILL))
	harness.Eventually(t, "the crash is noticed", func() bool { return model.Health(t.Context()).State != agent.Ready })
	rested := complete()
	model.rest()
	closed := complete()
	harness.Check(t, c.Close(t.Context()))

	sockets, _ := filepath.Glob(filepath.Join(stateDir, "llama-*"))
	if crashed == rested || rested == closed || agenttest.Alive(rested) || agenttest.Alive(closed) || len(sockets) > 0 {
		t.Errorf("the servers were %d, %d and %d, and left %v", crashed, rested, closed, sockets)
	}
	_, err := model.Ready(t.Context())
	expectError(t, err, protocol.KindUnavailable, "stopping")
}

func TestALocalModelThatCannotStartSaysWhy(t *testing.T) {
	damaged := filepath.Join(harness.Workspace(t, "damaged.gguf", "not a model"), "damaged.gguf")
	bin := filepath.Dir(llamaServerPath(t))
	for _, tc := range []struct{ path, id, says string }{
		{bin, damaged, "could not load"},
		{bin, "/nowhere/missing.gguf", "missing.gguf: no such file"},
		{bin, "--help", "llama:FILE.gguf"},
		{t.TempDir(), damaged, "install llama.cpp"},
	} {
		c, _ := localCatalog(t, tc.path)
		model := get(t, c, "llama:"+tc.id).(*local)
		_, err := model.Ready(t.Context())
		expectError(t, err, protocol.KindUnavailable, tc.says)
		if health := model.Health(t.Context()); health.State != agent.Down || health.Err == nil {
			t.Errorf("after %q the health is %+v", err, health)
		}
	}
}

// startLlama returns a catalog whose openai and anthropic providers are a llama-server that has loaded file.
func startLlama(t *testing.T, file string, flags ...string) *Catalog {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	address := listener.Addr().String()
	harness.Check(t, listener.Close())
	_, port, _ := net.SplitHostPort(address)
	server, err := process.Start(process.Spec{
		Command: llamaServerPath(t), Env: os.Environ(),
		Args: append(flags, "--model", harness.Installed(t, file), "--host", "127.0.0.1", "--port", port, "-c", "2048", "-np", "1", "--temp", "0", "--offline"),
	})
	harness.Check(t, err)
	t.Cleanup(func() { server.Stop(0) })
	url := "http://" + address
	c := NewCatalog(Options{Providers: map[string]configs.Provider{"openai": {BaseURL: url + "/v1"}, "anthropic": {BaseURL: url}}})
	harness.Eventually(t, "the model is loaded", func() bool {
		_, err := get(t, c, "openai:smol").Ready(t.Context())
		return err == nil
	})
	return c
}

// The model knows nothing of FIM. Told that it has such tokens, the server still speaks the real protocol.
func TestInfillOnARealServer(t *testing.T) {
	c := startLlama(t, ".cache/models/smollm2-135m.gguf", "--override-kv",
		"tokenizer.ggml.fim_pre_token_id=int:3,tokenizer.ggml.fim_suf_token_id=int:4,tokenizer.ggml.fim_mid_token_id=int:5")
	model, req := get(t, c, "openai:smol"), gapRequest()
	if traits, _ := model.Ready(t.Context()); traits != (agent.ModelTraits{Name: "openai:smol", Fill: agent.FillMiddle, ContextTokens: 2048, Parallel: 1}) {
		t.Errorf("the traits are %+v", traits)
	}
	short := generate(t.Context(), model, req)
	req.Gap.Suffix += strings.Repeat(" more", 20)
	if long := generate(t.Context(), model, req); short.err != nil || short.usage.Output == 0 || long.usage.Input != short.usage.Input+20 {
		t.Errorf("got %+v, and with 20 more tokens of suffix %+v", short, long)
	}
	req.MaxTokens = 1
	for range 20 { // back to back, as when typing: none may meet a connection that the server has dropped
		harness.Check(t, generate(t.Context(), model, req).err)
	}
}

// examples are two earlier calls, without which so small a model makes none.
func examples() (messages []agent.Message) {
	for _, example := range [][2]string{{"name.txt", "Ada"}, {"city.txt", "Oslo"}} {
		file, content := example[0], example[1]
		id, result := strings.TrimSuffix(file, ".txt"), agent.Say(agent.ToolRole, content)
		result.CallID = id
		messages = append(messages, agent.Say(agent.User, "Read "+file),
			agent.Message{Role: agent.Assistant, ToolCalls: []agent.ToolCall{{ID: id, Name: "read_file", Input: protocol.Raw(`{"path":"` + file + `"}`)}}},
			result, agent.Say(agent.Assistant, "It says "+content+"."))
	}
	return messages
}

func TestBothClientsCompleteAToolCallOnARealModel(t *testing.T) {
	c := startLlama(t, ".cache/models/smollm2-360m.gguf")
	for _, provider := range []string{"openai", "anthropic"} {
		t.Run(provider, func(t *testing.T) {
			model := get(t, c, provider+":smol")
			req := agent.Request{
				System: "Use the tools.", MaxTokens: 40, Greedy: true, Messages: append(examples(), agent.Say(agent.User, "Read fruit.txt")),
				Tools: []agent.ToolSpec{{Name: "read_file", Description: "Reads a file.",
					Schema: protocol.Raw(`{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}`)}},
			}
			call := generate(t.Context(), model, req)
			if call.err != nil || len(call.ToolCalls) != 1 || string(call.ToolCalls[0].Input) != `{"path":"fruit.txt"}` {
				t.Fatalf("got %+v", call)
			}
			result := agent.Say(agent.ToolRole, "quince")
			result.CallID = call.ToolCalls[0].ID
			req.Messages = append(req.Messages, call.Message, result)
			var chunks []string
			var usage agent.Usage
			for delta, err := range model.Generate(t.Context(), req) {
				harness.Check(t, err)
				chunks, usage = append(chunks, delta.Text), delta.Usage
			}
			if len(chunks) < 4 || !strings.Contains(strings.Join(chunks, ""), "quince") || usage.Cached == 0 || usage.Input <= usage.Cached {
				t.Errorf("the answer came as %q, with the usage %+v", chunks, usage)
			}
		})
	}

	t.Run("structured output", func(t *testing.T) {
		req := hello()
		req.MaxTokens, req.Schema = 40, protocol.Raw(`{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false}`)
		var answer struct {
			OK *bool `json:"ok"`
		}
		if got := generate(t.Context(), get(t, c, "openai:smol"), req); protocol.Unmarshal([]byte(got.text), &answer) != nil || answer.OK == nil {
			t.Errorf("got %+v", got)
		}
	})
}
