// Package process starts child processes whose whole tree ends with them, and with the daemon.
//
// On Unix each child has a keeper: this same binary, run again and taken over by this package's
// init. The keeper adopts whatever the child leaves behind, and kills it all when the child exits
// or the link to the daemon closes, as it does even after kill -9. On Windows a job object does that.
package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// Spec describes a child.
type Spec struct {
	Command string // looked up in Env's PATH; with a slash, relative to Dir
	Args    []string
	Dir     string
	Env     []string // the whole environment; the daemon's own secrets are taken out
	Stdin   io.Reader
	Stdout  io.Writer // must not block for good, since Done waits for the last write
	Stderr  io.Writer
	Sandbox *Sandbox // nil for none
}

// Process is a child and all that it starts. When the child exits, the rest is killed.
type Process struct {
	tree *tree
	done chan struct{}
	err  error
	code int
}

// patience bounds the waits for what should be immediate: a kill, and the last output.
const patience = 2 * time.Second

// Start starts a child. A missing program is an exec.ErrNotFound or an fs.ErrNotExist.
func Start(spec Spec) (*Process, error) {
	if spec.Sandbox != nil && spec.Sandbox.Sealed && !CanSeal() {
		return nil, errCannotSeal
	}
	if spec.Dir != "" {
		if _, err := os.Stat(spec.Dir); err != nil {
			return nil, fmt.Errorf("cannot start %s in its folder: %w", spec.Command, err)
		}
	}
	path, err := LookPath(spec.Command, spec.Dir, spec.Env)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Dir: spec.Dir, Env: withoutSecrets(spec.Env),
		Stdout: spec.Stdout, Stderr: spec.Stderr, WaitDelay: patience,
	}
	if err := feed(cmd, spec.Stdin); err != nil {
		return nil, err
	}
	t, err := startTree(cmd, path, spec)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", spec.Command, err)
	}
	p := &Process{tree: t, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = t.wait()
		p.code = cmd.ProcessState.ExitCode()
	}()
	return p, nil
}

// feed connects stdin. It does not leave the copying to exec, whose Wait would wait for the reader.
func feed(cmd *exec.Cmd, stdin io.Reader) error {
	if _, isFile := stdin.(*os.File); isFile || stdin == nil {
		cmd.Stdin = stdin
		return nil
	}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(pipe, stdin)
		_ = pipe.Close()
	}()
	return nil
}

// StartPiped starts a child that speaks a protocol on stdio. The caller closes both pipes.
// What the child wrote can still be read after its end; then comes EOF.
func StartPiped(spec Spec) (p *Process, stdin, stdout *os.File, err error) {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		_ = stdin.Close()
		return nil, nil, nil, err
	}
	defer childOut.Close()
	spec.Stdin, spec.Stdout = childIn, childOut
	if p, err = Start(spec); err != nil {
		_, _ = stdin.Close(), stdout.Close()
		return nil, nil, nil, err
	}
	return p, stdin, stdout, nil
}

// Pid is the child's process id.
func (p *Process) Pid() int { return p.tree.pid }

// Done is closed when the whole tree has ended and its output is written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for Done. An exit code other than 0 is an *exec.ExitError.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// ExitCode waits for Done. As in a shell, an end by a signal gives 128 plus its number.
func (p *Process) ExitCode() int {
	<-p.done
	return p.code
}

// Stop sends the tree SIGTERM, kills it after grace (at once for 0), and waits for Done.
// It may be called repeatedly and concurrently.
func (p *Process) Stop(grace time.Duration) {
	if grace > 0 && p.endsAfter(p.tree.terminate, grace) {
		return
	}
	if !p.endsAfter(p.tree.kill, patience) {
		p.tree.abandon()
		<-p.done
	}
}

func (p *Process) endsAfter(step func(), wait time.Duration) bool {
	select {
	case <-p.done:
		return true
	default:
		step()
	}
	select {
	case <-p.done:
		return true
	case <-time.After(wait):
		return false
	}
}
