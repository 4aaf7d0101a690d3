package agent

import (
	"context"
	"iter"
	"strings"

	"hermes-acpd/protocol"
)

// Model generates text, with no tools of its own. Its methods may be called concurrently.
type Model interface {
	// Ready waits until the model can answer, starting it if needed, and describes it.
	// Once it is ready this costs nothing.
	Ready(ctx context.Context) (ModelTraits, error)
	// Generate streams one answer. Leaving the loop stops the model. A stream that is cut short
	// ends in an error.
	Generate(ctx context.Context, req Request) iter.Seq2[Delta, error]
}

// Fill is how a model completes code.
type Fill int

// The ways to complete.
const (
	FillChat   Fill = iota // only through messages: it takes no Request.Gap
	FillPrefix             // continues Gap.Prefix, and does not see the suffix
	FillMiddle             // fills in between Gap.Prefix and Gap.Suffix
)

// ModelTraits say what a model can do.
type ModelTraits struct {
	Name          string // provider:model
	Fill          Fill
	ContextTokens int  // 0 if unknown
	Parallel      int  // how many calls it serves at once; 0 if there is no known limit
	StandIn       bool // an agent with tools of its own, which gets only what the user asks for
}

// Request is one model call: a chat, or with Gap a raw completion.
type Request struct {
	System   string
	Messages []Message
	Tools    []ToolSpec
	Schema   protocol.Raw // the answer's JSON Schema, enforced where the server can
	Gap      *Gap

	MaxTokens int  // 0: the provider's default
	Greedy    bool // temperature 0, where the model allows it
	Stop      []string
	Root      string // the workspace, for an agent that stands in for a model; may be empty
}

// Gap is a place in a file to complete at.
type Gap struct {
	Path, Prefix, Suffix string
	Context              []Snippet // from other files, the most stable first
}

// Snippet is part of a file.
type Snippet struct{ Path, Text string }

// Role is who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	ToolRole  Role = "tool"
)

// Message is one step of a conversation. The journal stores it in this form.
type Message struct {
	Role      Role             `json:"role"`
	Content   []protocol.Block `json:"content,omitempty"`
	ToolCalls []ToolCall       `json:"toolCalls,omitempty"`
	Reasoning protocol.Raw     `json:"reasoning,omitzero"` // opaque; goes back to the provider that wrote it
	CallID    string           `json:"callId,omitzero"`    // the call that a tool message answers
	Failed    bool             `json:"failed,omitzero"`
}

// Say makes a message of plain text.
func Say(role Role, text string) Message {
	return Message{Role: role, Content: []protocol.Block{protocol.Text(text)}}
}

// Text renders the message's content.
func (m Message) Text() string { return protocol.PlainText(m.Content) }

// Delta is a piece of an answer. The last one has Stop.
type Delta struct {
	Text      string
	Thought   string
	ToolCall  *ToolCall    // whole, with valid JSON as its input
	Reasoning protocol.Raw // for Message.Reasoning
	Usage     Usage
	Stop      protocol.StopReason
}

// Usage counts tokens. Input includes Cached.
type Usage struct{ Input, Cached, Output int }

// Add returns the sum of two counts.
func (u Usage) Add(more Usage) Usage {
	return Usage{u.Input + more.Input, u.Cached + more.Cached, u.Output + more.Output}
}

// Answer collects a whole answer's text.
func Answer(ctx context.Context, model Model, req Request) (string, protocol.StopReason, error) {
	var text strings.Builder
	stop := protocol.EndTurn
	for delta, err := range model.Generate(ctx, req) {
		if err != nil {
			return "", "", err
		}
		text.WriteString(delta.Text)
		if delta.Stop != "" {
			stop = delta.Stop
		}
	}
	return text.String(), stop, nil
}
