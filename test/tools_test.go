package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// toolsTurn runs a turn in which the model makes these calls, and returns what it was told.
func toolsTurn(model *script.Model, s *harness.Session, calls ...script.Reply) []string {
	s.T.Helper()
	cue := fmt.Sprintf("<turn %d>", len(model.Requests("")))
	model.On(cue, script.Steps(append(calls, script.Say("done"))...))
	s.Prompt(cue)
	requests := model.Requests(cue)
	return requests[len(requests)-1].Results()
}

func toolsWant(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in %q", part, got)
		}
	}
}

func TestToolsSeeUnsavedBuffers(t *testing.T) {
	model, root := script.Start(t), harness.Workspace(t, "a.txt", "saved\n")
	editor := harness.NewHome(t).UseBuiltin(model).ACP().AnswerAll(protocol.AllowOnce)
	editor.Initialize(harness.Object{"fs": harness.Object{"readTextFile": true, "writeTextFile": true}})
	alias := filepath.Join(t.TempDir(), "alias")
	harness.Check(t, os.Symlink(root, alias))
	var buffers sync.Map
	buffers.Store(alias+"/a.txt", "typed\n")
	editor.Handle(protocol.MethodReadFile, func(params gjson.Result) any {
		text, _ := buffers.LoadOrStore(params.Get("path").Str, "")
		return harness.Object{"content": text}
	})
	editor.Handle(protocol.MethodWriteFile, func(params gjson.Result) any {
		buffers.Store(params.Get("path").Str, params.Get("content").Str)
		return harness.Object{}
	})
	s := editor.NewSession(alias)
	holds := func(want string) {
		t.Helper()
		if got, _ := buffers.Load(alias + "/a.txt"); got != want || harness.Read(root, "a.txt") != "saved\n" {
			t.Errorf("the buffer holds %q and the disk %q", got, harness.Read(root, "a.txt"))
		}
	}

	told := toolsTurn(model, s, script.Use("read_file", "path", "a.txt"), script.Use("read_file", "path", "none.txt"),
		script.Use("edit_file", "path", "a.txt", "old_string", "typed", "new_string", "edited"))
	toolsWant(t, told[0], "typed")
	toolsWant(t, told[1], "does not exist")
	toolsWant(t, editor.Await(protocol.MethodPermission, 1).Get("params.toolCall.content.0").Raw, `"oldText":"typed\n"`, `"newText":"edited\n"`, alias)
	holds("edited\n")
	s.Prompt("/undo")
	holds("typed\n")

	editor.Handle(protocol.MethodPermission, func(params gjson.Result) any {
		buffers.Store(alias+"/a.txt", "typed on\n")
		return harness.Choose(params, protocol.AllowOnce)
	})
	toolsWant(t, toolsTurn(model, s, script.Use("write_file", "path", "a.txt", "content", "x"))[0], "changed since the diff")
	holds("typed on\n")
}

func TestToolsRememberApprovalsNarrowly(t *testing.T) {
	model, root := script.Start(t), harness.Workspace(t)
	home := harness.NewHome(t).UseBuiltin(model)
	d := home.Serve()
	asks := func(want bool, s *harness.Session, answer, command string) {
		t.Helper()
		s.Handle(protocol.MethodPermission, func(gjson.Result) any {
			return harness.Object{"outcome": harness.Object{"outcome": "selected", "optionId": answer}}
		})
		before := len(s.Received(protocol.MethodPermission))
		told := toolsTurn(model, s, script.Use("execute", "command", command))[0]
		asked, refused := len(s.Received(protocol.MethodPermission)) > before, strings.Contains(told, "rejected")
		if asked != want || refused != (want && answer == "reject") {
			t.Errorf("%s: asked is %v, and the model was told %q", command, asked, told)
		}
	}
	s := d.TCP().Initialize(nil).NewSession(root)
	asks(true, s, "session", "echo now")
	asks(true, s, "always", "echo ever")
	asks(false, s, "reject", "echo now")
	asks(true, s, "reject", "echo ever; echo more")
	asks(true, s.NewSession(root), "reject", "echo now")

	d.Stop()
	s = home.Serve().TCP().Initialize(nil).NewSession(root)
	asks(false, s, "reject", "echo ever")
	asks(true, s.NewSession(harness.Workspace(t)), "reject", "echo ever")
	toolsWant(t, home.Run("approvals", "list").Stdout, root, "run echo ever")
	toolsWant(t, home.Run("approvals", "revoke", "--workspace", root, "run echo ever").Stderr, "Revoked 1")
	asks(true, s, "reject", "echo ever")
}

