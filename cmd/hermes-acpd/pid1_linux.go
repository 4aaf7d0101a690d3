package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// actAsInit does nothing unless this is a container's first process. That one inherits every
// orphan, such as what `docker exec` leaves behind, and the daemon cannot reap those without
// stealing its own children's exit codes. So it runs the command again as its child, passes on
// signals, reaps, and exits with the child's code.
func actAsInit() error {
	if os.Getpid() != 1 {
		return nil
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setsid: true}, // else Ctrl-C would reach it twice, which skips the drain
	})
	if err != nil {
		return fmt.Errorf("cannot start the daemon: %w", err)
	}
	go func() {
		for received := range signals {
			_ = syscall.Kill(child, received.(syscall.Signal))
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, 0, nil); {
		case pid != child:
		case status.Signaled():
			os.Exit(128 + int(status.Signal()))
		default:
			os.Exit(status.ExitStatus())
		}
	}
}
