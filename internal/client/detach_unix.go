//go:build unix

package client

import "syscall"

// detached keeps the signals of an editor's process group and terminal from the daemon.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
