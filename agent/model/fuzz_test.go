package model

import (
	"net/http"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// FuzzEventStream checks that any stream ends in an error or a stop, and that no call in it has arguments that do not parse.
func FuzzEventStream(f *testing.F) {
	call := chunk(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"ls","arguments":"{\"path\":"}}]}`)
	for _, events := range [][3]string{
		{chunk(`{"content":"PONG"}`), finish("stop"), "[DONE]"},
		{call, chunk(`{"tool_calls":[{"index":-1,"function":{"arguments":"\".\"}"}}]}`), finish("tool_calls")},
		{call, `{"choices":[null]}`, finish("length")},
		{`{"choices":[{"delta":{"tool_calls":[{"index":99999999999}]}}]}`, "\x00", finish("stop")},
	} {
		f.Add("data: " + events[0] + "\n\ndata: " + events[1] + "\r\n\r\ndata: " + events[2] + "\n\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		m := newMock(t)
		m.Handle(chatPath, reply(http.StatusOK, "text/event-stream", stream))
		got := generate(t.Context(), m.compatible(), hello())
		if got.err == nil && got.stop == "" {
			t.Errorf("the stream ended without a reason: %+v", got)
		}
		for _, call := range got.ToolCalls {
			if !call.Input.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
				t.Errorf("the arguments %q do not parse", call.Input)
			}
		}
	})
}
