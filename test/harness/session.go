package harness

import (
	"strings"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
)

// Session is one client's view of an ACP session.
type Session struct {
	*Client
	ID     string
	Root   string
	Opened gjson.Result // the result of session/new or session/load
}

// Initialize says hello as an ACP editor with these capabilities, which may be nil.
func (c *Client) Initialize(capabilities Object) *Client {
	c.T.Helper()
	c.Call("initialize", Object{"protocolVersion": 1, "clientCapabilities": capabilities})
	return c
}

// NewSession starts a session in root.
func (c *Client) NewSession(root string) *Session {
	c.T.Helper()
	return c.NewSessionWith(Object{"cwd": root, "mcpServers": []any{}})
}

// NewSessionWith starts a session with these params.
func (c *Client) NewSessionWith(params Object) *Session {
	c.T.Helper()
	opened := c.Call("session/new", params)
	return &Session{c, opened.Get("sessionId").Str, params["cwd"].(string), opened}
}

// Load joins a session from this client.
func (c *Client) Load(s *Session) *Session {
	c.T.Helper()
	return &Session{c, s.ID, s.Root, c.Call("session/load", Object{"sessionId": s.ID, "cwd": s.Root, "mcpServers": []any{}})}
}

// Choose answers a permission request with its first option of this kind.
func Choose(params gjson.Result, kind string) Object {
	return Object{"outcome": Object{"outcome": "selected", "optionId": params.Get(`options.#(kind=="` + kind + `").optionId`).Str}}
}

// AnswerAll answers every permission request from now on with its first option of this kind.
func (c *Client) AnswerAll(kind string) *Client {
	c.Handle(protocol.MethodPermission, func(params gjson.Result) any { return Choose(params, kind) })
	return c
}

// Send starts a turn.
func (s *Session) Send(text string) Pending {
	return s.Begin("session/prompt", Object{"sessionId": s.ID, "prompt": []protocol.Block{protocol.Text(text)}})
}

// Prompt runs a turn that must end normally, and returns the text that the agent sent in it.
func (s *Session) Prompt(text string) string {
	s.T.Helper()
	before := len(s.Text(protocol.AgentChunk))
	if result := Result(s.T, s.Wait(s.Send(text))); result.Get("stopReason").Str != "end_turn" {
		s.T.Fatalf("the turn %q ended with %s", text, result.Raw)
	}
	return s.Text(protocol.AgentChunk)[before:]
}

// Cancel cancels the running turn.
func (s *Session) Cancel() { s.Notify("session/cancel", Object{"sessionId": s.ID}) }

// Set picks a config option's value, and returns all options.
func (s *Session) Set(option, value string) gjson.Result {
	s.T.Helper()
	return s.Call("session/set_config_option", Object{"sessionId": s.ID, "configId": option, "value": value}).Get("configOptions")
}

// Updates returns the session's updates so far: those of one kind, or with "" all.
func (s *Session) Updates(kind string) (updates []gjson.Result) {
	for _, frame := range s.Received("session/update") {
		update := frame.Get("params.update")
		if frame.Get("params.sessionId").Str == s.ID && (kind == "" || update.Get("sessionUpdate").Str == kind) {
			updates = append(updates, update)
		}
	}
	return updates
}

// Text joins the chunks of one kind so far.
func (s *Session) Text(kind string) string {
	var text strings.Builder
	for _, update := range s.Updates(kind) {
		text.WriteString(update.Get("content.text").Str)
	}
	return text.String()
}

// AwaitText waits until the agent has said this.
func (s *Session) AwaitText(text string) {
	s.T.Helper()
	Eventually(s.T, "the agent says "+text, func() bool { return strings.Contains(s.Text(protocol.AgentChunk), text) })
}
