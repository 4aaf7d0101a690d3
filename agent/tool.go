package agent

import (
	"context"

	"hermes-acpd/protocol"
)

// Effect is the most that a tool can do. The policy decides by it.
type Effect int

// The effects. The zero value is the most guarded.
const (
	// Acts may change anything. It asks first, and is refused in read-only modes.
	Acts Effect = iota
	// Fetches changes nothing but reaches outside the workspace. It asks first.
	Fetches
	// Remembers changes the agent's own memory. It runs, but is refused in read-only modes.
	Remembers
	// Reads changes nothing and stays inside. It runs, in parallel with other reads.
	Reads
)

// ToolSpec describes a tool to a model and to the policy.
type ToolSpec struct {
	Name        string
	Description string
	Schema      protocol.Raw // JSON Schema of the input
	Effect      Effect
}

// Tool is something that a model can call.
type Tool struct {
	ToolSpec
	Run func(ctx context.Context, input protocol.Raw) (ToolResult, error)
}

// ToolCall is a model's wish to use a tool.
type ToolCall struct {
	ID    string       `json:"id"`
	Name  string       `json:"name"`
	Input protocol.Raw `json:"input,omitzero"`
	// Own is set for a tool that the runtime brings. It passes the same gate as the daemon's.
	Own *Tool `json:"-"`
}

// ToolResult is what the model is told.
type ToolResult struct {
	Text   string
	Failed bool
}

// Files stores the files under one path prefix. Names are slash-separated and relative to it.
type Files interface {
	// Read returns fs.ErrNotExist for a missing file.
	Read(ctx context.Context, name string) ([]byte, error)
	Write(ctx context.Context, name string, data []byte) error
	Remove(ctx context.Context, name string) error
	// List returns the name of every file.
	List(ctx context.Context) ([]string, error)
}
