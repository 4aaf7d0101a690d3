package harness

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
)

// Object is a JSON object.
type Object = map[string]any

// Daemon is a running `serve`.
type Daemon struct {
	*Home
	URL  string // http://127.0.0.1:PORT
	Addr string
	PID  int

	cmd    *exec.Cmd
	stderr lockedBuffer
	exited chan struct{}
}

// Serve starts the daemon and waits until it listens.
func (h *Home) Serve(flags ...string) *Daemon {
	h.T.Helper()
	return h.Start(h.Command(append([]string{"serve"}, flags...)...))
}

// Start runs a command that becomes the daemon, and waits until it listens.
func (h *Home) Start(cmd *exec.Cmd) *Daemon {
	h.T.Helper()
	return h.StartIn(cmd, func(int) string { return h.StateDir })
}

// StartIn is Start for a daemon whose state folder the test finds elsewhere.
func (h *Home) StartIn(cmd *exec.Cmd, stateDir func(pid int) string) *Daemon {
	h.T.Helper()
	d := &Daemon{Home: h, cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = &d.stderr
	Check(h.T, cmd.Start())
	d.PID = cmd.Process.Pid
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	h.T.Cleanup(func() { d.Stop() })
	Eventually(h.T, "the daemon listens", func() bool {
		select {
		case <-d.exited:
			h.T.Fatalf("the daemon exited:\n%s", d.Log())
		default:
		}
		info := gjson.Parse(Read(stateDir(d.PID), "daemon.json"))
		d.URL = info.Get("url").Str
		return int(info.Get("pid").Int()) == d.PID
	})
	d.Addr = strings.TrimPrefix(d.URL, "http://")
	return d
}

// Stop sends SIGTERM and returns the exit code.
func (d *Daemon) Stop() int { return d.signal(syscall.SIGTERM) }

// Kill is kill -9.
func (d *Daemon) Kill() { d.signal(syscall.SIGKILL) }

func (d *Daemon) signal(signal syscall.Signal) int {
	_ = d.cmd.Process.Signal(signal)
	return d.Wait()
}

// Wait waits for the daemon's end and returns its exit code.
func (d *Daemon) Wait() int {
	<-d.exited
	return d.cmd.ProcessState.ExitCode()
}

// Log is what the daemon has written to stderr.
func (d *Daemon) Log() string { return d.stderr.String() }

// Get fetches a path.
func (d *Daemon) Get(path string) (status int, body string) {
	d.T.Helper()
	resp, err := http.Get(d.URL + path)
	Check(d.T, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	Check(d.T, err)
	return resp.StatusCode, string(data)
}

// AwaitHealthy waits until /health gives 200.
func (d *Daemon) AwaitHealthy() {
	d.T.Helper()
	Eventually(d.T, "the daemon is healthy", func() bool {
		status, _ := d.Get("/health")
		return status == http.StatusOK
	})
}

// Curl calls a method with a bare curl, and returns the whole response object.
func (d *Daemon) Curl(method string, params any) gjson.Result {
	d.T.Helper()
	curl := exec.Command("curl", "-sS", d.URL, "-d", "@-")
	curl.Stdin = bytes.NewReader(protocol.MustMarshal(Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
	out := Finish(d.T, curl)
	if out.Code != 0 || !gjson.Valid(out.Stdout) {
		d.T.Fatalf("curl %s: %+v", method, out)
	}
	return gjson.Parse(out.Stdout)
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
