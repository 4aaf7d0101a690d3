package rpc

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// nonBlocking returns a write to w that never waits, or nil if w is no socket or file. It works on
// inherited descriptors too, whose blocking mode is not ours to change. An error counts as no
// progress, and the ordinary write that follows reports it.
func nonBlocking(w io.Writer) func([]byte) int {
	raw := descriptor(w)
	if raw == nil {
		return nil
	}
	return func(p []byte) (n int) {
		_ = raw.Write(func(fd uintptr) bool {
			n, _ = unix.Pwritev2(int(fd), [][]byte{p}, -1, unix.RWF_NOWAIT)
			return true
		})
		return max(n, 0)
	}
}

// hasHungUp tells a peer that has gone from one that has only finished sending. Pipes and Unix
// sockets show the difference; TCP does not.
func hasHungUp(w io.Writer) (gone bool) {
	if raw := descriptor(w); raw != nil {
		_ = raw.Control(func(fd uintptr) {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0) // asked for no event, it reports only errors
			gone = ready > 0
		})
	}
	return gone
}

func descriptor(w io.Writer) syscall.RawConn {
	if conn, ok := w.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}
