package test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	acp "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
)

// countingClient is a client on the Go SDK, which drops its link when 1,024 notifications queue up.
type countingClient struct {
	acp.Client
	t    *testing.T
	seen atomic.Int64
}

func (c *countingClient) SessionUpdate(_ context.Context, n acp.SessionNotification) error {
	var content acp.ContentBlock
	switch update := n.Update; {
	case update.AgentMessageChunk != nil:
		content = update.AgentMessageChunk.Content
	case update.AgentThoughtChunk != nil:
		content = update.AgentThoughtChunk.Content
	default:
		return nil
	}
	index := c.seen.Add(1) - 1
	if got, _ := strconv.ParseInt(strings.Fields(content.Text.Text)[0], 10, 64); got != index && !c.t.Failed() {
		c.t.Errorf("update %d came in place %d", got, index)
	}
	if index%10_000 == 0 {
		time.Sleep(20 * time.Millisecond) // an editor that stops to draw
	}
	return nil
}

func TestGoSDKLoadsALongSession(t *testing.T) {
	const updates = 100_000
	home := harness.NewHome(t).Config("agents: [{name: flood, command: %q}]", harness.Build(t, "./test/fakeagent"))
	d := home.Serve()
	root := harness.Workspace(t)
	id := harness.Result(t, d.Curl("session/new", harness.Object{"cwd": root})).Get("sessionId").Str
	prompt := []any{harness.Object{"type": "text", "text": fmt.Sprint("alternate ", updates)}} // kinds that cannot be merged
	harness.Result(t, d.Curl("session/prompt", harness.Object{"sessionId": id, "prompt": prompt}))
	d.Stop()

	cmd := home.Command("acp")
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	defer func() { _, _ = stdin.Close(), cmd.Wait() }()
	client := &countingClient{t: t}
	conn := acp.NewClientSideConnection(client, stdin, stdout)
	_, err = conn.Initialize(t.Context(), acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber})
	harness.Check(t, err)
	_, err = conn.LoadSession(t.Context(), acp.LoadSessionRequest{SessionId: acp.SessionId(id), Cwd: root, McpServers: []acp.McpServer{}})
	harness.Check(t, err)
	wantSame(t, "updates before the reply", client.seen.Load(), updates)
}

func peakMiB(pid int) (mib int) {
	_, rest, _ := strings.Cut(harness.Read(fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
	_, _ = fmt.Sscan(rest, &mib)
	return mib >> 10
}

func TestMemoryDoesNotGrowWithASession(t *testing.T) {
	d := harness.NewHome(t).Config("agents: [{name: forgetful, command: %q}]", harness.Build(t, "./test/fakeagent")).Serve()
	id := harness.Result(t, d.Curl("session/new", harness.Object{"cwd": harness.Workspace(t)})).Get("sessionId").Str
	prompt := func(text string) {
		harness.Result(t, d.Curl("session/prompt", harness.Object{"sessionId": id, "prompt": []any{harness.Object{"type": "text", "text": text}}}))
	}
	for range 60 {
		prompt(strings.Repeat("say "+strings.Repeat("x", 10_000)+"\n", 100)) // 2 MB a turn
	}
	d.Stop()

	d = d.Serve()
	before := peakMiB(d.PID)
	prompt("the agent has to be told all that")
	export := d.Command("sessions", "export", id)
	harness.Check(t, export.Run())
	if grown := peakMiB(d.PID) - before; before == 0 || grown > 60 {
		t.Errorf("retelling and replaying 120 MB took %d MiB more", grown)
	}
}

func TestAQuerysModeIsItsOwn(t *testing.T) {
	d := harness.NewHome(t).Config("agents: [{name: fake, command: %q}]", harness.Build(t, "./test/fakeagent")).Serve()
	s := d.TCP().Initialize(nil).NewSession(harness.Workspace(t))
	harness.Result(t, d.Curl("chat/query", harness.Object{"session_id": s.ID, "query": "hi", "mode": "design"}))
	s.AwaitText("PONG")
	modes := gjson.Get(s.Prompt("report"), `received.#(method=="session/set_mode")#.params.modeId`).Raw
	wantSame(t, "the modes that the agent was put in", modes, `["design","code"]`)
}
