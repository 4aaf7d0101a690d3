package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

func TestPanicsFailOneCall(t *testing.T) {
	w := connect(t, rpc.Options{}, serving(func(call *rpc.Call) rpc.Work {
		switch call.Method {
		case "dispatch":
			panic("bug")
		case "work":
			return func(context.Context) (any, error) { panic("bug") }
		}
		call.AfterReply = func() { panic("bug") }
		return basic(nil)(call)
	}))
	for _, method := range []string{"dispatch", "work"} {
		w.send(notification(method, "{}"), request(1, method, "{}"))
		w.expect("id", "1", "error.code", "-32603")
	}
	w.expectQuiet()
	w.expectQuiet()
}

// jrpc2 crashes on invalid notifications that are queued at its shutdown, and on Stop while frames are buffered.
func TestTeardownWithInputPendingLeavesNothing(t *testing.T) {
	before := runtime.NumGoroutine()
	input := strings.Repeat(`{"method":"ping"}`+"\n[{},1]\n"+request(1, "hang", "{}")+"\n"+notification("hang", "{}")+"\n{\n", 20)
	for i := range 200 {
		var dispatched, ran atomic.Int64
		conn := rpc.NewConn(rpc.Stream(strings.NewReader(input), io.Discard, 0), serving(func(*rpc.Call) rpc.Work {
			dispatched.Add(1)
			return func(ctx context.Context) (any, error) {
				<-ctx.Done()
				return ran.Add(1), nil
			}
		}), rpc.Options{})
		if i%2 == 0 {
			runtime.Gosched()
			check(t, conn.Close())
		}
		check(t, conn.Wait())
		if dispatched.Load() != ran.Load() {
			t.Fatalf("%d Works were returned and %d ran", dispatched.Load(), ran.Load())
		}
	}
	for deadline := time.Now().Add(patience); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines are left", runtime.NumGoroutine()-before)
		}
	}
}

func TestDispatchIsInWireOrder(t *testing.T) {
	const calls = 3000
	var order []int64
	w := connect(t, rpc.Options{CallsInFlight: calls}, serving(func(call *rpc.Call) rpc.Work {
		order = append(order, gjson.GetBytes(call.Params, "0").Int())
		return basic(nil)(call)
	}))
	for i := 0; i < 2*calls; i += 2 {
		w.send(request(i, "echo", fmt.Sprintf("[%d]", i)), notification("echo", fmt.Sprintf("[%d]", i+1)))
	}
	for range calls {
		w.expect("error", "")
	}
	check(t, w.conn.Close())
	check(t, w.conn.Wait())
	for i, n := range order {
		if n != int64(i) {
			t.Fatalf("call %d was dispatched in place %d", n, i)
		}
	}
}

func TestSlowWorkDelaysNothing(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	for i := range 4 * runtime.NumCPU() {
		w.send(request(i, "hang", "{}"), notification("hang", "{}"))
	}
	w.expectQuiet()
}

func TestCancelRightBehindItsCall(t *testing.T) {
	w := connect(t, rpc.Options{}, serving(func(*rpc.Call) rpc.Work {
		return func(ctx context.Context) (any, error) {
			<-ctx.Done()
			return "my own result", nil
		}
	}))
	for range 200 {
		w.send(request(`"a"`, "turn", "{}"), notification("$/cancel_request", `{"requestId":"a"}`))
		w.expect("result", `"my own result"`)
	}
}

func TestCallsInFlightAreCapped(t *testing.T) {
	w := connect(t, rpc.Options{CallsInFlight: 2}, basic)
	w.send(request(1, "hang", "{}"), request(2, "hang", "{}"), request(3, "echo", "{}"))
	w.expect("id", "3", "error.data.kind", `"busy"`, "error.data.retry_after_ms", "1000")
	w.send(notification("$/cancelRequest", `{"id":2}`))
	w.expect("id", "2", "error.code", "-32800")
	for range 500 {
		w.expectQuiet() // the place is free by the time that its reply arrives
	}
}

