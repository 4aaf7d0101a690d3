//go:build editors

package editors

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// installedPath is where the binary lies for `setup`: in a folder whose name needs quoting everywhere.
func installedPath(home *harness.Home) string {
	return filepath.Join(home.Dir, `my "tools" \ it's é$x`, "hermes-acpd")
}

// printedSettings is what `setup` prints for an editor.
func printedSettings(home *harness.Home, editor string, flags ...string) string {
	home.T.Helper()
	path := installedPath(home)
	if harness.Check(home.T, os.MkdirAll(filepath.Dir(path), 0o755)); !isThere(path) {
		harness.Check(home.T, os.Symlink(harness.Binary(), path))
	}
	cmd := exec.Command(path, append([]string{"setup", editor}, flags...)...)
	cmd.Env, cmd.Dir = home.Env, home.Dir
	out := harness.Finish(home.T, cmd)
	if out.Code != 0 || strings.TrimSpace(out.Stderr) == "" {
		home.T.Fatalf("setup %s: %+v", editor, out)
	}
	return out.Stdout
}

func isThere(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// No JetBrains IDE can be run here, so this launches the agent as the printed settings say.
func TestSetupJetBrains(t *testing.T) {
	home := harness.NewHome(t).UseBuiltin(script.Start(t))
	harness.Check(t, os.Rename(filepath.Join(home.ConfigDir, "config.yaml"), filepath.Join(home.Dir, "my own.yaml")))
	settings := printedSettings(home, "jetbrains", "--config", "my own.yaml")
	if !gjson.Valid(settings) {
		t.Fatal(settings)
	}
	cmd := exec.Command(gjson.Get(settings, "agent_servers.Hermes.command").Str)
	for _, arg := range gjson.Get(settings, "agent_servers.Hermes.args").Array() {
		cmd.Args = append(cmd.Args, arg.Str)
	}
	cmd.Env, cmd.Dir = home.Env, harness.Workspace(t)
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	editor := harness.Lines(t, stdout, stdin, func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	if said := editor.Initialize(nil).NewSession(cmd.Dir).Prompt("ping"); said != "PONG" {
		t.Errorf("the agent said %q", said)
	}
}

func TestSetupNames(t *testing.T) {
	home := harness.NewHome(t)
	if settings := printedSettings(home, "vscode"); gjson.Get(settings, `hermesAgentAcp\.server\.command`).Str != installedPath(home) {
		t.Error(settings)
	}
	for _, args := range [][]string{{"setup"}, {"setup", "notepad"}, {"setup", "zed", "helix"}} {
		if out := home.Run(args...); out.Code != 1 || out.Stdout != "" || !strings.Contains(out.Stderr, "neovim") {
			t.Errorf("%s: %+v", args, out)
		}
	}
}
