package acp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
)

const askPermission = `call session/request_permission {"toolCall":{"toolCallId":"1","locations":[{"path":"f"}]},"options":[{"optionId":"sure","name":"Sure","kind":"allow_once"}]`

func TestPermissionsReachTheHost(t *testing.T) {
	r, root := start(t, fake()), t.TempDir()
	c, bystander := open(t, r, specIn(root)), open(t, r, specIn(root))
	c.host.OnAsk = func(_ context.Context, _ string, params protocol.Raw) (protocol.Raw, error) {
		equal(t, gjson.GetBytes(params, "toolCall.locations.0.path").Str, root+"/f")
		return protocol.Marshal(harness.Choose(gjson.ParseBytes(params), protocol.AllowOnce))
	}
	defer bystander.begin("say working", "wait")()
	bystander.awaitText("working")
	responses := c.calls(askPermission+"}", `update {"sessionUpdate":"tool_call","toolCallId":"task"}`, askPermission+`,"sessionId":"a-sub-agent"}`)
	for _, response := range responses[:2] {
		equal(t, response.Get("result.outcome.optionId").Str, "sure")
	}
}

func TestACancelWithdrawsTheQuestion(t *testing.T) {
	c := open(t, start(t, fake()), specIn(t.TempDir()))
	asked := make(chan struct{})
	c.host.OnAsk = func(ctx context.Context, _ string, _ protocol.Raw) (protocol.Raw, error) {
		close(asked)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	cancel := c.begin(askPermission+"}", askPermission+"}")
	<-asked
	equal(t, cancel().Stop, protocol.Cancelled)
	equal(t, c.say("say next"), "next") // this agent cannot resume, so it confirmed the cancel
}

func TestWithoutAWindowEveryRequestIsAnswered(t *testing.T) {
	responses := open(t, start(t, fake()), specIn(t.TempDir())).calls(
		`call elicitation/create {"mode":"form","message":"Name?"}`, `call _vendor/ask {}`, `call session/unknown {}`, `call terminal/output {"terminalId":"of-a-closed-window"}`)
	equal(t, responses[0].Get("result.action").Str, "cancel")
	equal(t, []int64{responses[1].Get("error.code").Int(), responses[2].Get("error.code").Int()}, []int64{-32601, -32601})
	holds(t, responses[3].Get("error.message"), "window", "closed")
}

func TestFilesOnDisk(t *testing.T) {
	root, outside := harness.Workspace(t, "f", "\ufeffone\r\ntwo\r\nthree"), harness.Workspace(t, "secret", "x")
	harness.Check(t, os.Symlink(outside, root+"/link"))
	responses := open(t, start(t, fake()), specIn(root)).calls(
		`call fs/read_text_file {"path":"`+root+`/f","line":2,"limit":1}`,
		`call fs/read_text_file {"path":"f","line":9,"limit":null}`,
		`call fs/read_text_file {"path":"absent"}`,
		`call fs/write_text_file {"path":"f","content":"é\r\n"}`,
		`call fs/write_text_file {"path":"new/g","content":"g"}`,
		`call fs/read_text_file {"path":"link/secret"}`,
		`call fs/write_text_file {"path":"link/secret","content":"y"}`,
		`call fs/write_text_file {"path":"`+outside+`/secret","content":"y"}`)
	equal(t, []string{responses[0].Get("result").Raw, responses[1].Get("result").Raw}, []string{`{"content":"two\r\n"}`, `{"content":""}`})
	equal(t, responses[2].Get("error.code").Int(), -32002)
	equal(t, []string{harness.Read(root, "f"), harness.Read(root, "new/g"), harness.Read(outside, "secret")}, []string{"\ufeffé\r\n", "g", "x"})
	for _, response := range responses[5:8] {
		holds(t, response.Get("error.message"), "outside the workspace")
	}
}

func TestFilesThroughAWindow(t *testing.T) {
	root := harness.Workspace(t, "f", "saved")
	c := open(t, start(t, fake()), specIn(root))
	c.host.OnAsk = func(_ context.Context, method string, params protocol.Raw) (protocol.Raw, error) {
		if method == protocol.MethodWriteFile {
			return nil, errors.New("the buffer is read-only")
		}
		return protocol.Marshal(object{"content": map[string]string{root + "/f": "unsaved"}[gjson.GetBytes(params, "path").Str]})
	}
	responses := c.calls(`call fs/read_text_file {"path":"f"}`, `call fs/read_text_file {"path":"absent"}`, `call fs/write_text_file {"path":"f","content":"x"}`)
	equal(t, responses[0].Get("result.content").Str, "unsaved")
	equal(t, responses[1].Get("error.code").Int(), -32002)
	holds(t, responses[2].Get("error.message"), "read-only")
	equal(t, harness.Read(root, "f"), "saved")
}

func TestTerminalInTheDaemon(t *testing.T) {
	const terminal = ` {"terminalId":"$TERMINAL"}`
	root := t.TempDir()
	c := open(t, start(t, fake()), specIn(root))
	responses := c.calls(
		`call terminal/create {"command":"cat; pwd; echo $WHO >&2; exit 7","env":[{"name":"WHO","value":"me"}]}`,
		`update {"sessionUpdate":"tool_call","toolCallId":"1","content":[{"type":"terminal","terminalId":"$TERMINAL"}]}`,
		"call terminal/wait_for_exit"+terminal, "call terminal/output"+terminal, "call terminal/release"+terminal, "call terminal/output"+terminal,
		`call terminal/create {"command":"printf","args":["ééé"],"outputByteLimit":3}`, "call terminal/wait_for_exit"+terminal, "call terminal/output"+terminal)
	equal(t, responses[1].Get("result.exitCode").Int(), 7)
	equal(t, responses[2].Get("result.[output,truncated,exitStatus.exitCode]").Raw, `["`+root+`\nme\n",false,7]`)
	equal(t, responses[4].Get("error.code").Int(), -32002)
	equal(t, responses[7].Get("result.[output,truncated]").Raw, `["é",true]`)
	equal(t, c.host.Updates(protocol.ToolStarted)[0].Get("content.0.type").Str, "content")
	holds(t, fmt.Sprintf("%s", c.host.Updates(protocol.ToolChanged)), root+`\nme`)

	cancel := c.begin(`call terminal/create {"command":"echo $$ > pid; sleep 1000"}`, "call terminal/wait_for_exit"+terminal)
	harness.Eventually(t, "the command runs", func() bool { return strings.HasSuffix(harness.Read(root, "pid"), "\n") })
	equal(t, cancel().Stop, protocol.Cancelled)
	awaitEnd(t, gjson.Parse(harness.Read(root, "pid")).Int())
}