func TestNotificationsSurroundTheReplyInOrder(t *testing.T) {
	w := connect(t, rpc.Options{}, func(peer rpc.Peer) rpc.Dispatcher {
		return func(call *rpc.Call) rpc.Work {
			return func(ctx context.Context) (any, error) {
				call.AfterReply = func() { _ = peer.Notify(context.Background(), "after", nil) }
				return nil, errors.Join(peer.Notify(ctx, "before", nil), protocol.KindNotFound.Errorf("gone"))
			}
		}
	})
	for range 500 {
		w.send(request(1, "open", "{}"))
		w.expect("method", `"before"`)
		w.expect("error.code", "-32002", "error.message", `"gone"`)
		w.expect("method", `"after"`)
	}
	w.send(notification("open", "{}"))
	w.expect("method", `"before"`)
	w.expect("method", `"after"`)
}

func TestDoneClosesBeforeWorkIsCancelled(t *testing.T) {
	done := make(chan bool, 1)
	w := connect(t, rpc.Options{}, func(peer rpc.Peer) rpc.Dispatcher {
		return func(*rpc.Call) rpc.Work {
			return func(ctx context.Context) (any, error) {
				<-ctx.Done()
				select {
				case <-peer.Done():
					done <- true
				default:
					done <- false
				}
				return nil, nil
			}
		}
	})
	w.send(request(1, "turn", "{}"))
	check(t, w.raw.Close())
	if !receive(t, done) {
		t.Error("Done was open")
	}
}

func TestHalfCloseKeepsReplies(t *testing.T) {
	w := connect(t, rpc.Options{Linger: patience}, serving(func(*rpc.Call) rpc.Work {
		return func(ctx context.Context) (any, error) {
			time.Sleep(20 * time.Millisecond)
			return strings.Repeat("x", 8<<20), ctx.Err()
		}
	}))
	w.send(request(1, "slow", "{}"))
	check(t, w.raw.CloseWrite())
	if got := len(w.next().Get("result").Str); got != 8<<20 {
		t.Errorf("got %d bytes", got)
	}
	receive(t, w.conn.Done())
}

func TestHalfClosedPeerIsGoneOnceAsked(t *testing.T) {
	w := connect(t, rpc.Options{Linger: time.Hour}, basic)
	w.send(request(1, "hang", "{}"))
	check(t, w.raw.CloseWrite())
	if err := w.conn.Call(t.Context(), "approve", nil, nil); !errors.Is(err, rpc.ErrClosed) {
		t.Errorf("got %v", err)
	}
	receive(t, w.conn.Done())
}

func TestPeerThatHasGoneIsNotWaitedFor(t *testing.T) {
	fromUs, toPeer, err := os.Pipe()
	check(t, err)
	check(t, fromUs.Close())
	conn := rpc.NewConn(rpc.Stream(strings.NewReader(request(1, "hang", "{}")), toPeer, 0), basic, rpc.Options{Linger: time.Hour})
	receive(t, conn.Done())
}

func (w *wire) call(ctx context.Context, result any) (id string, outcome <-chan error) {
	done := make(chan error, 1)
	go func() { done <- w.conn.Call(ctx, "ask", map[string]string{"q": "<"}, result) }()
	return w.expect("method", `"ask"`, "params", `{"q":"<"}`).Get("id").Raw, done
}

