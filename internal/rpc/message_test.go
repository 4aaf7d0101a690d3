package rpc_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

func TestIDsAreEchoedByteForByte(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	for _, id := range []string{`"a"`, `""`, `"\u00e9<"`, `0`, `-1`, `1.50`, `1e3`, `123456789012345678901234567890`, `null`} {
		w.send(request(id, "echo", `["<&>"]`))
		w.expect("id", id, "result", `["<&>"]`)
	}
}

func TestBentMessagesAreAccepted(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	for _, line := range []string{
		"\ufeff\r\n\n" + request(1, "echo", "[7]") + "\r",
		`{"jsonrpc":"2.0","id":1,"method":"echo","params":[7],"trace":{"a":1}}`,
		`{"params":[7],"m\u0065thod":"ech\u006f","id":1,"jsonrpc":2.0}`,
		`{"jsonrpc":"2.0","id":1,"method":"hang","method":"echo","params":[7],"note":"\ud800"}`,
	} {
		w.send(line)
		w.expect("id", "1", "result", "[7]")
	}
}

func TestBadMessagesFailAlone(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	big := `["` + strings.Repeat(`\"}`, testLimit) + `"]`
	nested := func(depth int) string { return strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) }
	for _, c := range []struct{ line, id, kind string }{
		{`hello`, "null", "parse"},
		{`{"jsonrpc":"2.0","id":1,"method":"echo"`, "null", "parse"},
		{request(1, "echo", "{}") + "}", "null", "parse"},
		{`{"method":"echo"}`, "null", "invalid_request"},
		{`{"jsonrpc":"1.0","id":2,"method":"echo"}`, "2", "invalid_request"},
		{`{"jsonrpc":"2.0","id":2,"method":""}`, "2", "invalid_request"},
		{request(true, "echo", "{}"), "null", "invalid_request"},
		{request(3, "echo", `"text"`), "3", "invalid_request"},
		{request(4, "rpc.serverInfo", "{}"), "4", "unknown_method"},
		{request(4, "missing", "{}"), "4", "unknown_method"},
		{request(5, "echo", big), "5", "too_large"},
		{`{"method":"echo","params":` + big + `,"id":"last","jsonrpc":"2.0"}`, `"last"`, "too_large"},
		{strings.Repeat("x", 2*testLimit), "null", "too_large"},
		{request(6, "echo", nested(201)), "6", "too_large"},
		{request(7, "echo", nested(100_000)), "7", "too_large"},
		{"[" + strings.Repeat("1,", 5000) + "1]", "null", "too_large"},
	} {
		w.send(c.line)
		w.expect("id", c.id, "error.data.kind", `"`+c.kind+`"`, "error.code", fmt.Sprint(protocol.Kind(c.kind).Code()))
	}
	w.send(notification("echo", big), request(8, "echo", nested(200)))
	w.expect("id", "8", "result", nested(200))
	atLimit := request(9, "echo", `[""]`)
	w.send(strings.Replace(atLimit, `""`, `"`+strings.Repeat("[", testLimit-len(atLimit))+`"`, 1))
	w.expect("id", "9", "error", "")
}

func TestBatchIsAnsweredInOrderWithoutWaitingForItsNotifications(t *testing.T) {
	w := connect(t, rpc.Options{}, basic)
	w.send("[" + strings.Join([]string{
		`1`, notification("hang", "{}"), request(1, "echo", "[1]"), request(1, "echo", "[2]"), request(3, "missing", "{}"),
	}, ",") + "]")
	w.expect("#.id", "[null,1,1,3]", "#.result", "[[1],[2]]", "#.error.code", "[-32600,-32601]")
	w.send("["+notification("echo", "{}")+"]", "["+request(4, "echo", "[]")+"]")
	w.expect("#.id", "[4]")
}

// answers runs a connection on this input, and returns all that it wrote.
func answers(input io.Reader, opts rpc.Options) string {
	var output bytes.Buffer
	opts.Linger = patience
	quick := func(call *rpc.Call) rpc.Work {
		return func(context.Context) (any, error) { return call.Params, nil }
	}
	_ = rpc.NewConn(rpc.Stream(input, &output, 4096), serving(quick), opts).Wait()
	return output.String()
}

func withLength(body string) string {
	return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body)
}

