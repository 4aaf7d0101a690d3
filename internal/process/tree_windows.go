package process

import (
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a job object, which kills its processes when its only handle, the daemon's, closes.
type tree struct {
	pid  int
	cmd  *exec.Cmd
	kill func()
}

func startTree(cmd *exec.Cmd, path string, spec Spec) (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{cmd: cmd, kill: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	cmd.Path, cmd.Args = path, append([]string{path}, spec.Args...)
	if err := cmd.Start(); err != nil {
		t.kill()
		return nil, err
	}
	t.pid = cmd.Process.Pid
	if err := enrol(job, t.pid); err != nil {
		t.abandon()
		_ = t.wait()
		return nil, err
	}
	return t, nil
}

func enrol(job windows.Handle, pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	child, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(child)
	return windows.AssignProcessToJobObject(job, child)
}

func (t *tree) wait() error {
	defer t.kill()
	return t.cmd.Wait()
}

// terminate kills, since Windows has no gentler signal for a process without a window.
func (t *tree) terminate() { t.kill() }

func (t *tree) abandon() { _ = t.cmd.Process.Kill() }
