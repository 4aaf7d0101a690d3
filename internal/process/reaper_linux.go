package process

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// self names the running binary, even after the file on disk was replaced.
func self() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans keeps every descendant below this process, whichever of its parents dies.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func becomeKeeper() {
	adoptOrphans()
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // else ps shows "exe"
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)           // no command may trace it
}

// killStrays ends the processes that a killed keeper has left to this one. They are told from
// other children by their session: keepers stay in ours, and what they start can never rejoin it.
func killStrays(keeper int) {
	for errors.Is(unix.Waitid(unix.P_PID, keeper, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	me, _ := readStat(os.Getpid())
	dead, ok := readStat(keeper)
	for deadline := time.Now().Add(patience); ok && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		table, found := readTable(), false
		for _, child := range table[me.pid] {
			if child.session == me.session || child.started < dead.started {
				continue
			}
			found = true
			signalAll(pidsOf(append(table.below(child.pid), child)), unix.SIGKILL)
			_, _ = unix.Wait4(child.pid, nil, unix.WNOHANG, nil)
		}
		if !found {
			return
		}
	}
}