func TestCall(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	var n int
	id, done := w.call(t.Context(), &n)
	w.send(`{"id":"` + id + `","result":7,"error":null,"extra":1}`)
	if err := receive(t, done); err != nil || n != 7 {
		t.Errorf("got %d, %v", n, err)
	}

	id, done = w.call(t.Context(), nil)
	w.send(`{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-1,"message":"no","data":[1]}}`)
	if e, ok := errors.AsType[*protocol.Error](receive(t, done)); !ok || e.Code != -1 || string(e.Data) != "[1]" {
		t.Errorf("got %+v", e)
	}

	id, done = w.call(t.Context(), nil)
	w.send(`{"jsonrpc":"2.0","result":"` + strings.Repeat("x", testLimit) + `","id":` + id + `}`)
	if err := receive(t, done); protocol.KindOf(err) != protocol.KindTooLarge {
		t.Errorf("got %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	id, done = w.call(ctx, nil)
	cancel()
	w.expect("method", `"$/cancel_request"`, "params.requestId", id)
	if err := receive(t, done); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.send(`{"jsonrpc":"2.0","id":`+id+`,"result":{}}`, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":""}}`)
	w.expectQuiet()
}

func TestPeerThatAnswersAndExitsIsHeardInOrder(t *testing.T) {
	for range 100 {
		fromPeer, peerOut, err := os.Pipe()
		check(t, err)
		peerIn, toPeer, err := os.Pipe()
		check(t, err)
		go func() {
			_, _ = peerIn.Read(make([]byte, 100))
			_ = peerIn.Close()
			_, _ = io.WriteString(peerOut, request(1, "unanswerable", "{}")+"\n"+
				strings.Repeat(notification("update", "{}")+"\n", 50)+`{"jsonrpc":"2.0","id":1,"result":null}`)
			_ = peerOut.Close()
		}()
		updates := 0
		conn := rpc.NewConn(rpc.Stream(fromPeer, toPeer, 0), serving(func(*rpc.Call) rpc.Work {
			updates++
			return nil
		}), rpc.Options{})
		if err := conn.Call(t.Context(), "prompt", nil, nil); err != nil || updates != 51 {
			t.Fatalf("got %v after %d messages", err, updates)
		}
		check(t, conn.Wait())
	}
}

func TestPeerThatDoesNotReadHoldsUpOnlySenders(t *testing.T) {
	heard := make(chan string, 2)
	w := connect(t, rpc.Options{}, serving(func(call *rpc.Call) rpc.Work {
		heard <- call.Method
		return nil
	}))
	sent := 0
	for ; ; sent++ {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		err := w.conn.Notify(ctx, "update", []any{sent, strings.Repeat("x", 10_000)})
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			break
		}
		if err != nil || sent > 10_000 {
			t.Fatalf("after %d frames: %v", sent, err)
		}
	}
	w.send(request(1, "missing", "{}"), notification("session/cancel", "{}"))
	receive(t, heard)
	receive(t, heard)
	for i := range sent {
		w.expect("params.0", fmt.Sprint(i))
	}
	w.expect("id", "1")
}

func TestPeerThatOnlySendsIsDropped(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	flood := []byte(strings.Repeat(request(`"`+strings.Repeat("i", 1000)+`"`, "missing", "{}")+"\n", 100))
	for range 400 {
		if _, err := w.raw.Write(flood); err != nil {
			break
		}
	}
	receive(t, w.conn.Done())
}

var chunk = []byte(notification("session/update", `{"sessionId":"0123456789abcdef","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"a few words of an answer"}}}`))

func BenchmarkSend(b *testing.B) {
	w := connect(b, rpc.Options{}, nil)
	go func() { _, _ = io.Copy(io.Discard, w.raw) }()
	for b.Loop() {
		_ = w.conn.Send(context.Background(), chunk)
	}
}

func BenchmarkReceive(b *testing.B) {
	input := strings.NewReader(strings.Repeat(string(chunk)+"\n", b.N))
	b.ReportAllocs()
	b.ResetTimer()
	check(b, rpc.NewConn(rpc.Stream(input, io.Discard, 0), basic, rpc.Options{}).Wait())
}

func BenchmarkRoundTrip(b *testing.B) {
	w := connect(b, rpc.Options{}, basic)
	ping := []byte(request(1, "echo", "{}") + "\n")
	for b.Loop() {
		_, _ = w.raw.Write(ping)
		_, _ = w.lines.ReadSlice('\n')
	}
}