func TestToolsUndoSurvivesARestart(t *testing.T) {
	model, root := script.Start(t), harness.Workspace(t, "old.txt", "caf\xe9\r\none\r\n")
	home := harness.NewHome(t).UseBuiltin(model)
	d := home.Serve()
	s := d.TCP().Initialize(nil).NewSession(root)
	s.Set(protocol.OptionMode, protocol.ModeAcceptEdits)
	toolsTurn(model, s, script.Use("edit_file", "path", "old.txt", "old_string", "one", "new_string", "two"),
		script.Use("write_file", "path", "new.txt", "content", "new"))
	d.Kill()
	s = home.Serve().TCP().Initialize(nil).Load(s)

	harness.Write(t, root+"/new.txt", "mine")
	refusal := s.Wait(s.Send("/undo")).Raw + s.Text(protocol.AgentChunk)
	toolsWant(t, refusal, "new.txt has changed")
	toolsWant(t, harness.Read(root, "old.txt")+harness.Read(root, "new.txt"), "caf\xe9\r\ntwo\r\nmine")

	harness.Write(t, root+"/new.txt", "new")
	toolsWant(t, s.Prompt("/undo"), "old.txt", "new.txt")
	if _, err := os.Stat(root + "/new.txt"); err == nil || harness.Read(root, "old.txt") != "caf\xe9\r\none\r\n" {
		t.Errorf("new.txt: %v; old.txt holds %q", err, harness.Read(root, "old.txt"))
	}
}

func TestToolsOfARealMCPServerStayInTheirSession(t *testing.T) {
	model, root := script.Start(t), harness.Workspace(t)
	home := harness.NewHome(t).UseBuiltin(model)
	d := home.Serve()
	client := d.TCP().Initialize(nil).AnswerAll(protocol.AllowOnce)
	with, without := client.NewSessionWith(harness.Object{"cwd": root, "mcpServers": []protocol.MCPServer{
		{Name: "time", Command: harness.Installed(t, ".cache/mcp-server/bin/mcp-server-time"), Args: []string{"--local-timezone", "UTC"}},
		{Name: "broken", Command: "no-such-program"},
	}}), client.NewSession(root)
	offered := func() bool {
		requests := model.Requests("")
		return strings.Contains(requests[len(requests)-1].Get("tools").Raw, "time__convert_time")
	}
	harness.Eventually(t, "the server's tools are offered", func() bool { return with.Prompt("hello") != "" && offered() })
	toolsWant(t, fmt.Sprint(with.Updates("")), `\"broken\" is down`)

	convert := script.Use("time__convert_time", "source_timezone", "UTC", "time", "03:00", "target_timezone", "Asia/Kolkata")
	toolsWant(t, toolsTurn(model, with, convert)[0], "T08:30:00+05:30")
	if told := toolsTurn(model, without, convert)[0]; offered() || strings.Contains(told, "08:30") {
		t.Errorf("the other session has the tool: %s", told)
	}
	if asked := len(client.Received(protocol.MethodPermission)); asked != 1 {
		t.Errorf("asked %d times", asked)
	}
	d.Kill()
	harness.Eventually(t, "the server has ended with the daemon", func() bool { return len(home.Processes()) == 0 })
}

func TestToolsSandboxHoldsForAnUnprivilegedUser(t *testing.T) {
	const user = 54321
	model := script.Start(t)
	home := harness.NewHome(t).UseBuiltin(model)
	root := filepath.Join(home.Dir, "project")
	harness.Write(t, root+"/README", "")
	harness.Check(t, exec.Command("chown", "-R", fmt.Sprint(user), home.Dir).Run())
	asUser := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Env, cmd.Dir = home.Env, root
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		return cmd
	}
	home.Env = append(home.Env, "ACP_SERVER_TOKEN=the-owners-own-long-token")
	d := home.Start(asUser(home.Command("serve")))
	client := d.TCP().AnswerAll(protocol.AllowOnce)
	client.Call("initialize", harness.Object{"protocolVersion": 1, "token": "the-owners-own-long-token"})
	s := client.NewSession(root)

	const list = `{"jsonrpc":"2.0","id":1,"method":"session/list","params":{}}`
	for command, refusal := range map[string]string{
		"touch ~/file":                                                                  "sandbox.writable",
		"cat " + home.StateDir + "/daemon.json":                                         "Permission denied",
		"cat " + home.ConfigDir + "/config.yaml":                                        "Permission denied",
		"echo '# mine' >> " + home.ConfigDir + "/config.yaml":                           "Permission denied",
		fmt.Sprintf("cat /proc/%d/environ", d.PID):                                      "Permission denied",
		"printenv ACP_SERVER_TOKEN":                                                     "exit code 1",
		"curl -sSf " + d.URL + " -d '" + list + "'":                                     "403",
		"(setsid curl -sSf " + d.URL + " -d '" + list + "' 2>&1 &) | grep result":       "exit code 1",
		"env -u ACP_SERVER_TOKEN " + harness.Binary() + " sessions list | grep project": "exit code 1",
	} {
		toolsWant(t, toolsTurn(model, s, script.Use("execute", "command", command))[0], refusal)
		if out := harness.Finish(t, asUser(exec.Command("sh", "-c", command))); out.Code != 0 {
			t.Errorf("the user cannot run %s either: %+v", command, out)
		}
	}
	toolsWant(t, toolsTurn(model, s, script.Use("execute", "command", "id -u | tee own $(mktemp) ~/.cache/file"))[0]+harness.Read(root, "own"), "54321\n54321\n")
}
