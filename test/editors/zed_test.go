//go:build editors

package editors

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// zedUser is nobody: Zed does not run as root.
const zedUser = 65534

// zedDesktop is Zed on a screen of its own.
type zedDesktop struct {
	*harness.Home
	root string
}

// command prepares a program to run as Zed's user, as the daemon that Zed starts does.
func (z *zedDesktop) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = z.Env, z.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: zedUser, Gid: zedUser}}
	return cmd
}

func (z *zedDesktop) run(program string, args ...string) string {
	z.T.Helper()
	out := harness.Finish(z.T, z.command(program, args...))
	if out.Code != 0 {
		z.T.Fatalf("%s %s: %+v", program, args, out)
	}
	return out.Stdout
}

func (z *zedDesktop) start(cmd *exec.Cmd) {
	harness.Check(z.T, cmd.Start())
	z.T.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
}

// photograph saves the screen if SCREENSHOTS names a folder.
func (z *zedDesktop) photograph(name string) {
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		time.Sleep(2 * time.Second) // only for the picture
		harness.Write(z.T, filepath.Join(folder, name+".png"), z.run("import", "-window", "root", "png:-"))
	}
}

func startZed(t *testing.T, home *harness.Home, source string) *zedDesktop {
	z := &zedDesktop{home, filepath.Join(home.Dir, "calc")}
	harness.Write(t, filepath.Join(z.root, "calc.py"), source)
	harness.Write(t, filepath.Join(z.Dir, ".config/zed/settings.json"), printedSettings(home, "zed"))
	harness.Write(t, filepath.Join(z.Dir, ".config/zed/global_settings.json"), `{
		"telemetry": {"diagnostics": false, "metrics": false}, "auto_update": false, "auto_install_extensions": {"html": false},
		"session": {"trust_all_worktrees": true}, "edit_predictions": {"provider": "none"}, "enable_language_server": false}`)
	harness.Write(t, filepath.Join(z.Dir, ".config/zed/keymap.json"), `[{"bindings": {
		"f6": ["agent::NewExternalAgentThread", {"agent": {"custom": {"name": "Hermes"}}}], "f7": "agent::AllowOnce"}}]`)
	harness.Check(t, filepath.WalkDir(z.Dir, func(path string, _ os.DirEntry, _ error) error { return os.Lchown(path, zedUser, zedUser) }))

	screen := exec.Command("Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-nolisten", "unix")
	number, err := screen.StdoutPipe()
	harness.Check(t, err)
	z.start(screen)
	display, err := bufio.NewReader(number).ReadString('\n')
	harness.Check(t, err)
	z.Env = append(z.Env, "DISPLAY=:"+strings.TrimSpace(display), "SHELL=/bin/sh", "XDG_RUNTIME_DIR="+z.Dir,
		"XKB_CONFIG_ROOT=/usr/share/X11/xkb", "ZED_ALLOW_EMULATED_GPU=1",
		"VK_ICD_FILENAMES="+harness.Installed(t, ".cache/editors/mesa/share/vulkan/icd.d/lvp_icd.x86_64.json"))
	z.start(z.command("openbox"))
	z.start(z.command(harness.Installed(t, ".cache/editors/zed/lib/zed/zed-editor"), z.root, filepath.Join(z.root, "calc.py")))
	t.Cleanup(func() {
		if t.Failed() {
			z.photograph("zed-failed")
		}
	})
	var window string
	harness.Eventually(t, "Zed shows the file", func() bool {
		window = strings.TrimSpace(harness.Finish(t, z.command("xdotool", "search", "--onlyvisible", "--name", "calc.py")).Stdout)
		return window != ""
	})
	z.run("xdotool", "windowmove", window, "0", "0", "windowsize", window, "1400", "880", "windowfocus", window)
	return z
}

// pressUntil repeats a key, since nothing tells when Zed has drawn what the key is for.
func (z *zedDesktop) pressUntil(key, what string, holds func() bool) {
	z.T.Helper()
	var pressed time.Time
	harness.Eventually(z.T, what, func() bool {
		if holds() {
			return true
		}
		if time.Since(pressed) > 4*time.Second {
			z.run("xdotool", "key", key)
			pressed = time.Now()
		}
		return false
	})
}

func (z *zedDesktop) status() gjson.Result {
	return gjson.Parse(harness.Finish(z.T, z.command(harness.Binary(), "status", "--json")).Stdout)
}

func TestZed(t *testing.T) {
	const source = "def add(a, b):\n    return a - b\n"
	model := script.Start(t)
	edit := script.Use("edit_file", "path", "calc.py", "old_string", "a - b", "new_string", "a + b")
	edit.Chunks = []string{"`add` subtracts. ", "I will **fix** it."}
	model.On("fix add", script.Steps(script.Use("read_file", "path", "calc.py"), edit, script.Say("Now `add` adds.")))
	z := startZed(t, harness.NewHome(t).UseBuiltin(model), source)

	z.pressUntil("F6", "Zed has opened a session", func() bool { return z.status().Get("sessions").Int() > 0 })
	time.Sleep(2 * time.Second) // nothing tells when its message box takes keys
	z.run("xdotool", "type", "--delay", "40", "Please fix add")
	z.pressUntil("Return", "the model is asked", func() bool { return len(model.Requests("fix add")) > 0 })

	// The test is another user than Zed, so it needs the token.
	owner := harness.NewHome(t)
	owner.Env = append(owner.Env, "ACP_SERVER_URL="+z.status().Get("url").Str, "ACP_SERVER_TOKEN="+strings.TrimSpace(z.run(harness.Binary(), "token", "show")))
	onlooker := owner.ACP().Initialize(nil)
	session := onlooker.Call("session/list", harness.Object{}).Get("sessions.0.sessionId").Str
	state := func() string {
		return onlooker.Call("_hermes-acpd/session/info", harness.Object{"sessionId": session}).Get("_meta.hermes-acpd.state").Str
	}
	harness.Eventually(t, "the edit waits for approval", func() bool { return state() == "waiting" })
	z.photograph("zed-approval")
	if harness.Read(z.root, "calc.py") != source {
		t.Fatal("the file changed before the approval")
	}
	z.pressUntil("F7", "the turn has ended", func() bool { return state() == "idle" })
	z.photograph("zed-turn")
	if saved := harness.Read(z.root, "calc.py"); saved != strings.Replace(source, "-", "+", 1) {
		t.Errorf("the file has %q", saved)
	}
	showInConsole(owner, session, "Please fix add", "subtracts", "calc.py", "adds.")
}
