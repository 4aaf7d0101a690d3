//go:build vm

// Package vm tests the .deb and its units under a real systemd. It changes the system that it runs
// on, so scripts/systemd-vm runs it in a virtual machine.
package vm

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const deb = "/opt/hermes-acpd.deb"

func TestMain(m *testing.M) {
	if !strings.Contains(harness.Read("/proc/cmdline"), "vm-test.service") {
		fmt.Println("This is not the virtual machine: run `make test-systemd`.")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// sh runs a script that must succeed, and whose output must hold the parts.
func sh(t *testing.T, script string, parts ...string) {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	contains(t, string(out), parts...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// until waits for a script to succeed, with the patience that emulation needs.
func until(t *testing.T, script string) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); exec.Command("sh", "-ec", script).Run() != nil; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for:", script)
		}
	}
}

func setUp(t *testing.T) *script.Model {
	sh(t, "dpkg --install "+deb)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := exec.Command("journalctl", "--no-pager", "-n", "50").Output()
			t.Log(string(log))
		}
	})
	model := script.Start(t)
	model.On("run:", func(r script.Request) script.Reply {
		if r.Step() == 0 {
			return script.Use("execute", "command", r.Prompt()[strings.LastIndex(r.Prompt(), "run:")+len("run:"):])
		}
		return script.Say(r.Results()...)
	})
	return model
}

func editor(t *testing.T, user string) *harness.Client {
	cmd := exec.Command("sudo", "-u", user, "hermes-acpd", "acp")
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	return harness.Lines(t, stdout, stdin, func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}).AnswerAll("allow_once").Initialize(nil)
}

const ping = `curl -sS 127.0.0.1:3000 -d '{"jsonrpc":"2.0","id":1,"method":"ping"}'`

// checkConfined shows that commands work, under the unit's filter and in the sandbox, and that the
// guard tells them from the owner.
func checkConfined(t *testing.T, user string, session *harness.Session) {
	t.Helper()
	sh(t, "sudo -u "+user+" "+ping, `"result"`)
	sh(t, ping, "Authentication required")
	contains(t, session.Prompt("run: echo made >file && cat file; grep Seccomp: /proc/self/status; touch ~/outside; "+ping),
		"made", "Seccomp:\t2", "outside': Permission denied", "may not call it")
}

func TestSystemUnit(t *testing.T) {
	model := setUp(t)
	harness.Write(t, "/var/lib/hermes-acpd/.hermes/config.yaml", harness.HermesConfig(model))
	sh(t, "chown -R hermes-acpd: /var/lib/hermes-acpd/.hermes; echo 'server: {drainTimeout: 2m}' >/etc/hermes-acpd/config.yaml")
	sh(t, "systemctl enable --now hermes-acpd.socket; systemctl is-active hermes-acpd.service || true", "inactive")
	until(t, "curl -f 127.0.0.1:3000/health")
	sh(t, "systemctl status hermes-acpd.service", "active (running)", "Listening at http://127.0.0.1:3000")
	sh(t, ping+` -H "Authorization: Bearer $(sudo -u hermes-acpd hermes-acpd token show)"`, `"result"`)

	session := editor(t, "hermes-acpd").NewSession("/srv/hermes-acpd")
	checkConfined(t, "hermes-acpd", session)

	// The drain outlasts systemd's own patience, because the daemon asks for more.
	sh(t, `mkdir /etc/systemd/system/hermes-acpd.service.d; cd /etc/systemd/system/hermes-acpd.service.d
		printf '[Service]\nTimeoutStopSec=3\nWatchdogSec=20\n' >test.conf; systemctl daemon-reload`)
	turn := session.Send("run: touch started; sleep 8; touch finished")
	until(t, "test -e /srv/hermes-acpd/started")
	sh(t, "systemctl stop hermes-acpd.service; ls /srv/hermes-acpd; systemctl show -p Result hermes-acpd.service", "finished", "Result=success")
	contains(t, session.Wait(turn).Raw, "end_turn")
	session.Close()

	sh(t, "sudo -u hermes-acpd hermes-acpd stop; systemctl start hermes-acpd.service; systemctl kill --kill-whom=main -s STOP hermes-acpd.service")
	until(t, "journalctl -u hermes-acpd.service | grep 'Watchdog timeout'")
	sh(t, "curl -sS --retry 5 --retry-all-errors 127.0.0.1:3000/health/live", "ok")
	sh(t, "dpkg --remove hermes-acpd; systemctl is-active hermes-acpd.socket hermes-acpd.service | xargs", "inactive inactive")
}

func TestUserUnit(t *testing.T) {
	model := setUp(t)
	sh(t, "useradd -m ada; loginctl enable-linger ada; mkdir /home/ada/project")
	harness.Write(t, "/home/ada/.config/hermes-acpd/config.yaml",
		"providers: {scripted: {api: openai, baseUrl: '"+model.URL+"'}}\nagents: [{name: own, model: 'scripted:mock'}]\n")
	sh(t, "chown -R ada: /home/ada")
	const systemctl = "sudo -u ada XDG_RUNTIME_DIR=/run/user/$(id -u ada) systemctl --user "
	const serves = `test "$(sudo -u ada hermes-acpd status --json | grep -oP '"pid": \K\d+')" = "$(` + systemctl + `show --value -p MainPID hermes-acpd)"`
	until(t, systemctl+"is-active default.target")

	// The editor has started a daemon of its own by the time that the unit is enabled.
	session := editor(t, "ada").NewSession("/home/ada/project")
	contains(t, session.Prompt("hello"), "PONG")
	sh(t, systemctl+"enable --now hermes-acpd.socket")
	sh(t, serves)
	checkConfined(t, "ada", session)

	sh(t, systemctl+"restart hermes-acpd.service")
	contains(t, session.Prompt("hello"), "PONG")
	sh(t, serves)
	session.Close()
	sh(t, "sudo -u ada hermes-acpd stop")
	until(t, systemctl+"is-active hermes-acpd.service | grep inactive")
	contains(t, editor(t, "ada").Load(session).Prompt("hello"), "PONG")
	sh(t, serves)
}
