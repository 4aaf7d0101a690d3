package rpc_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/internal/rpc"
)

const (
	patience  = 20 * time.Second
	testLimit = 1 << 20
)

// wire is a Conn and the raw other end of its TCP connection.
type wire struct {
	t     testing.TB
	conn  *rpc.Conn
	raw   *net.TCPConn
	lines *bufio.Reader
}

func socketPair(t testing.TB) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	far, err = listener.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func connect(t testing.TB, opts rpc.Options, service rpc.Service) *wire {
	t.Helper()
	raw, served := socketPair(t)
	check(t, raw.SetDeadline(time.Now().Add(patience)))
	w := &wire{t, rpc.NewConn(rpc.Stream(served, served, testLimit), service, opts), raw, bufio.NewReader(raw)}
	t.Cleanup(func() {
		_, _ = raw.Close(), w.conn.Close()
		_ = w.conn.Wait()
	})
	return w
}

// basic knows echo, and hang, which lasts until it is cancelled.
func basic(rpc.Peer) rpc.Dispatcher {
	return func(call *rpc.Call) rpc.Work {
		switch call.Method {
		case "echo":
			return func(context.Context) (any, error) { return call.Params, nil }
		case "hang":
			return func(ctx context.Context) (any, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
		}
		return nil
	}
}

func serving(dispatcher rpc.Dispatcher) rpc.Service {
	return func(rpc.Peer) rpc.Dispatcher { return dispatcher }
}

func request(id any, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":%q,"params":%s}`, id, method, params)
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func (w *wire) send(lines ...string) {
	w.t.Helper()
	_, err := io.WriteString(w.raw, strings.Join(lines, "\n")+"\n")
	check(w.t, err)
}

func (w *wire) next() gjson.Result {
	w.t.Helper()
	line, err := w.lines.ReadString('\n')
	check(w.t, err)
	if !gjson.Valid(line) {
		w.t.Fatalf("not JSON: %q", line)
	}
	return gjson.Parse(line)
}

// expect reads a frame and compares members, given as alternating paths and raw JSON.
func (w *wire) expect(members ...string) gjson.Result {
	w.t.Helper()
	frame := w.next()
	for i := 0; i < len(members); i += 2 {
		if got := frame.Get(members[i]).Raw; got != members[i+1] {
			w.t.Fatalf("%s is %s, want %s, in %.300s", members[i], got, members[i+1], frame.Raw)
		}
	}
	return frame
}

// expectQuiet shows that the connection works and had nothing else to say.
func (w *wire) expectQuiet() {
	w.t.Helper()
	w.send(request(`"probe"`, "echo", "{}"))
	w.expect("id", `"probe"`, "result", "{}")
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}
