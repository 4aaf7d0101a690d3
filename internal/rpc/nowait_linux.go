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
	conn, ok := w.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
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
