package harness

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
)

// Client is a small JSON-RPC client that shares no code with the daemon's, and keeps every frame.
type Client struct {
	T     testing.TB
	Close func()

	writing sync.Mutex
	write   func([]byte) error
	reading sync.Mutex // held by Stall

	mu       sync.Mutex
	lastID   int
	frames   []gjson.Result
	pending  map[int]Pending
	handlers map[string]func(params gjson.Result) any
}

// Pending is a call whose response may not have come yet. It is closed if the connection ends first.
type Pending chan gjson.Result

// TCP connects by raw TCP.
func (d *Daemon) TCP() *Client {
	d.T.Helper()
	conn, err := net.Dial("tcp", d.Addr)
	Check(d.T, err)
	return Lines(d.T, conn, conn, func() { _ = conn.Close() })
}

// WebSocket connects to /acp.
func (d *Daemon) WebSocket() *Client {
	d.T.Helper()
	conn, resp, err := websocket.DefaultDialer.Dial("ws://"+d.Addr+"/acp", nil)
	Check(d.T, err)
	_ = resp.Body.Close()
	return newClient(d.T, func() ([]byte, error) {
		_, frame, err := conn.ReadMessage()
		return frame, err
	}, func(frame []byte) error {
		return conn.WriteMessage(websocket.TextMessage, frame)
	}, func() { _ = conn.Close() })
}

// ACP launches `hermes-acpd acp`, as an editor does. Close kills it.
func (h *Home) ACP(flags ...string) *Client {
	h.T.Helper()
	return Launch(h.T, h.Command(append([]string{"acp"}, flags...)...))
}

// Launch starts a program that speaks one message a line on stdio. Close kills it.
func Launch(t testing.TB, cmd *exec.Cmd) *Client {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	Check(t, err)
	stdout, err := cmd.StdoutPipe()
	Check(t, err)
	Check(t, cmd.Start())
	return Lines(t, stdout, stdin, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// Lines makes a client that speaks one message a line.
func Lines(t testing.TB, r io.Reader, w io.Writer, closer func()) *Client {
	lines := bufio.NewReaderSize(r, 64<<10)
	return newClient(t, func() ([]byte, error) { return lines.ReadBytes('\n') }, func(frame []byte) error {
		_, err := w.Write(append(frame, '\n'))
		return err
	}, closer)
}

func newClient(t testing.TB, read func() ([]byte, error), write func([]byte) error, closer func()) *Client {
	c := &Client{T: t, Close: sync.OnceFunc(closer), write: write, pending: map[int]Pending{}, handlers: map[string]func(gjson.Result) any{}}
	t.Cleanup(c.Close)
	c.Handle(protocol.MethodSync, func(gjson.Result) any { return errors.New("method not found") })
	go c.receive(read)
	return c
}

func (c *Client) receive(read func() ([]byte, error)) {
	for {
		c.reading.Lock()
		c.reading.Unlock() //nolint:staticcheck // only waits for Stall to end
		data, err := read()
		if err != nil {
			break
		}
		c.dispatch(gjson.ParseBytes(data))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.pending {
		close(call)
	}
	c.pending = nil
}

func (c *Client) dispatch(frame gjson.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames = append(c.frames, frame)
	if method := frame.Get("method"); method.Exists() {
		if handle := c.handlers[method.Str]; handle != nil {
			go func() { c.Reply(frame, handle(frame.Get("params"))) }()
		}
	} else if id := int(frame.Get("id").Int()); c.pending[id] != nil {
		c.pending[id] <- frame
		delete(c.pending, id)
	}
}

// Stall stops reading from the connection until resume is called.
func (c *Client) Stall() (resume func()) {
	c.reading.Lock()
	return c.reading.Unlock
}

// Handle answers the daemon's requests of one method. Without a handler they stay open.
func (c *Client) Handle(method string, handle func(params gjson.Result) any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers[method] = handle
}

// Reply answers a request from the daemon. A result that is an error is sent as one.
func (c *Client) Reply(request gjson.Result, result any) {
	id := protocol.Raw(request.Get("id").Raw)
	if err, failed := result.(error); failed {
		c.send(Object{"id": id, "error": Object{"code": -32603, "message": err.Error()}})
		return
	}
	c.send(Object{"id": id, "result": result})
}

// Notify sends a notification.
func (c *Client) Notify(method string, params any) {
	c.send(Object{"method": method, "params": params})
}

func (c *Client) send(message Object) {
	message["jsonrpc"] = "2.0"
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.write(protocol.MustMarshal(message)) // a broken connection shows as a missing response
}

// Begin sends a request.
func (c *Client) Begin(method string, params any) Pending {
	call := make(Pending, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	if c.pending == nil {
		close(call)
	} else {
		c.pending[id] = call
	}
	c.mu.Unlock()
	c.send(Object{"id": id, "method": method, "params": params})
	return call
}

// Wait returns a call's whole response object.
func (c *Client) Wait(call Pending) gjson.Result {
	c.T.Helper()
	select {
	case response, ok := <-call:
		if !ok {
			c.T.Fatal("the connection ended before the response")
		}
		return response
	case <-time.After(Patience):
		c.T.Fatal("no response")
		panic("unreachable")
	}
}

// Try calls a method and returns the whole response object.
func (c *Client) Try(method string, params any) gjson.Result {
	c.T.Helper()
	return c.Wait(c.Begin(method, params))
}

// Call calls a method and returns its result. An error fails the test.
func (c *Client) Call(method string, params any) gjson.Result {
	c.T.Helper()
	return Result(c.T, c.Try(method, params))
}

// Result returns a response's result. An error fails the test.
func Result(t testing.TB, response gjson.Result) gjson.Result {
	t.Helper()
	if !response.Get("result").Exists() {
		t.Fatalf("want a result, got %s", response.Raw)
	}
	return response.Get("result")
}

// Frames returns every frame received so far.
func (c *Client) Frames() []gjson.Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.frames)
}

// Received returns the requests and notifications of one method so far.
func (c *Client) Received(method string) []gjson.Result {
	return slices.DeleteFunc(c.Frames(), func(frame gjson.Result) bool { return frame.Get("method").Str != method })
}

// Await waits for the nth (from 1) request or notification of one method.
func (c *Client) Await(method string, nth int) gjson.Result {
	c.T.Helper()
	Eventually(c.T, method+" arrives", func() bool { return len(c.Received(method)) >= nth })
	return c.Received(method)[nth-1]
}
