package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

const nobody = 65534

// Postgres is a real server on loopback.
type Postgres struct {
	URL string

	t        testing.TB
	bin, dir string
	port     int
}

// StartPostgres runs a server until the test ends.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	initdb, err := exec.LookPath("initdb")
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); err != nil && len(found) > 0 {
		initdb, err = found[len(found)-1], nil
	}
	if err != nil {
		t.Fatalf("%v: `make test` installs PostgreSQL", err)
	}
	dir, err := os.MkdirTemp("", "postgres")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		Check(t, os.Chown(dir, nobody, nobody))
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	p := &Postgres{t: t, bin: filepath.Dir(initdb), dir: dir, port: free.Addr().(*net.TCPAddr).Port}
	p.URL = fmt.Sprintf("postgres://acpd@127.0.0.1:%d/postgres?sslmode=disable", p.port)
	p.run("initdb", "--no-sync", "--auth=trust", "--username=acpd", "--encoding=UTF8", "--locale=C", "data")
	Check(t, free.Close())
	p.Start()
	t.Cleanup(func() { _ = p.command("pg_ctl", "stop", "-D", "data", "-m", "immediate").Run() })
	return p
}

// Start starts the server again.
func (p *Postgres) Start() {
	p.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", fmt.Sprintf("-h 127.0.0.1 -p %d -k %s", p.port, p.dir))
}

// Crash ends the server without a checkpoint.
func (p *Postgres) Crash() { p.run("pg_ctl", "stop", "-D", "data", "-m", "immediate") }

func (p *Postgres) run(name string, args ...string) {
	p.t.Helper()
	if out := Finish(p.t, p.command(name, args...)); out.Code != 0 {
		p.t.Fatalf("%s: %+v\n%s", name, out, Read(p.dir, "log"))
	}
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir = p.dir
	if os.Geteuid() == 0 { // the server refuses to run as root
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}
