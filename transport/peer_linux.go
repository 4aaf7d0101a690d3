package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"hermes-acpd/internal/process"
)

const (
	recentCallers = 4
	fewProcesses  = 8
)

// peers asks the kernel who holds the other end of a socket.
type peers struct {
	// One look at a time: a crowd of them would starve the callers that have passed, until they lose their place.
	mu     sync.Mutex
	recent []int // the owner's processes that called last, which are looked at first
	all    []int // the processes at the last look, in order
	below  []int // those of them that the daemon started
}

// unix judges the process that connected, whoever holds the socket now.
func (*peers) unix(conn *net.UnixConn) standing {
	verdict := stranger
	raw, err := conn.SyscallConn()
	if err != nil {
		return verdict
	}
	_ = raw.Control(func(fd uintptr) {
		cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		switch {
		case err != nil:
		// A pid of 0 is outside the daemon's namespace, where nothing that it starts can go.
		case cred.Pid != 0 && (process.Descends(int(cred.Pid)) || hasLeft(int(fd))):
			verdict = barred
		case int(cred.Uid) == os.Geteuid():
			verdict = welcome
		}
	})
	return verdict
}

// hasLeft sees through a reused pid. Before Linux 6.5 it cannot tell.
func hasLeft(socket int) bool {
	pidfd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if err != nil {
		return errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL)
	}
	defer unix.Close(pidfd)
	exited, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
	return exited > 0
}

// tcp judges the processes that hold the socket, since TCP does not record which one connected.
// A command can hide its descriptors, so finding none that holds it proves nothing: the owner is
// whom the socket is found with.
func (p *peers) tcp(local, remote netip.AddrPort) standing {
	peer, err := findSocket(remote, local)
	if err != nil {
		return stranger // on another machine, or in another network namespace
	}
	if peer.Inode == 0 {
		return barred // closed already
	}
	link := fmt.Sprintf("socket:[%d]", peer.Inode)
	p.mu.Lock()
	defer p.mu.Unlock()
	all, below := p.processes()
	hiding := false
	for _, pid := range below {
		held, err := holds(pid, link)
		hiding = hiding || errors.Is(err, fs.ErrPermission)
		// Until its exec, a new child shares the sockets of a program that embeds the daemon and calls it.
		if held && process.Descends(pid) && !isHolder(os.Getpid(), link) {
			return barred
		}
	}
	switch {
	case int(peer.UID) != os.Geteuid():
		return stranger
	case p.findOwner(link, all):
		return welcome
	case hiding:
		return barred
	}
	return stranger
}

// findOwner looks for a holder that the daemon did not start. It is mostly a recent caller or a new process.
func (p *peers) findOwner(link string, all []int) bool {
	isOwner := func(pid int) bool { return isHolder(pid, link) && !process.Descends(pid) }
	if slices.ContainsFunc(p.recent, isOwner) {
		return true
	}
	for _, pid := range slices.Backward(all) {
		if isOwner(pid) {
			p.recent = append([]int{pid}, p.recent[:min(len(p.recent), recentCallers-1)]...)
			return true
		}
	}
	return false
}

// processes lists all processes, and those that the daemon started. Tracing everyone's parents
// takes milliseconds, so it mostly asks only about those that are new since the last look.
func (p *peers) processes() (all, below []int) {
	all = listProcesses()
	fresh := slices.DeleteFunc(slices.Clone(all), func(pid int) bool { return hasPID(p.all, pid) })
	if len(fresh) > fewProcesses {
		below = process.Descendants()
	} else {
		below = slices.Concat(
			slices.DeleteFunc(slices.Clone(p.below), func(pid int) bool { return !hasPID(all, pid) }),
			slices.DeleteFunc(fresh, func(pid int) bool { return !process.Descends(pid) }))
	}
	p.all, p.below = all, below
	return all, below
}

func hasPID(sorted []int, pid int) bool {
	_, found := slices.BinarySearch(sorted, pid)
	return found
}

func listProcesses() (pids []int) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func isHolder(pid int, link string) bool {
	held, _ := holds(pid, link)
	return held
}

// holds reports whether one of a process's descriptors is the socket that link names.
func holds(pid int, link string) (bool, error) {
	dir, err := os.Open("/proc/" + strconv.Itoa(pid) + "/fd")
	if err != nil {
		return false, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	target := make([]byte, len(link)+1)
	for _, name := range slices.Backward(names) {
		n, err := unix.Readlinkat(int(dir.Fd()), name, target)
		if errors.Is(err, fs.ErrPermission) {
			return false, err
		}
		if err == nil && string(target[:n]) == link {
			return true, nil
		}
	}
	return false, err
}
