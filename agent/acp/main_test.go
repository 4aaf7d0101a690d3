package acp

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/agent/agenttest"
	"hermes-acpd/configs"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
)

const fakeVariable = "ACP_TEST_FAKE_AGENT"

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "fakeagent")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if out, err := exec.Command("go", "build", "-o", dir, "hermes-acpd/test/fakeagent").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	_ = os.Setenv(fakeVariable, filepath.Join(dir, "fakeagent"))
	m.Run()
}

func fake(args ...string) Options {
	return Options{Agent: configs.Agent{Name: "fake", Command: os.Getenv(fakeVariable), Args: args}}
}

func start(t testing.TB, opts Options) *Runtime {
	r := New(opts)
	t.Cleanup(func() { _ = r.Close(context.Background()) })
	return r
}

func specIn(root string) agent.Spec {
	return agent.Spec{Root: root, Env: []string{"PATH=/usr/bin:/bin"}}
}

// chat is one open conversation.
type chat struct {
	agent.Conversation
	host *agenttest.Host
	t    *testing.T
}

func open(t *testing.T, r *Runtime, spec agent.Spec) *chat {
	t.Helper()
	host := &agenttest.Host{}
	conversation, err := r.Open(t.Context(), spec, host)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conversation.Close(context.Background()) })
	return &chat{conversation, host, t}
}

func (c *chat) try(lines ...string) agenttest.Turn {
	return c.host.Run(c.t.Context(), c, agenttest.Say(strings.Join(lines, "\n")))
}

func (c *chat) run(prompt agent.Prompt) string {
	c.t.Helper()
	turn := c.host.Run(c.t.Context(), c, prompt)
	if turn.Err != nil || turn.Stop != protocol.EndTurn {
		c.t.Fatalf("the turn gave %+v", turn)
	}
	return turn.Text
}

func (c *chat) say(lines ...string) string {
	c.t.Helper()
	return c.run(agenttest.Say(strings.Join(lines, "\n")))
}

// calls returns the responses to the fake agent's requests.
func (c *chat) calls(lines ...string) (responses []gjson.Result) {
	c.t.Helper()
	for line := range strings.Lines(c.say(lines...)) {
		responses = append(responses, gjson.Parse(line))
	}
	return responses
}

func (c *chat) report() gjson.Result {
	c.t.Helper()
	return gjson.Parse(c.say("report"))
}

// begin starts a turn. The function that it returns cancels the turn and waits for its end.
func (c *chat) begin(lines ...string) (cancel func() agenttest.Turn) {
	ctx, stop := context.WithCancel(c.t.Context())
	ended := make(chan agenttest.Turn, 1)
	go func() { ended <- c.host.Run(ctx, c, agenttest.Say(strings.Join(lines, "\n"))) }()
	return func() agenttest.Turn {
		stop()
		return <-ended
	}
}

func (c *chat) awaitText(text string) {
	c.t.Helper()
	harness.Eventually(c.t, "the agent says "+text, func() bool { return strings.Contains(c.host.Text(protocol.AgentChunk), text) })
}

// picked lists the offer's pickers as id=value.
func (c *chat) picked() (picks []string) {
	for _, option := range c.host.Offered().Options {
		picks = append(picks, option.ID+"="+option.Current)
	}
	return picks
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func holds(t *testing.T, text any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(text), want) {
			t.Errorf("want %q in: %v", want, text)
		}
	}
}

func awaitEnd(t *testing.T, pid int64) {
	t.Helper()
	harness.Eventually(t, "the process ends", func() bool { return !agenttest.Alive(int(pid)) })
}
