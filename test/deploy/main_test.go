//go:build deploy

// Package deploy tests the units, the image, the manifests, the monitoring and the packages with
// the tools that consume them. `make test-deploy` runs it.
package deploy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func TestMain(m *testing.M) {
	if links, _ := net.Interfaces(); len(links) != 1 {
		fmt.Fprintln(os.Stderr, "These tests add network links and use fixed ports: run them under scripts/offline, as `make test-deploy` does.")
		os.Exit(1)
	}
	os.Exit(harness.Main(m))
}

func tool(t *testing.T, path string) string {
	t.Helper()
	if _, err := os.Stat(harness.Repo(".cache/deploy", path)); err != nil {
		t.Fatalf("%v: scripts/install-deploy installs it", err)
	}
	return harness.Repo(".cache/deploy", path)
}

// succeed runs a command that must exit with 0, and returns its stdout.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out := harness.Finish(t, cmd)
	if out.Code != 0 {
		t.Fatalf("%s: exit %d\n%s%s", cmd, out.Code, out.Stdout, out.Stderr)
	}
	return strings.TrimSpace(out.Stdout)
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	return succeed(t, exec.Command(name, args...))
}

// background runs a command until the test ends, and shows its output if that failed.
func background(t *testing.T, cmd *exec.Cmd) (output func() string) {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	harness.Check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	harness.Check(t, cmd.Start())
	output = func() string { return harness.Read(log.Name()) }
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if text := output(); t.Failed() {
			t.Logf("%s wrote:\n%s", cmd.Path, text[max(0, len(text)-3000):])
		}
	})
	return output
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// runs scripts the model to run a command when it is prompted with the cue, and to answer with its output.
func runs(model *script.Model, cue, command string) {
	model.On(cue, func(r script.Request) script.Reply {
		if r.Step() == 0 {
			return script.Use("execute", "command", command)
		}
		return script.Say(r.Results()...)
	})
}

// editor speaks ACP to a command on its stdio, and approves whatever it asks.
func editor(t *testing.T, cmd *exec.Cmd) *harness.Client {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	return harness.Lines(t, stdout, stdin, func() {
		_ = stdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}).AnswerAll("allow_once").Initialize(nil)
}
