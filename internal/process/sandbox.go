package process

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Sandbox confines a child's whole tree, where CanSandbox. Paths are absolute.
type Sandbox struct {
	Writable []string // folders and files; all else is read-only
	// Private folders can be neither read nor written. Landlock can only allow, so in the folders
	// above a private one it allows the entries that exist, and nothing new can be made there.
	Private []string

	// Sealed is for one of several people who share the daemon's account. The child then reads and
	// lists only Readable, less what is Private, and Writable, which must be canonical. It reaches no
	// Unix socket and no other process. Unless CanSeal, it is not started.
	Sealed   bool
	Readable []string // paths or patterns
}

var errCannotSeal = errors.New("a sealed sandbox needs Linux 6.12 or later with Landlock")

// SystemFiles lists what programs need to read. It holds nothing of any person or process.
func SystemFiles() []string {
	paths := strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /dev/urandom /dev/random /sys/devices/system/cpu /sys/kernel/mm
		/proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/filesystems /proc/sys/vm`)
	for name := range strings.FieldsSeq(`passwd group hosts host.conf resolv.conf nsswitch.conf gai.conf services protocols ld.so.* ld-musl-*
		localtime timezone locale.alias os-release debian_version alternatives mime.types terminfo inputrc fonts gitconfig gitattributes
		profile profile.d bash.bashrc ssh/ssh_config* ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs
		pki/tls/openssl.cnf crypto-policies python3* java* perl`) {
		paths = append(paths, "/etc/"+name)
	}
	return paths
}

// Scratch lists the temporary and cache folders that builds in this environment write to.
// It creates those that an installed tool would create on its first run.
func Scratch(env []string) []string {
	get := func(name string, fallback ...string) string {
		return cmp.Or(Getenv(env, name), filepath.Join(fallback...))
	}
	home := get("HOME")
	cache, npm, cargo := get("XDG_CACHE_HOME", home, ".cache"), get("npm_config_cache", home, ".npm"), get("CARGO_HOME", home, ".cargo")
	goPackages := filepath.Join(filepath.SplitList(get("GOPATH", home, "go"))[0], "pkg")
	folders := []string{
		"/tmp", "/var/tmp", "/dev/shm", get("TMPDIR"),
		get("GOCACHE"), get("GOMODCACHE"), get("GOTMPDIR"), get("CARGO_TARGET_DIR"), get("PIP_CACHE_DIR"), get("UV_CACHE_DIR"),
		// Cargo's locks and index, but neither its programs nor its settings.
		cargo + "/.package-cache", cargo + "/.package-cache-mutate", cargo + "/.global-cache",
	}
	if home != "" {
		for _, name := range []string{".m2/repository", ".gradle/caches", ".nuget/packages", ".bun/install/cache", ".yarn/berry/cache", ".local/share/pnpm/store"} {
			folders = append(folders, filepath.Join(home, name))
		}
	}
	for _, need := range [][2]string{{"sh", cache}, {"go", goPackages}, {"npm", npm}, {"cargo", cargo + "/registry"}, {"cargo", cargo + "/git"}} {
		tool, folder := need[0], need[1]
		if _, err := os.Stat(folder); err != nil && filepath.IsAbs(folder) {
			if _, err := LookPath(tool, "", env); err == nil {
				_ = os.MkdirAll(folder, 0o755)
			}
		}
		folders = append(folders, folder)
	}
	return folders
}
