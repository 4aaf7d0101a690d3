package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"hermes-acpd/internal/state"
	"hermes-acpd/protocol"
)

const (
	startTime    = time.Minute // a daemon that is stopping keeps the lock while its turns drain
	restartPause = 100 * time.Millisecond
	causeBytes   = 1500
)

// start waits for a daemon to listen. Of all clients that wait, one at a time launches it.
func start(ctx context.Context, dir *state.Dir, argv []string) (net.Conn, error) {
	var exited <-chan error // nil while no child of ours runs
	var launchAfter time.Time
	elected := false
	for began := time.Now(); time.Since(began) < startTime; {
		if !elected {
			release, err := dir.LockStart()
			if elected = err == nil; elected {
				defer release()
			} else if !errors.Is(err, state.ErrLocked) {
				return nil, err
			}
		}
		if conn, err := dir.Dial(ctx); err == nil {
			return conn, nil
		}
		if elected && exited == nil && time.Now().After(launchAfter) {
			exited = launch(dir, argv)
		}
		select {
		case err := <-exited:
			if err != nil {
				return nil, err
			}
			// It left the field to a daemon that holds the lock: one that is starting, or stopping.
			exited, launchAfter = nil, time.Now().Add(restartPause+time.Since(began)/8)
		case <-time.After(time.Millisecond + time.Since(began)/200):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, protocol.KindUnavailable.Errorf("the daemon did not listen within %s: see %s", startTime, dir.LogPath())
}

// launch starts a daemon that outlives this process, and reports how it exits.
func launch(dir *state.Dir, argv []string) <-chan error {
	exited := make(chan error, 1)
	log, err := os.OpenFile(dir.LogPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		exited <- protocol.KindStorage.Errorf("cannot start the daemon: %w", err)
		return exited
	}
	defer log.Close()
	logged, _ := log.Seek(0, io.SeekEnd)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr, cmd.SysProcAttr = log, detached()
	if err := cmd.Start(); err != nil {
		exited <- protocol.KindUnavailable.Errorf("cannot start the daemon: %w", err)
		return exited
	}
	go func() {
		err := cmd.Wait()
		if err != nil {
			err = protocol.KindUnavailable.Errorf("the daemon could not start (%w): %s", err, lastWords(dir.LogPath(), logged))
		}
		exited <- err
	}()
	return exited
}

// lastWords is the end of what a log has gained since it had this size.
func lastWords(path string, since int64) []byte {
	log, _ := os.ReadFile(path)
	if since <= int64(len(log)) { // else it was rotated
		log = log[since:]
	}
	if log = bytes.TrimSpace(log); len(log) == 0 {
		return []byte("it wrote nothing to " + path)
	}
	return log[max(0, len(log)-causeBytes):]
}
