package tools

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"hermes-acpd/configs"
	"hermes-acpd/internal/process"
	"hermes-acpd/internal/workspace"
)

const (
	maxRunning = 32 // commands of one session
	maxJobs    = 64 // with those that have ended and were never read
)

// shell runs one session's commands.
type shell struct {
	root    string
	sandbox configs.Sandbox
	private []string
	guest   *Guest

	mu     sync.Mutex
	jobs   []*job
	lastID int
	temp   string // the session's own temporary folder, if it needs one
	closed bool
}

// job is a command, in the foreground or not.
type job struct {
	*process.Process
	id, command string
	output      *output
	sandboxed   bool
	timeout     time.Duration
	timer       *time.Timer
	timedOut    atomic.Bool
}

func (j *job) running() bool {
	select {
	case <-j.Done():
		return false
	default:
		return true
	}
}

// start runs a command, for at most timeout unless that is 0.
func (s *shell) start(command string, env []string, timeout time.Duration) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the session is closed")
	}
	if s.running() >= maxRunning {
		return nil, fmt.Errorf("%d commands are running already: end one with the job tool", maxRunning)
	}
	if len(s.jobs) >= maxJobs {
		oldest := slices.IndexFunc(s.jobs, func(j *job) bool { return !j.running() })
		s.jobs = slices.Delete(s.jobs, oldest, oldest+1)
	}
	spec, err := s.spec(command, env)
	if err != nil {
		return nil, err
	}
	j := &job{command: command, output: newOutput(), sandboxed: spec.Sandbox != nil, timeout: timeout}
	spec.Stdout, spec.Stderr = j.output, j.output
	if j.Process, err = process.Start(spec); err != nil {
		return nil, err
	}
	if timeout > 0 {
		j.timer = time.AfterFunc(timeout, func() {
			j.timedOut.Store(j.running())
			j.Stop(stopGrace)
		})
	}
	s.lastID++
	j.id, s.jobs = strconv.Itoa(s.lastID), append(s.jobs, j)
	return j, nil
}

func (s *shell) spec(command string, env []string) (spec process.Spec, err error) {
	spec = process.Spec{Command: "/bin/sh", Args: []string{"-c", command}, Dir: s.root}
	if runtime.GOOS == "windows" {
		spec.Command, spec.Args = "powershell", []string{"-NoProfile", "-NonInteractive", "-Command", command}
	} else if bash, err := process.LookPath("bash", "", env); err == nil {
		spec.Command = bash // what models write
	}
	// Nobody is there to answer git or to close an editor.
	spec.Env = append(slices.Clone(env), "PWD="+s.root, "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true")
	if s.guest != nil {
		spec.Sandbox = &s.guest.Sandbox
		return spec, nil
	}
	if !s.sandbox.Enabled || !process.CanSandbox() {
		return spec, nil
	}
	if temp := cmp.Or(process.Getenv(env, "TMPDIR"), "/tmp"); s.holdsPrivate(temp) { // then nothing new can be made in it
		if s.temp == "" {
			if s.temp, err = os.MkdirTemp(temp, "acpd-"); err != nil {
				return spec, err
			}
		}
		spec.Env = append(spec.Env, "TMPDIR="+s.temp)
	}
	spec.Sandbox = &process.Sandbox{Writable: s.writable(spec.Env), Private: s.private}
	return spec, nil
}

func (s *shell) holdsPrivate(folder string) bool {
	return slices.ContainsFunc(s.private, func(private string) bool {
		_, below := workspace.Below(workspace.Real(folder), workspace.Real(private))
		return below
	})
}

// writable leaves out entries in the workspace. They add nothing, unless they are links that lead
// out of it, which a command could have made.
func (s *shell) writable(env []string) []string {
	folders, ws := append(process.Scratch(env), s.root), workspace.Folder{Root: s.root}
	for _, listed := range s.sandbox.Writable {
		path := ws.Abs(workspace.ExpandHome(listed))
		if _, inside := workspace.Below(s.root, path); !inside {
			folders = append(folders, path)
		}
	}
	return folders
}

func (s *shell) find(id string) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.jobs, func(j *job) bool { return j.id == id }); i >= 0 {
		return s.jobs[i], nil
	}
	return nil, fmt.Errorf("there is no job %q: it has ended and was reported, or ended with its session", id)
}

// forget drops a job that has ended.
func (s *shell) forget(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.timer != nil {
		j.timer.Stop()
	}
	s.jobs = slices.DeleteFunc(s.jobs, func(other *job) bool { return other == j })
}

func (s *shell) running() (count int) {
	for _, j := range s.jobs {
		if j.running() {
			count++
		}
	}
	return count
}

func (s *shell) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running() > 0
}

func (s *shell) close() {
	s.mu.Lock()
	s.closed = true
	jobs, temp := slices.Clone(s.jobs), s.temp
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, j := range jobs {
		stopping.Go(func() {
			j.Stop(stopGrace)
			s.forget(j)
		})
	}
	stopping.Wait()
	_ = os.RemoveAll(temp)
}
