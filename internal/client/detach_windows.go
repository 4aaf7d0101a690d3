package client

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached keeps the signals of an editor's console from the daemon.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}
