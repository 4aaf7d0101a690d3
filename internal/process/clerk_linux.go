//go:build amd64 || arm64

package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clerk changes files' modes and times for a sealed command, which builds need and Landlock cannot
// confine. It opens the file, checks where that lies, and changes that very file: so nothing that
// the command does meanwhile can lead it elsewhere.
type clerk struct {
	listener uintptr
	writable []string
}

// notification and response are seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id        uint64
		thread, _ uint32
		call, _   uint32
		_         uint64
		args      [6]uint64
	}
	response struct {
		id, _    uint64
		errno, _ int32
	}
)

func (c clerk) serve() {
	defer unix.Close(int(c.listener)) // the calls then fail, and do not hang
	for {
		var n notification
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, c.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n))); {
		case errno == unix.EINTR, errno == unix.ENOENT && c.hasCallers():
			continue
		case errno != 0:
			return
		}
		answer := response{id: n.id}
		if err := c.perform(n); err != nil {
			errno := unix.EPERM
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer))) // fails if the caller has died
	}
}

func (c clerk) hasCallers() bool {
	state := []unix.PollFd{{Fd: int32(c.listener)}}
	_, _ = unix.Poll(state, 0)
	return state[0].Revents&unix.POLLHUP == 0
}

func (c clerk) perform(n notification) error {
	dir, path, value, flags := int32(n.args[0]), n.args[1], n.args[2], n.args[3]
	switch n.call {
	case sysChmod:
		dir, path, value, flags = unix.AT_FDCWD, n.args[0], n.args[1], 0
	case unix.SYS_FCHMOD:
		path, value, flags = 0, n.args[1], 0
	case unix.SYS_FCHMODAT:
		flags = 0
	}
	fd, err := n.open(dir, path, flags)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	file := fmt.Sprint("/proc/self/fd/", fd)
	if real, err := os.Readlink(file); err != nil || !slices.ContainsFunc(c.writable, func(folder string) bool { return within(folder, real) }) {
		return unix.EPERM
	}
	if n.call != unix.SYS_UTIMENSAT {
		return unix.Chmod(file, uint32(value))
	}
	if value == 0 {
		return unix.UtimesNanoAt(fd, "", nil, unix.AT_EMPTY_PATH)
	}
	var times [2]unix.Timespec
	if raw := unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times)); n.read(value, raw) < len(raw) {
		return unix.EFAULT
	}
	return unix.UtimesNanoAt(fd, "", times[:], unix.AT_EMPTY_PATH)
}

// open finds the file that the caller means by a folder's descriptor and the address of a path.
func (n notification) open(dir int32, address, flags uint64) (int, error) {
	caller := fmt.Sprint("/proc/", n.thread)
	start, how := fmt.Sprint(caller, "/fd/", dir), unix.O_PATH|unix.O_CLOEXEC
	if dir == unix.AT_FDCWD {
		start = caller + "/cwd"
	}
	if address == 0 {
		return unix.Open(start, how, 0)
	}
	buffer := make([]byte, unix.PathMax)
	text, _, whole := bytes.Cut(buffer[:n.read(address, buffer)], []byte{0})
	path := string(text)
	switch {
	case !whole:
		return 0, unix.EFAULT
	case path == "" && flags&unix.AT_EMPTY_PATH != 0:
		return unix.Open(start, how, 0)
	case strings.HasPrefix(path, "/proc/self/"): // as glibc's lchmod spells it
		path = caller + strings.TrimPrefix(path, "/proc/self")
	case path != "" && path[0] != '/':
		path = start + "/" + path
	}
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how |= unix.O_NOFOLLOW
	}
	return unix.Open(path, how, 0)
}

// read copies as much as it can from the caller's memory.
func (n notification) read(address uint64, into []byte) int {
	memory, err := unix.Open(fmt.Sprint("/proc/", n.thread, "/mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(memory)
	count, _ := unix.Pread(memory, into, int64(address))
	return max(count, 0)
}
