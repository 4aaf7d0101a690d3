package process

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock's rights, as this package groups them. Listing a folder is restricted only in a sealed
// sandbox, since many tools list every folder above their own.
const (
	reading = unix.LANDLOCK_ACCESS_FS_READ_FILE
	listing = unix.LANDLOCK_ACCESS_FS_READ_DIR
	writing = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	making  = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	makingDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// CanSandbox reports whether a Sandbox has any effect. It needs Landlock 2 (Linux 5.19): the first
// version forbids moving a file to another folder, which every build does.
func CanSandbox() bool { return landlockVersion() >= 2 }

// ruleset builds the rules that a keeper applies.
func (s *Sandbox) ruleset() (*os.File, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: reading | writing | making | makingDevices}
	if s.Sealed {
		attr.Handled_access_fs |= listing
	}
	version := landlockVersion()
	if version < 3 {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	if version < 9 {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, errno
	}
	r := rules{fd: fd, handled: attr.Handled_access_fs}
	for _, path := range s.Private {
		if filepath.IsAbs(path) { // both the link, if it is one, and its target
			r.private = append(r.private, resolve(path), filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path)))
		}
	}
	if s.Sealed {
		r.allowOnly(s.Readable, s.Writable)
		return os.NewFile(fd, "ruleset"), nil
	}
	r.allow("/", reading)
	for _, path := range append([]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"}, s.Writable...) {
		if filepath.IsAbs(path) {
			r.allow(resolve(path), reading|writing|making)
		}
	}
	return os.NewFile(fd, "ruleset"), nil
}

// resolve follows the links in as much of path as exists.
func resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return real
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

type rules struct {
	fd      uintptr
	handled uint64
	private []string
}

func within(folder, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// allowOnly grants a sealed sandbox's rights. The terminals are not among them: they may be anyone's.
func (r rules) allowOnly(readable, writable []string) {
	for _, pattern := range readable {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			r.allow(resolve(path), reading|listing)
		}
	}
	for _, path := range append([]string{"/dev/null", "/dev/zero", "/dev/full"}, writable...) {
		r.add(path, reading|listing|writing|making)
	}
}

// allow grants rights on all below path that is not private. What cannot be opened gets none.
func (r rules) allow(path string, rights uint64) {
	switch {
	case slices.ContainsFunc(r.private, func(private string) bool { return within(private, path) }):
	case slices.ContainsFunc(r.private, func(private string) bool { return within(path, private) }):
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			r.allow(filepath.Join(path, entry.Name()), rights)
		}
	default:
		r.add(path, rights)
	}
}

func (r rules) add(path string, rights uint64) {
	// A link is never followed: it could lead to a private folder.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) { // filtered out, as by systemd's RestrictSUIDSGID
		fd, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	}
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &^= making | listing
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
	_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}

// confineThread applies a ruleset to the calling thread and to what it starts.
func confineThread(ruleset int) error {
	defer unix.Close(ruleset)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return dropCapabilities()
}

// dropCapabilities leaves root only what builds use. With the rest it would get round Landlock,
// for example to the daemon's environment in /proc.
func dropCapabilities() error {
	const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil || sets[0].Permitted|sets[1].Permitted == 0 {
		return os.NewSyscallError("capget", err)
	}
	sets = [2]unix.CapUserData{{Effective: sets[0].Effective & kept, Permitted: sets[0].Permitted & kept}}
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}
