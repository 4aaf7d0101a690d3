//go:build amd64 || arm64

package process

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CanSeal reports whether a Sandbox can be sealed. That needs Landlock 6 (Linux 6.12), which keeps
// signals inside.
func CanSeal() bool { return landlockVersion() >= 6 }

// sealThread closes what Landlock leaves open between processes of one account, for the calling
// thread and what it starts. Another thread then serves their changes of modes and times.
func sealThread(writable []string) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	if sets != [2]unix.CapUserData{} {
		if err := unix.Capset(&header, &new([2]unix.CapUserData)[0]); err != nil {
			return os.NewSyscallError("capset", err)
		}
	}
	code := sealFilter()
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	go clerk{listener, writable}.serve() // ends with the keeper
	return nil
}

// filter is a seccomp program, or a part of one.
type filter []unix.SockFilter

func sealFilter() filter {
	const number, arch = 0, 4 // offsets in seccomp_data
	allow, forbid, absent := verdict(unix.SECCOMP_RET_ALLOW), failure(unix.EPERM), failure(unix.ENOSYS)
	ifZero := func(arg uint32, then filter) filter { return slices.Concat(loadArgument(arg), when(then, 0), forbid) }
	return slices.Concat(
		load(arch), jump(unix.BPF_JEQ, auditArch, 1, 0), absent,
		// Later calls have older twins, to which programs fall back. This also covers the x32 ABI.
		load(number), jump(unix.BPF_JGT, unix.SYS_MSEAL, 0, 1), absent,
		when(absent, unix.SYS_IO_URING_SETUP), // its operations pass no filter

		// Landlock does not cover a file's attributes.
		when(verdict(unix.SECCOMP_RET_USER_NOTIF), sysChmod, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT),
		when(forbid, append(legacyAttributeCalls(), unix.SYS_FCHOWN, unix.SYS_FCHOWNAT)...),
		when(failure(unix.ENOTSUP), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR),
		when(forbid, unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_FANOTIFY_MARK), // a watch tells the names in any folder

		// A Unix socket, such as systemd's or Docker's, can start programs outside. So can one of a pair of datagram sockets.
		when(slices.Concat(loadArgument(0), when(allow, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK), failure(unix.EACCES)), unix.SYS_SOCKET),
		when(slices.Concat(loadArgument(1), mask(0xf), when(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET), failure(unix.EACCES)), unix.SYS_SOCKETPAIR),

		// These are shared by all processes of an account, or act on any of them.
		when(absent, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK, unix.SYS_IOPRIO_SET,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL),
		when(ifZero(0, allow), unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR),
		when(ifZero(0, ifZero(1, allow)), unix.SYS_SETPRIORITY),
		allow,
	)
}

// when runs then, which must end in a verdict, if the loaded value is one of these.
func when(then filter, values ...uint32) (code filter) {
	for i, value := range values {
		rest, otherwise := len(values)-1-i, 0
		if rest == 0 {
			otherwise = len(then)
		}
		code = append(code, jump(unix.BPF_JEQ, value, rest, otherwise)...)
	}
	return append(code, then...)
}

func jump(test uint16, value uint32, yes, no int) filter {
	return filter{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(yes), Jf: uint8(no)}}
}

func load(offset uint32) filter {
	return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// loadArgument loads the lower half, which is all of an int.
func loadArgument(n uint32) filter { return load(16 + 8*n) }

func mask(bits uint32) filter {
	return filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}
func verdict(action uint32) filter    { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }
func failure(errno unix.Errno) filter { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
