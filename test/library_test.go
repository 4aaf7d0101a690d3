package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// TestExamplesInAnotherModule builds the examples as a user's own module, and talks to each.
func TestExamplesInAnotherModule(t *testing.T) {
	module := t.TempDir()
	harness.Check(t, os.CopyFS(module, os.DirFS(harness.Repo("examples"))))
	harness.Write(t, filepath.Join(module, "go.sum"), harness.Read(harness.Repo("go.sum")))
	harness.Write(t, filepath.Join(module, "go.mod"), strings.Replace(harness.Read(harness.Repo("go.mod")), "module hermes-acpd",
		"module example.com/mine\nrequire hermes-acpd v0.0.0\nreplace hermes-acpd => "+harness.Repo(), 1))
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", "bin/", "./...")
	build.Dir = module
	if out := harness.Finish(t, build); out.Code != 0 {
		t.Fatal(out.Stderr)
	}

	model := script.Start(t)
	home := harness.NewHome(t)
	home.Env = append(home.Env, "OPENAI_API_KEY=scripted-key", "OPENAI_BASE_URL="+model.URL)
	example := func(name string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(module, "bin", name))
		cmd.Env = home.Env
		return cmd
	}
	for _, c := range []struct {
		name   string
		call   script.Reply
		result string
		system string
	}{
		{"tool", script.Use("count_words", "text", "one two three"), "3", "You edit prose."},
		{"tool", script.Use("count_words", "text", 7), "schema", "You edit prose."},
		{"middleware", script.Use("execute", "command", "git push"), "Leave pushing to the user.", "Write British English."},
		{"files", script.Use("read_file", "path", "/handbook/releases.md"), "We release on Tuesdays.", "/handbook"},
	} {
		cue := c.name + c.result
		model.On(cue, script.Steps(c.call, script.Say("done")))
		s := harness.Launch(t, example(c.name)).Initialize(nil).NewSession(harness.Workspace(t))
		wantSame(t, c.name+"'s answer", s.Prompt(cue), "done")
		last := model.Requests(cue)[1]
		wantText(t, c.name+"'s tool result", last.Results()[0], c.result)
		wantText(t, c.name+"'s system prompt", last.System(), c.system)
	}
	wantText(t, "the derived schema", model.Requests("tool3")[0].Get("tools").Raw, "the text whose words are counted")

	d := home.Start(example("action"))
	wantSame(t, "the action", d.Curl("text/slug", harness.Object{"title": "Hello  World"}).Get("result.slug").Str, "hello-world")
	wantText(t, "a missing field", d.Curl("text/slug", harness.Object{}).Get("error").Raw, "-32602", "title")
	wantText(t, "the list of actions", d.Curl("initialize", harness.Object{}).Get("result.capabilities.actions").Raw, "text/slug")
}
