//go:build deploy

package deploy

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// doesTheMainJob has an installed binary start its daemon for an editor, run a turn on Hermes that
// edits a file and runs a command, and answer curl.
func doesTheMainJob(t *testing.T, binary string) {
	model := script.Start(t)
	model.On("greet", script.Steps(
		script.Use("edit_file", "path", "hello.txt", "old_string", "world", "new_string", "package"),
		script.Use("execute", "command", "cp hello.txt copy.txt"),
		script.Say("Greeted.")))
	h, root := harness.NewHome(t).UseHermes(model), harness.Workspace(t, "hello.txt", "hello, world\n")
	acp := exec.Command(binary, "acp")
	acp.Env, acp.Dir = h.Env, root
	contains(t, editor(t, acp).NewSession(root).Prompt("greet"), "Greeted.")
	contains(t, harness.Read(root, "copy.txt"), "hello, package")

	info := gjson.Parse(harness.Read(h.StateDir, "daemon.json"))
	if running, _ := os.Readlink("/proc/" + info.Get("pid").Raw + "/exe"); running != binary {
		t.Errorf("the daemon is %s", running)
	}
	d := &harness.Daemon{Home: h, URL: info.Get("url").Str}
	contains(t, d.Curl("code/completion", harness.Object{"file_path": "a.py", "prefix": "x = "}).Get("result.completions").Raw, "PONG")
}

func TestPackages(t *testing.T) {
	t.Parallel()
	dist, name := t.TempDir(), strings.ReplaceAll(run(t, harness.Binary(), "--version"), " ", "_")
	build := exec.Command(harness.Repo("scripts/dist"), "linux/"+runtime.GOARCH, dist)
	build.Env = append(os.Environ(), "BINARY="+harness.Binary())
	succeed(t, build)

	t.Run("archive", func(t *testing.T) {
		folder := t.TempDir()
		run(t, "tar", "-C", folder, "-xf", dist+"/"+name+"_linux_"+runtime.GOARCH+".tar.gz")
		contains(t, harness.Read(folder, "hermes-acpd/systemd/user/hermes-acpd.service"), "Type=notify")
		doesTheMainJob(t, folder+"/hermes-acpd/hermes-acpd")
	})

	t.Run("deb", func(t *testing.T) {
		// An empty system, so the dependencies are only read, and this machine supplies them.
		root := harness.Workspace(t, "etc/passwd", "root:x:0:0::/root:/bin/sh\n", "etc/group", "root:x:0:\n", "var/lib/dpkg/updates/.keep", "", "var/lib/dpkg/status", "")
		dpkg := func(args ...string) {
			run(t, "dpkg", append([]string{"--root", root, "--log", root + "/log", "--force-script-chrootless", "--force-depends"}, args...)...)
		}
		deb := dist + "/" + name + "_" + runtime.GOARCH + ".deb"
		contains(t, run(t, "dpkg-deb", "--field", deb, "Depends"), "libc6 (>= 2.")
		dpkg("--install", deb)
		contains(t, harness.Read(root, "etc/passwd"), "hermes-acpd:x:")
		contains(t, run(t, "readlink", root+"/var/lib/hermes-acpd/.config/hermes-acpd"), "/etc/hermes-acpd")
		for _, path := range []string{
			"lib/systemd/system/hermes-acpd.service", "lib/systemd/system/hermes-acpd.socket", "lib/systemd/user/hermes-acpd.service", "lib/systemd/user/hermes-acpd.socket",
			"share/bash-completion/completions/hermes-acpd", "share/zsh/vendor-completions/_hermes-acpd", "share/fish/vendor_completions.d/hermes-acpd.fish",
		} {
			contains(t, harness.Read(root, "usr", path), "hermes-acpd")
		}
		doesTheMainJob(t, root+"/usr/bin/hermes-acpd")
		dpkg("--purge", "hermes-acpd")
		if _, err := os.Stat(root + "/usr/bin/hermes-acpd"); err == nil {
			t.Error("the binary is left after a purge")
		}
	})
}

func TestGoInstallInAClone(t *testing.T) {
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	run(t, "git", "clone", "--quiet", "file://"+harness.Repo(), clone)
	install := exec.Command("go", "install", "./cmd/hermes-acpd")
	install.Env, install.Dir = append(os.Environ(), "GOBIN="+bin), clone
	succeed(t, install)
	harness.Check(t, os.RemoveAll(clone))
	doesTheMainJob(t, bin+"/hermes-acpd")
}