func TestContentLengthFraming(t *testing.T) {
	body := request(1, "echo", "[\r\n\"é\"\n]")
	want := withLength(`{"jsonrpc":"2.0","id":1,"result":["é"]}`)
	for _, input := range []string{
		withLength(body),
		"\ufeff\r\n" + withLength(body) + "\r\n",
		"Content-Type: application/json\r\n" + withLength(body),
		fmt.Sprintf("content-length:%d\n\n%s", len(body), body),
	} {
		if got := answers(iotest.OneByteReader(strings.NewReader(input)), rpc.Options{}); got != want {
			t.Errorf("%q gave %q", input, got)
		}
	}
	for input, want := range map[string]string{
		"Content-Length: 9000000000000000000\r\n\r\n": "limit is 4096",
		"Content-Length: -1\r\n\r\n":                  "size in bytes",
		"Content-Length: 200000000\r\n\r\n{":          "ended 199999999 bytes before",
		"Content-Length: 2\r\n{\"a\":1}\n":            "a blank line",
		withLength(request(1, "echo", "["+strings.Repeat("1,", 4096)+"1]")) + withLength(request(2, "echo", "[]")): `"id":2,"result"`,
	} {
		if got := answers(strings.NewReader(input), rpc.Options{}); !strings.Contains(got, want) || !strings.HasPrefix(got, "Content-Length") {
			t.Errorf("%.60q gave %q", input, got)
		}
	}
}

func TestLastLineNeedsNoNewline(t *testing.T) {
	if got := answers(strings.NewReader(request(1, "echo", "[]")), rpc.Options{}); got != `{"jsonrpc":"2.0","id":1,"result":[]}`+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestJunkIsSkippedOnRequest(t *testing.T) {
	input := "Welcome!\n\n42\n[INFO] ready\n{\"level\":\"info\",\"id\":3}\nsending " + request(1, "echo", "[]") + "\n\x1b]0;title\a" + request(2, "echo", "[]") + "\n"
	if got := answers(strings.NewReader(input), rpc.Options{SkipJunk: true}); got != `{"jsonrpc":"2.0","id":2,"result":[]}`+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestTraceHidesSecrets(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	params := `{"token":"hush","keep":"token","_meta":{"hermes-acpd":{"env":["KEY=hush"]}},"mcpServers":[{"headers":[{"value":"hush"}]}]}`
	answers(strings.NewReader(request(1, "initialize", params)+"\n"+`{"token":"hush`), rpc.Options{Trace: true, Log: zap.New(core)})
	var logged strings.Builder
	for _, entry := range logs.All() {
		fmt.Fprintln(&logged, entry.Message, entry.ContextMap()["frame"])
	}
	if text := logged.String(); strings.Contains(text, "hush") || strings.Count(text, `"token":"[redacted]","keep":"token"`) != 2 {
		t.Errorf("logged:\n%s", text)
	}
}

var seeds = []string{
	request(1, "echo", `{"a":[1,"\ud800"]}`), notification("$/cancelRequest", `{"id":1}`), `{"jsonrpc":"2.0","id":1,"error":{}}`,
	"[1," + request(`null`, "echo", "null") + "]", `[]`, `{"method":"ping"}`, `{"id":1,"id":{}}`, "{\n}", `[{}`, strings.Repeat("[", 300),
}

// The parser must agree with the standard library on what JSON is.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		valid := json.Valid(bytes.TrimSpace(bytes.TrimPrefix(frame, []byte("\ufeff"))))
		packet, err := rpc.NewFrames(rpc.Carrier{Read: func() ([]byte, error) { return bytes.Clone(frame), nil }}).Next()
		check(t, err)
		if kind := protocol.KindOf(packet.Messages[0].Fault); kind != protocol.KindTooLarge && valid == (kind == protocol.KindParse) {
			t.Fatalf("valid JSON: %v, but the fault is %v", valid, packet.Messages[0].Fault)
		}
		for _, m := range packet.Messages {
			if m.Params != nil && m.Fault == nil && (!json.Valid(m.Params) || bytes.ContainsAny(m.Params, "\r\n")) {
				t.Fatalf("params %q", m.Params)
			}
		}
	})
}

// Any stream must end cleanly, with nothing written but well-formed responses.
func FuzzStream(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed + "\r\n" + seed))
		f.Add([]byte(withLength(seed) + withLength(seed)[:20]))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		began := time.Now()
		replies := rpc.Stream(strings.NewReader(answers(bytes.NewReader(input), rpc.Options{Trace: true})), io.Discard, 0)
		if time.Since(began) >= patience {
			t.Fatal("the connection did not end")
		}
		for {
			packet, err := replies.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			for _, m := range packet.Messages {
				if !m.IsResponse() || m.ID == nil || m.Error != nil && !gjson.GetBytes(m.Error, "code").Exists() {
					t.Fatalf("wrote %q", packet.Frame)
				}
			}
		}
	})
}
