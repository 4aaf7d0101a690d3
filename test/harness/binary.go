// Package harness runs the built binary as a user would, in a home of its own.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Patience bounds every wait, so that a hang fails with a message. It is no performance target.
const Patience = 60 * time.Second

const binaryVariable = "HERMES_ACPD_BINARY"

// Main builds the binary, unless HERMES_ACPD_BINARY names one, and runs the tests.
func Main(m *testing.M) int {
	if os.Getenv(binaryVariable) != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "hermes-acpd-bin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	_ = os.Chmod(dir, 0o755) // some tests run it as another user
	binary := filepath.Join(dir, "hermes-acpd")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/hermes-acpd")
	build.Dir = Repo()
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building the binary: %v\n%s", err, out)
		return 1
	}
	_ = os.Setenv(binaryVariable, binary)
	return m.Run()
}

// Build builds one of the checkout's programs and returns its path.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg))
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, pkg)
	build.Dir = Repo()
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	return binary
}

// Binary is the path of the binary under test.
func Binary() string { return os.Getenv(binaryVariable) }

// Repo returns a path in the checkout.
func Repo(parts ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", filepath.Join(parts...))
}

// Installed returns the path of something that `make test` installs, and fails if it is missing.
func Installed(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(Repo(path)); err != nil {
		t.Fatalf("%v: `make test` installs it", err)
	}
	return Repo(path)
}

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Workspace makes a folder with files. Its arguments alternate between names and contents.
func Workspace(t testing.TB, files ...string) string {
	t.Helper()
	root := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		Write(t, filepath.Join(root, files[i]), files[i+1])
	}
	return root
}

// Write writes a file and the folders above it.
func Write(t testing.TB, path, content string) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(content), 0o644))
}

// Read returns a file's content, or "" if there is none.
func Read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return string(data)
}
