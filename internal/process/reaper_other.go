//go:build unix && !linux

package process

import (
	"errors"
	"os"
)

// Without subreapers a tree is the child's process group.

func self() (string, error) { return os.Executable() }
func adoptOrphans()         {}
func becomeKeeper()         {}
func killStrays(int)        {}

func (*Sandbox) ruleset() (*os.File, error) { return nil, errors.ErrUnsupported }
func confineThread(int) error               { return errors.ErrUnsupported }
