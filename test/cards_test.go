package test

import (
	"strings"
	"testing"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// cardsScreen plays a window's updates into a terminal, and returns its text and its exit.
func cardsScreen(t *testing.T, s *harness.Session) (text, exit string) {
	t.Helper()
	card := s.Updates("tool_call")[0]
	id := card.Get("_meta.terminal_info.terminal_id").Str
	if id == "" || card.Get("_meta.terminal_info.cwd").Str != s.Root {
		t.Fatalf("the card opens no terminal: %s", card)
	}
	for _, update := range s.Updates("tool_call_update") {
		if content := update.Get("content"); content.Exists() && content.Get("0.terminalId").Str != id {
			t.Errorf("an update takes the terminal away: %s", update)
		}
		text += update.Get("_meta.terminal_output.data").Str
		if at := strings.LastIndex(text, "\x1b[3J"); at >= 0 {
			text = text[at+len("\x1b[3J"):]
		}
		exit = update.Get("_meta.terminal_exit.exit_code").Raw
	}
	return text, exit
}

func TestCardsInZed(t *testing.T) {
	t.Parallel()
	model := script.Start(t)
	daemon := harness.NewHome(t).UseBuiltin(model).Serve()
	zed := harness.Object{"_meta": harness.Object{"terminal_output": true}}
	connect := func(t *testing.T, capabilities harness.Object) *harness.Client {
		client := daemon.TCP()
		client.T = t
		return client.Initialize(capabilities).AnswerAll("allow_once")
	}
	same := func(t *testing.T, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	t.Run("a command is shown whole, and its output in a terminal", func(t *testing.T) {
		const command = "echo one\nuntil [ -e go ]; do sleep 0.02; done\nseq 1500; sleep 0.3; printf '\\033]52;c;eA==\\n'; exit 3"
		model.On("run-it", script.Steps(script.Use("execute", "command", command), script.Say("Ran.")))
		s := connect(t, zed).NewSession(harness.Workspace(t))
		turn := s.Send("run-it")
		same(t, s.Await(protocol.MethodPermission, 1).Get("params.toolCall.title").Str, command)
		same(t, s.Await(protocol.MethodPermission, 1).Get("params.toolCall.content").Raw, "[]")
		harness.Eventually(t, "output comes while the command runs", func() bool { text, _ := cardsScreen(t, s); return text == "one\n" })
		harness.Write(t, s.Root+"/go", "")
		s.Wait(turn)

		plain := connect(t, nil).Load(s)
		same(t, plain.Updates("tool_call")[0].Get("[title,_meta]").Raw, `["echo one …"]`)
		updates := plain.Updates("tool_call_update")
		output := updates[len(updates)-1].Get("content.0.content.text").Str
		same(t, output[:6], "one\n1\n")
		for _, window := range []*harness.Session{s, connect(t, zed).Load(s)} {
			text, exit := cardsScreen(t, window)
			same(t, text, strings.ReplaceAll(output, "\x1b", ""))
			same(t, exit, "3")
			same(t, window.Updates("tool_call")[0].Get("title").Str, command)
		}
	})

	t.Run("a command that never ran says why", func(t *testing.T) {
		model.On("run-nothing", script.Steps(script.Use("execute", "command", " "), script.Say("No.")))
		s := connect(t, zed).NewSession(harness.Workspace(t))
		s.Prompt("run-nothing")
		text, exit := cardsScreen(t, s)
		same(t, text+" "+exit, "Error: the command is empty null")
	})

	t.Run("names and file text stay text", func(t *testing.T) {
		model.On("write-it", script.Steps(
			script.Use("write_file", "path", "pkg/__init__.py", "content", "```\n![](x.png)\n"),
			script.Use("read_file", "path", "pkg/__init__.py"),
			script.Use("read_file", "path", "my_file.py"),
			script.Use("grep", "pattern", "`a`*"),
			script.Use("write_todos", "todos", []harness.Object{{"content": "Look"}}), script.Say("Done.")))
		s := connect(t, zed).NewSession(harness.Workspace(t))
		s.Prompt("write-it")
		same(t, s.Await(protocol.MethodPermission, 1).Get("params.toolCall.title").Str, "Write `pkg/__init__.py`")
		for i, title := range []string{"Write `pkg/__init__.py`", "Read `pkg/__init__.py`", "Read my_file.py", "Search for `` `a`* ``", "Update the plan"} {
			same(t, s.Updates("tool_call")[i].Get("title").Str, title)
		}
		changes := s.Updates("tool_call_update")
		same(t, changes[1].Get("[content.#.type,rawOutput]").Raw, `[["diff"],"Created pkg/__init__.py."]`)
		plain := connect(t, nil).Load(s)
		same(t, plain.Updates("tool_call")[0].Get("title").Str, "Write pkg/__init__.py")
		same(t, changes[2].Get("content.0.content.text").Str, "``````\n"+plain.Updates("tool_call_update")[2].Get("content.0.content.text").Str+"``````")
		same(t, s.Prompt("/undo"), "Took back the edits to `pkg/__init__.py`.")
	})

	t.Run("a notice stays text", func(t *testing.T) {
		model.On("fail-it", script.Steps(script.Reply{Status: 400, Error: "no __model__ here"}))
		s := connect(t, zed).NewSession(harness.Workspace(t))
		s.Wait(s.Send("fail-it"))
		if title := connect(t, zed).Load(s).Updates("tool_call")[0].Get("title").Str; !strings.Contains(title, "`__model__`") {
			t.Errorf("the notice reads %q", title)
		}
	})
}
