package test

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// TestHermesOnDemand runs Hermes in a daemon that one project's window has started.
func TestHermesOnDemand(t *testing.T) {
	t.Parallel()
	model := script.Start(t)
	home := harness.NewHome(t).UseHermes(model)
	harness.Write(t, filepath.Join(home.Dir, ".hermes/config.yaml"), strings.Replace(harness.HermesConfig(model), "scripted-key", `"${MODEL_KEY}"`, 1))
	project := harness.Workspace(t, "secrets.py", "raise SystemExit('the project ran inside Hermes')")
	window := func(env ...string) *harness.Session {
		cmd := home.Command("acp")
		cmd.Env = slices.Concat(cmd.Env, env)
		return harness.Launch(t, cmd).Initialize(nil).NewSession(harness.Workspace(t))
	}

	first := window("MODEL_KEY=key-of-a", "PYTHONPATH="+project)
	wantSame(t, "the first window's turn", first.Prompt("first"), "PONG")
	wantSame(t, "a window with the same key", window("MODEL_KEY=key-of-a", "OTHER_API_KEY=unrelated").Prompt("same"), "PONG")
	other := window("MODEL_KEY=key-of-b")
	wantText(t, "a turn with another key", other.Wait(other.Send("foreign")).Get("error.message").Str, "MODEL_KEY", ".env")
	wantText(t, "an action with another key", other.Try(protocol.MethodCompletion, harness.Object{"file_path": "a.py", "prefix": "foreign = "}).Get("error.message").Str, "MODEL_KEY")
	wantSame(t, "requests on the first window's key", len(model.Requests("foreign")), 0)

	for _, pid := range home.Processes() {
		if strings.Contains(harness.Read("/proc", strconv.Itoa(pid), "comm"), "hermes\n") {
			harness.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
		}
	}
	wantSame(t, "a turn on a Hermes that hangs", first.Prompt("hung"), "PONG")
	wantText(t, "the log", harness.Read(home.StateDir, "daemon.log"), "did not answer")
	wantText(t, "its history", model.Requests("hung")[0].Body, "first")
}
