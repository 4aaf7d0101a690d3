//go:build unix

package state

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func makePrivate(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case info.Mode()&fs.ModeSticky != 0:
		return errors.New("it is shared with other users")
	case info.Mode().Perm() != 0o700:
		return os.Chmod(path, 0o700)
	}
	return nil
}
