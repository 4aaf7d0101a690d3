//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hermes-acpd/test/harness"
)

// processes are those whose cost is counted together.
type processes []int

// serving lists all that runs in a home but test/fakeagent.
func serving(home *harness.Home) processes {
	return slices.DeleteFunc(home.Processes(), func(pid int) bool {
		program, _ := os.Readlink(fmt.Sprint("/proc/", pid, "/exe"))
		return filepath.Base(program) == "fakeagent"
	})
}

// privateMiB is the anonymous resident memory, which leaves out programs' own files.
func (p processes) privateMiB() float64 { return p.sumMiB("status", "RssAnon:") }

// proportionalMiB is all resident memory, with each shared page divided among those that map it.
func (p processes) proportionalMiB() float64 { return p.sumMiB("smaps_rollup", "Pss:") }

// peakMiB is the most that each has had resident, its program included.
func (p processes) peakMiB() float64 { return p.sumMiB("status", "VmHWM:") }

func (p processes) sumMiB(file, field string) (total float64) {
	for _, pid := range p {
		_, rest, _ := strings.Cut(harness.Read("/proc", strconv.Itoa(pid), file), field)
		var kib float64
		_, _ = fmt.Sscan(rest, &kib) // a process that has just ended counts as nothing
		total += kib / 1024
	}
	return total
}

func (p processes) cpu() (total time.Duration) {
	for _, pid := range p {
		var spent unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &spent) // as clock_getcpuclockid(3) makes it
		total += time.Duration(spent.Nano())
	}
	return total
}

// cpuOf counts until the processes are quiet again, so that work which they put off is included.
func (p processes) cpuOf(work func()) time.Duration {
	before := p.cpu()
	work()
	for last := before; ; time.Sleep(60 * time.Millisecond) {
		now := p.cpu()
		if now-last < time.Millisecond {
			return now - before
		}
		last = now
	}
}

// endAll ends what the test has started in a home.
func endAll(home *harness.Home) {
	home.Run("stop")
	for _, pid := range home.Processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// startServer runs a server on a free port, and times its first accepted connection.
func startServer(t *testing.T, home *harness.Home, argv func(port string) []string) (addr string, took time.Duration) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	addr = free.Addr().String()
	harness.Check(t, free.Close())
	_, port, _ := net.SplitHostPort(addr)
	args := argv(port)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Dir = home.Env, home.Dir

	began := time.Now()
	harness.Check(t, cmd.Start())
	go func() { _ = cmd.Wait() }() // the home ends it
	conn, err := net.Dial("tcp", addr)
	for ; err != nil && time.Since(began) < harness.Patience; conn, err = net.Dial("tcp", addr) {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 250_000}, nil) // time.Sleep takes a millisecond at least
	}
	took = time.Since(began)
	harness.Check(t, err)
	_ = conn.Close()
	return addr, took
}

// firstAnswer times an HTTP request, whatever its status: a server may listen before it is ready.
func firstAnswer(t *testing.T, addr string) time.Duration {
	began := time.Now()
	res, err := http.Get("http://" + addr + "/health/live")
	harness.Check(t, err)
	_ = res.Body.Close()
	return time.Since(began)
}
