package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hermes-acpd/internal/state"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFolderAndTokenArePrivate(t *testing.T) {
	path := t.TempDir()
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	dir := must(state.Open(path))
	tokens := make([]string, 16)
	var group sync.WaitGroup
	for i := range tokens {
		group.Go(func() { tokens[i] = must(dir.Token()) })
	}
	group.Wait()
	for _, token := range tokens {
		if token != tokens[0] || len(token) < 26 {
			t.Fatalf("tokens: %v", tokens)
		}
	}
	if folder, file := must(os.Stat(path)).Mode().Perm(), must(os.Stat(dir.Path("token"))).Mode().Perm(); folder != 0o700 || file != 0o600 {
		t.Errorf("modes %o and %o", folder, file)
	}
	if err := os.WriteFile(dir.Path("token"), []byte("\ufeffmine\r\n"), 0o600); err != nil || must(dir.Token()) != "mine" {
		t.Errorf("an edited token reads as %q, %v", must(dir.Token()), err)
	}
}

func TestSharedFolderIsRefusedUntouched(t *testing.T) {
	path := t.TempDir()
	if err := os.Chmod(path, os.ModeSticky|0o777); err != nil {
		t.Fatal(err)
	}
	if _, err := state.Open(path); err == nil || must(os.Stat(path)).Mode().Perm() != 0o777 {
		t.Errorf("got %v", err)
	}
}

func TestOneDaemonAtATime(t *testing.T) {
	for _, name := range []string{"short", strings.Repeat("long", 50)} {
		dir := must(state.Open(filepath.Join(t.TempDir(), name)))
		lock := must(dir.Lock())
		if _, err := dir.Lock(); !errors.Is(err, state.ErrLocked) {
			t.Fatalf("a second lock gave %v", err)
		}
		_ = must(lock.Listen()).Close() // leaves a stale socket, as a crash does
		if _, err := dir.Dial(t.Context()); err == nil {
			t.Fatal("a stale socket answered")
		}
		listener := must(lock.Listen())
		_ = must(dir.Dial(t.Context())).Close()
		if err := lock.Publish(state.Info{PID: 7, URL: "http://127.0.0.1:1"}); err != nil || must(dir.Info()).PID != 7 {
			t.Fatalf("publishing: %v", err)
		}
		if err := errors.Join(listener.Close(), lock.Release()); err != nil {
			t.Fatal(err)
		}
		if _, err := dir.Info(); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("daemon.json after the release: %v", err)
		}

		next := must(dir.Lock())
		if err := errors.Join(next.Publish(state.Info{PID: 8}), lock.Release()); err != nil || must(dir.Info()).PID != 8 {
			t.Errorf("a second release: %v", err)
		}
		_ = next.Release()
	}
}
