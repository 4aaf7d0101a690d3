// Package tools is the toolbox that agents act through, and the one policy in front of it: modes,
// approvals, secret files and the sandbox are decided here.
package tools

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/internal/mcp"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
)

// Turn is the running turn, as tools see it. Its methods may be called concurrently.
type Turn interface {
	Mode() string // may change in mid-turn
	Env() []string
	Cwd() string // the client's spelling of the root
	Emit(update protocol.Update)
	Permit(ctx context.Context, card protocol.ToolCard, options []protocol.PermissionOption) (protocol.PermissionResult, error)
	Editor() Editor // never nil
	// Edited durably stores what Undo needs. It is called before the write.
	Edited(ctx context.Context, edit Edit) error
}

// Editor is the prompting window's files. Both methods return errors.ErrUnsupported when the
// window does not offer them or has gone.
type Editor interface {
	ReadFile(ctx context.Context, path string) (string, error)
	WriteFile(ctx context.Context, path, text string) error
}

// Grants holds what the user has allowed for good in one workspace. A rule is readable text.
type Grants interface {
	Has(ctx context.Context, rule string) (bool, error)
	Add(ctx context.Context, rule string) error
}

// Options configure a Box. Only Workspace is required.
type Options struct {
	Workspace  *workspace.Workspace
	Profile    configs.Profile
	Mounts     map[string]agent.Files // by path prefix
	Extra      []agent.Tool
	MCPServers []protocol.MCPServer
	Sandbox    configs.Sandbox
	Private    []string // the daemon's state and config folders
	Settings   []string // the files that its settings came from, which may lie in a workspace
	FileBytes  int
	Grants     Grants
	Guest      *Guest // nil for the owner
	Session    string // for Guest.Record
	// Around wraps each call. What it passes to next still goes through the policy.
	Around func(ctx context.Context, call agent.ToolCall, next func(context.Context, agent.ToolCall) (agent.ToolResult, error)) (agent.ToolResult, error)
	Log    *zap.Logger
}

// Box is one session's tools. Its methods may be called concurrently.
type Box struct {
	options Options
	servers *mcp.Pool
	shell   shell
	granted sync.Map    // the rules that are allowed for the session
	warned  atomic.Bool // that its MCP servers are not used
}

// New makes a box. It does no I/O.
func New(options Options) *Box {
	options.FileBytes = cmp.Or(options.FileBytes, options.Workspace.FileBytes)
	options.Log = cmp.Or(options.Log, zap.NewNop())
	servers := options.MCPServers
	if options.Guest != nil {
		servers = nil
	}
	return &Box{
		options: options,
		servers: mcp.NewPool(servers, options.Workspace.Root),
		shell:   shell{root: options.Workspace.Root, sandbox: options.Sandbox, private: options.Private, guest: options.Guest},
	}
}

// Specs lists the fixed, extra and MCP tools. A server that is down or slow costs a notice.
func (b *Box) Specs(ctx context.Context, turn Turn) []agent.ToolSpec {
	specs := Specs()
	if prefixes := slices.Sorted(maps.Keys(b.options.Mounts)); len(prefixes) > 0 {
		specs[0].Description += " The file tools, but not commands, also reach " + strings.Join(prefixes, ", ") + "."
	}
	remote, problems := b.servers.Tools(ctx, turn.Env())
	if b.options.Guest != nil && len(b.options.MCPServers) > 0 && !b.warned.Swap(true) {
		problems = append(problems, noServersForGuests)
	}
	for _, problem := range problems {
		turn.Emit(protocol.Notice("warning", problem))
	}
	for _, tool := range slices.Concat(b.options.Extra, remote) {
		if !slices.ContainsFunc(specs, func(spec agent.ToolSpec) bool { return spec.Name == tool.Name }) {
			specs = append(specs, tool.ToolSpec)
		}
	}
	return specs
}

// Busy reports whether a command still runs.
func (b *Box) Busy() bool { return b.shell.busy() }

// Close ends the commands and MCP servers, and waits for them.
func (b *Box) Close() {
	b.shell.close()
	b.servers.Close()
}
