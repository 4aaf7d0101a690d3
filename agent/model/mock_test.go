package model

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/protocol"
)

const testKey = "sk-test-0123456789"

// mock is a server that gets every request of its catalog, whatever host the request names.
type mock struct {
	*http.ServeMux
	t      *testing.T
	server *httptest.Server

	mu       sync.Mutex
	requests []received
}

type received struct {
	host, path string
	header     http.Header
	body       gjson.Result
}

func newMock(t *testing.T) *mock {
	m := &mock{ServeMux: http.NewServeMux(), t: t}
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		m.requests = append(m.requests, received{r.Host, r.URL.Path, r.Header, gjson.ParseBytes(body)})
		m.mu.Unlock()
		m.ServeHTTP(w, r)
	}))
	t.Cleanup(m.server.Close)
	return m
}

func (m *mock) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host, r.URL.Scheme, r.URL.Host = r.URL.Host, "http", m.server.Listener.Addr().String()
	return m.server.Client().Transport.RoundTrip(r)
}

func (m *mock) catalog(opts Options) *Catalog {
	c := NewCatalog(opts)
	c.client.Transport = m
	return c
}

// model returns the model id of a provider with this entry and testKey.
func (m *mock) model(entry configs.Provider, id string) agent.Model {
	entry.APIKey = testKey
	return get(m.t, m.catalog(Options{Providers: map[string]configs.Provider{"p": entry}}), "p:"+id)
}

func (m *mock) compatible() agent.Model {
	return m.model(configs.Provider{BaseURL: "http://server.test/v1"}, "m")
}

// calls returns the requests to the paths that end like this.
func (m *mock) calls(path string) (found []received) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.requests {
		if strings.HasSuffix(r.path, path) {
			found = append(found, r)
		}
	}
	return found
}

func (m *mock) last() received {
	all := m.calls("")
	return all[len(all)-1]
}

func get(t *testing.T, c *Catalog, spec string, env ...string) agent.Model {
	t.Helper()
	model, err := c.Get(spec, env)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func reply(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func replyJSON(status int, body string) http.HandlerFunc {
	return reply(status, "application/json", body)
}

func sse(events ...string) http.HandlerFunc {
	return reply(http.StatusOK, "text/event-stream", "data: "+strings.Join(events, "\n\ndata: ")+"\n\n")
}

// inOrder plays one handler for each request, and then repeats the last.
func inOrder(handlers ...http.HandlerFunc) http.HandlerFunc {
	next := make(chan http.HandlerFunc, len(handlers))
	for _, handler := range handlers {
		next <- handler
	}
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case handler := <-next:
			handler(w, r)
		default:
			handlers[len(handlers)-1](w, r)
		}
	}
}

func chunk(delta string) string {
	return `{"choices":[{"index":0,"delta":` + delta + `,"finish_reason":null}]}`
}

func finish(reason string) string {
	return `{"choices":[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]}`
}

func pong() http.HandlerFunc { return sse(chunk(`{"content":"PONG"}`), finish("stop"), "[DONE]") }

// answer is all of one Generate.
type answer struct {
	agent.Message
	text, thought string
	usage         agent.Usage
	stop          protocol.StopReason
	err           error
}

func generate(ctx context.Context, model agent.Model, req agent.Request) (a answer) {
	for delta, err := range model.Generate(ctx, req) {
		a.text, a.thought, a.err = a.text+delta.Text, a.thought+delta.Thought, err
		a.usage, a.stop, a.Reasoning = a.usage.Add(delta.Usage), delta.Stop, delta.Reasoning
		if delta.ToolCall != nil {
			a.ToolCalls = append(a.ToolCalls, *delta.ToolCall)
		}
	}
	a.Role, a.Content = agent.Assistant, []protocol.Block{protocol.Text(a.text)}
	return a
}

func hello() agent.Request {
	return agent.Request{Messages: []agent.Message{agent.Say(agent.User, "hello")}}
}

// toolTurn is a request with every kind of message and block.
func toolTurn() agent.Request {
	result := func(id, text string, failed bool) agent.Message {
		m := agent.Say(agent.ToolRole, text)
		m.CallID, m.Failed = id, failed
		return m
	}
	return agent.Request{
		System: "Be brief.",
		Tools:  []agent.ToolSpec{{Name: "ls", Description: "Lists.", Schema: protocol.Raw(`{"type":"object","properties":{"path":{"type":"string"}}}`)}},
		Messages: []agent.Message{
			{Role: agent.User, Content: []protocol.Block{
				protocol.Text("look"),
				{Type: "image", MimeType: "image/png", Data: "AAAA"},
				{Type: "resource", Resource: &protocol.Resource{URI: "file:///a.go", Text: new("package a")}},
			}},
			{Role: agent.Assistant, ToolCalls: []agent.ToolCall{
				{ID: "functions.ls:0", Name: "ls", Input: protocol.Raw(`{"path":"."}`)},
				{ID: "b", Name: "ls", Input: protocol.Raw(`"{broken"`)},
			}},
			result("functions.ls:0", "a.go", false),
			result("b", "not run", true),
		},
	}
}

// expect checks members of a JSON value. Its arguments alternate between gjson paths and texts.
func expect(t *testing.T, value gjson.Result, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := value.Get(pairs[i]).String(); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q, in %s", pairs[i], got, pairs[i+1], value.Raw)
		}
	}
}

func expectError(t *testing.T, err error, kind protocol.Kind, phrases ...string) {
	t.Helper()
	if err == nil || protocol.KindOf(err) != kind {
		t.Fatalf("got the error %v (%s), want one of kind %s", err, protocol.KindOf(err), kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error %q lacks %q", err, phrase)
		}
	}
}
