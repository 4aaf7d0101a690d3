package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-acpd/test/script"
)

// Home is one user's home folder and environment.
type Home struct {
	T         testing.TB
	Dir       string
	StateDir  string
	ConfigDir string
	Env       []string // of every command; append to it
}

// NewHome makes an empty home. Whatever runs with it is ended with the test.
func NewHome(t testing.TB) *Home {
	t.Helper()
	dir, err := os.MkdirTemp("", "home")
	Check(t, err)
	h := &Home{
		T:         t,
		Dir:       dir,
		StateDir:  filepath.Join(dir, ".local/state/hermes-acpd"),
		ConfigDir: filepath.Join(dir, ".config/hermes-acpd"),
		Env:       []string{"HOME=" + dir, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "ACP_SERVER_PORT=0"},
	}
	t.Cleanup(func() {
		h.Run("stop")
		for _, pid := range h.Processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if t.Failed() {
			log := Read(h.StateDir, "daemon.log")
			t.Logf("the daemon's log ends:\n%s", log[max(0, len(log)-6000):])
		}
		_ = os.RemoveAll(dir)
	})
	return h
}

// Config appends to the daemon's config.yaml.
func (h *Home) Config(format string, args ...any) *Home {
	path := filepath.Join(h.ConfigDir, "config.yaml")
	Write(h.T, path, Read(path)+fmt.Sprintf(format, args...)+"\n")
	return h
}

// UseBuiltin makes the built-in agent, named "own", the default, on the model "scripted:mock".
// The file then ends inside that agent's entry, so Config can add to it, or add agents.
func (h *Home) UseBuiltin(model *script.Model) *Home {
	return h.Config(`providers:
  scripted: {api: openai, baseUrl: %q, apiKey: scripted-key}
defaultAgent: own
agents:
  - name: own
    model: scripted:mock`, model.URL)
}

// UseHermes puts released Hermes on PATH, configured for the model and for a machine with no network.
func (h *Home) UseHermes(model *script.Model) *Home {
	bin := filepath.Join(h.Dir, "bin")
	Check(h.T, os.MkdirAll(bin, 0o755))
	Check(h.T, os.Symlink(Installed(h.T, ".cache/hermes/bin/hermes"), filepath.Join(bin, "hermes")))
	h.Env = append(h.Env, "PATH="+bin+":/usr/local/bin:/usr/bin:/bin")
	Write(h.T, filepath.Join(h.Dir, ".hermes/config.yaml"), HermesConfig(model))
	return h
}

// HermesConfig is a Hermes config.yaml for the model, with every download and extra model call off.
func HermesConfig(model *script.Model) string {
	return fmt.Sprintf(`model: {provider: custom, base_url: %q, default: mock, api_key: scripted-key, context_length: 128000}
approvals: {mode: manual, timeout: 600}
security: {tirith_enabled: false, allow_lazy_installs: false}
lsp: {enabled: false}
model_catalog: {enabled: false}
curator: {enabled: false}
kanban: {dispatch_in_gateway: false}
memory: {nudge_interval: 0}
skills: {creation_nudge_interval: 0}
agent: {api_max_retries: 1, environment_probe: false, verify_on_stop: false}
auxiliary: {title_generation: {enabled: false}}
`, model.URL)
}

// Command prepares a run of the binary.
func (h *Home) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(), args...)
	cmd.Env, cmd.Dir = h.Env, h.Dir
	return cmd
}

// Output is what a command did.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the binary to its end.
func (h *Home) Run(args ...string) Output { return Finish(h.T, h.Command(args...)) }

// Finish runs a command to its end.
func Finish(t testing.TB, cmd *exec.Cmd) Output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Check(t, cmd.Start())
	_ = cmd.Wait()
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Processes lists the live processes whose environment names this home: all that the test started in it.
func (h *Home) Processes() (pids []int) {
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range environments {
		if strings.Contains("\x00"+Read(path), "\x00HOME="+h.Dir+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
