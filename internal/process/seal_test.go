//go:build linux

package process_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-acpd/internal/process"
)

// TestSealedSandbox runs each script unconfined too, so that a refusal is known to be the sandbox's.
func TestSealedSandbox(t *testing.T) {
	neighbour, err := process.Start(shell("exec sleep 600"))
	check(t, err)
	defer neighbour.Stop(0)
	python := func(code string) string { return `python3 -c "import ctypes, os, resource, socket; ` + code + `"` }
	for script, allowed := range map[string]bool{
		`echo a >f && chmod 751 f && touch -d @1000 f && cp -p f g && test $(stat -c %a.%Y g) = 751.1000`:            true,
		`mkdir -p a/b && ln -s b a/l && chmod -R go= a && tar cf t.tar a && rm -r a && tar xf t.tar --no-same-owner`: true,
		`touch f && chmod 0 f && chmod 600 $PWD/f && touch f && cat f $READABLE/shared`:                              true,
		`git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a`:                           true,
		`nice cat <(echo a) >/dev/null && ulimit -n 100`:                                                             true,
		python(`socket.socketpair(); socket.create_server(('127.0.0.1', 0))`):                                        true,

		`cat $OTHER/file`: false, `ls $OTHER`: false, `echo a >$OTHER/file`: false, `ln $OTHER/file f`: false,
		`ln -s $OTHER/file f && cat f`: false, `cat $READABLE/keys/key`: false, `touch $READABLE/shared`: false,
		`chmod 666 $OTHER/file`: false, `ln -s $OTHER l && chmod 666 l/file`: false, `cd $OTHER && chmod 666 file`: false,
		`touch -c -d @1000 $OTHER/file`: false, `chgrp $(id -g) $OTHER/file`: false,
		`ls /proc`: false, `cat /proc/$PID/cmdline`: false, `cat /proc/$PID/environ`: false, `kill -0 $PID`: false,
		`renice -n 19 -p $PID`: false,
		python(`os.fchmod(os.open('$READABLE/shared', os.O_RDONLY), 0o666)`):                             false,
		python(`resource.prlimit($PID, resource.RLIMIT_CORE, (0, 0))`):                                   false,
		python(`socket.socket(socket.AF_UNIX)`):                                                          false,
		python(`socket.socketpair(type=socket.SOCK_DGRAM)`):                                              false,
		python(`c = ctypes.CDLL(None); exit(c.inotify_add_watch(c.inotify_init(), b'$OTHER', 256) < 0)`): false,
	} {
		for _, sealed := range []bool{true, false} {
			own, other, readable := t.TempDir(), t.TempDir(), t.TempDir()
			check(t, os.Mkdir(filepath.Join(readable, "keys"), 0o700))
			for _, file := range []string{other + "/file", readable + "/shared", readable + "/keys/key"} {
				check(t, os.WriteFile(file, nil, 0o600))
			}
			var output strings.Builder
			spec := process.Spec{Command: "bash", Args: []string{"-c", script}, Dir: own, Stdout: &output, Stderr: &output, Env: []string{
				"HOME=" + own, "OTHER=" + other, "READABLE=" + readable, fmt.Sprint("PID=", neighbour.Pid()),
			}}
			if sealed {
				spec.Sandbox = &process.Sandbox{
					Sealed: true, Writable: []string{own}, Readable: append(process.SystemFiles(), readable), Private: []string{readable + "/keys"},
				}
			}
			p, err := process.Start(spec)
			check(t, err)
			timeout := time.AfterFunc(time.Minute, func() { p.Stop(0) })
			if worked := p.ExitCode() == 0; worked != (allowed || !sealed) {
				t.Errorf("sealed %v: %s: exit code %d: %s", sealed, script, p.ExitCode(), &output)
			}
			timeout.Stop()
		}
	}
}
