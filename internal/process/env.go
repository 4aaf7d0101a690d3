package process

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Getenv returns a variable of env, or "". Of several entries the last counts, as for a child.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// withoutSecrets drops what would let a child act as the daemon or its owner. It never returns
// nil, which exec takes for the daemon's own environment.
func withoutSecrets(env []string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == "ACP_SERVER_TOKEN" || key == "ACP_SERVER_DATABASE_URL" || key == "HERMES_AGENT_API_KEY"
	})
}

// LookPath finds the program that Start would run. Relative entries of PATH are skipped, so that
// a workspace cannot supply a program by its name alone.
func LookPath(command, dir string, env []string) (string, error) {
	if filepath.IsAbs(command) {
		return exec.LookPath(command)
	}
	if filepath.Base(command) != command {
		path, err := filepath.Abs(filepath.Join(dir, command))
		if err != nil {
			return "", err
		}
		return exec.LookPath(path)
	}
	for _, folder := range filepath.SplitList(cmp.Or(Getenv(env, "PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if !filepath.IsAbs(folder) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(folder, command)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: command, Err: exec.ErrNotFound}
}
