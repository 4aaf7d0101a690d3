package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/internal/redact"
	"hermes-acpd/protocol"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 24 * time.Hour
	stopGrace      = 500 * time.Millisecond
	cancelGrace    = 20 * time.Millisecond  // enough for git to remove its lock
	startWait      = 200 * time.Millisecond // for a job that fails at once
	outputWait     = 2 * time.Second        // for a job with nothing new, which a model would ask again and again
	streamedBytes  = 4 << 10
)

type executeArgs struct {
	Command    string  `json:"command"`
	Timeout    float64 `json:"timeout"`
	Background bool    `json:"background"`
}

type jobArgs struct {
	ID   protocol.Raw `json:"id"` // models send a string or a number
	Kill bool         `json:"kill"`
}

func (c *call) execute(_ context.Context, args executeArgs) (action, error) {
	if strings.TrimSpace(args.Command) == "" {
		return action{}, errors.New("the command is empty")
	}
	guest := c.options.Guest
	if err := guest.mayRun(); err != nil {
		return action{}, err
	}
	shown := Visible(args.Command)
	act := action{title: headline(shown), rule: "run " + args.Command, scope: "this exact command"}
	if act.title != strings.TrimSpace(shown) {
		act.preview = protocol.ToolText(shown)
	}
	timeout := time.Duration(min(max(args.Timeout, 0), maxTimeout.Seconds()) * float64(time.Second))
	if args.Background {
		act.title += " (in the background)"
	} else {
		timeout = cmp.Or(timeout, defaultTimeout)
	}
	act.run = func(ctx context.Context) (agent.ToolResult, error) {
		if guest != nil {
			if err := guest.Record(c.options.Session, c.options.Workspace.Root, args.Command); err != nil {
				return agent.ToolResult{}, err
			}
		}
		j, err := c.shell.start(args.Command, c.turn.Env(), timeout)
		if err != nil {
			return agent.ToolResult{}, err
		}
		if args.Background {
			j.await(ctx, startWait, nil)
		} else {
			c.stream(ctx, j)
		}
		if ctx.Err() != nil && j.running() {
			j.Stop(cancelGrace)
			c.shell.forget(j)
			return agent.ToolResult{Text: withStatus(redact.Secrets(j.output.take(), c.turn.Env()), "cancelled; the command was killed")}, ctx.Err()
		}
		return c.report(j), nil
	}
	return act, nil
}

// Visible quotes a command that has characters which could hide a part of it from the user.
func Visible(command string) string {
	if strings.ContainsFunc(command, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }) {
		return strconv.Quote(command)
	}
	return command
}

// stream shows a command's latest output until it or ctx ends. Each update is journalled, so they
// come less often the longer it runs.
func (c *call) stream(ctx context.Context, j *job) {
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-j.Done():
			return
		case <-j.output.grew:
			c.update(protocol.ToolCard{Content: protocol.ToolText(redact.Secrets(j.output.latest(streamedBytes), c.turn.Env()))})
			j.await(ctx, min(100*time.Millisecond+time.Since(began)/20, 5*time.Second), nil)
		}
	}
}

func (j *job) await(ctx context.Context, limit time.Duration, sooner <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-j.Done():
	case <-sooner:
	case <-time.After(limit):
	}
}

func (c *call) job(_ context.Context, args jobArgs) (action, error) {
	j, err := c.shell.find(gjson.ParseBytes(args.ID).String())
	if err != nil {
		return action{}, err
	}
	if args.Kill {
		return action{title: "End " + headline(j.command), run: func(context.Context) (agent.ToolResult, error) {
			j.Stop(stopGrace)
			return say("%s", c.report(j).Text)
		}}, nil
	}
	return action{title: "Check " + headline(j.command), run: func(ctx context.Context) (agent.ToolResult, error) {
		j.await(ctx, outputWait, j.output.grew)
		return c.report(j), nil
	}}, nil
}

// report tells a job's new output and its state.
func (c *call) report(j *job) agent.ToolResult {
	running := j.running() // asked first, so that an ended job's output is whole
	text := redact.Secrets(j.output.take(), c.turn.Env())
	if lower := strings.ToLower(text); j.sandboxed && (strings.Contains(lower, "permission denied") || strings.Contains(lower, "eacces")) {
		hint := "commands write only to the workspace and to temporary and cache folders. The user can add others to sandbox.writable in the daemon's settings"
		if c.options.Guest != nil {
			hint = "commands reach only the user's own folders, $HOME, $TMPDIR and the system's programs"
		}
		text = withStatus(text, "If the sandbox refused this: "+hint)
	}
	if running {
		return agent.ToolResult{Text: withStatus(text, "job "+j.id+" is running")}
	}
	c.shell.forget(j)
	switch code := j.ExitCode(); {
	case j.timedOut.Load():
		return agent.ToolResult{Text: withStatus(text, fmt.Sprintf("killed at its timeout of %v: give a longer one, or set background", j.timeout)), Failed: true}
	case code != 0 || text == "":
		return agent.ToolResult{Text: withStatus(text, fmt.Sprint("exit code ", code)), Failed: code != 0}
	}
	return agent.ToolResult{Text: text}
}

func withStatus(text, status string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + "[" + status + "]"
}
