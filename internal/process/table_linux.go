package process

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const ticksPerSecond = 100 // USER_HZ

// stat is part of /proc/PID/stat.
type stat struct {
	pid, parent, session int
	ticks, started       int // CPU time, with that of reaped children; time of birth
	pages                int
}

func readStat(pid int) (stat, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return stat{}, false
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	n, err := unix.Read(fd, buffer[:])
	if err != nil {
		return stat{}, false
	}
	// The name in brackets may hold anything. Fields are numbered as in proc(5).
	var field [25]int
	number := 3
	for text := range bytes.FieldsSeq(buffer[bytes.LastIndexByte(buffer[:n], ')')+1 : n]) {
		if number == len(field) {
			break
		}
		if number > 3 {
			field[number], _ = strconv.Atoi(string(text))
		}
		number++
	}
	return stat{
		pid: pid, parent: field[4], session: field[6], started: field[22], pages: field[24],
		ticks: field[14] + field[15] + field[16] + field[17],
	}, number == len(field)
}

// table holds the machine's processes by their parent.
type table map[int][]stat

func readTable() table {
	all := table{}
	proc, err := os.Open("/proc")
	if err != nil {
		return all
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	seen := map[int]bool{0: true}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if s, ok := readStat(pid); ok {
				all[s.parent], seen[pid] = append(all[s.parent], s), true
			}
		}
	}
	// A parent that ended during the scan has handed its children on: ask them again.
	for parent, orphans := range all {
		if seen[parent] {
			continue
		}
		for _, orphan := range orphans {
			if s, ok := readStat(orphan.pid); ok && seen[s.parent] {
				all[s.parent] = append(all[s.parent], s)
			}
		}
	}
	return all
}

func (t table) below(pid int) []stat {
	found := append([]stat(nil), t[pid]...)
	for i := 0; i < len(found); i++ {
		if found[i].pid != pid { // a reused pid could close a cycle
			found = append(found, t[found[i].pid]...)
		}
	}
	return found
}

func pidsOf(stats []stat) []int {
	pids := make([]int, len(stats))
	for i, s := range stats {
		pids[i] = s.pid
	}
	return pids
}

// Descendants lists the processes below this one. With no child it costs one system call.
func Descendants() []int {
	if !hasChild(unix.P_ALL, 0) {
		return nil
	}
	table, me := readTable(), os.Getpid()
	for parent := range table { // with hidepid, /proc does not show a keeper, which cannot be traced
		listed := func(child stat) bool { return child.pid == parent }
		if parent > 0 && hasChild(unix.P_PID, parent) && !slices.ContainsFunc(table[me], listed) {
			table[me] = append(table[me], stat{pid: parent})
		}
	}
	return pidsOf(table.below(me))
}

func hasChild(which, pid int) bool {
	return !errors.Is(unix.Waitid(which, pid, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// mayHideDescent judges a process whose parent /proc does not show. That is a keeper, or someone
// else's process, or one of this account that cannot be traced: sshd, but also a command that has
// made itself so. What a sandbox holds can be told by a flag that it cannot clear.
func mayHideDescent(at stat) bool {
	if hasChild(unix.P_PID, at.parent) {
		return true
	}
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(at.pid) + "/status")
	return unix.Kill(at.parent, 0) == nil && !bytes.Contains(status, []byte("\nNoNewPrivs:\t0"))
}

// Descends reports whether pid is below this process, or has ended, so that it may have been.
func Descends(pid int) bool {
	me := os.Getpid()
	if pid <= 0 || pid == me {
		return false
	}
	at, alive := readStat(pid)
	for alive && at.parent != me {
		parent, ok := readStat(at.parent)
		if ok {
			at = parent
			continue
		}
		if again, ok := readStat(at.pid); ok && again.parent == at.parent {
			return at.parent != 0 && mayHideDescent(at)
		}
		at, alive = readStat(pid) // an ancestor has just ended
	}
	return true
}

// Usage sums the CPU time and resident memory of these processes and all below them.
func Usage(pids []int) (cpuSeconds float64, residentBytes int64) {
	if len(pids) == 0 {
		return 0, 0
	}
	table := readTable()
	for _, pid := range pids {
		top, ok := readStat(pid)
		if !ok {
			continue
		}
		for _, s := range append(table.below(pid), top) {
			cpuSeconds += float64(s.ticks) / ticksPerSecond
			residentBytes += int64(s.pages) * int64(os.Getpagesize())
		}
	}
	return cpuSeconds, residentBytes
}
