package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"hermes-acpd/agent"
	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
)

const cardPrefix = "acpd_call_"

// MadeCard reports whether a card is one of this package's, whose title and text are plain text.
func MadeCard(id string) bool { return strings.HasPrefix(id, cardPrefix) }

// action is a call that has been understood, and has not run yet.
type action struct {
	title     string
	locations []protocol.Location
	preview   []protocol.ToolContent // what the user approves

	caution      string // why it asks every time, whatever is set or remembered
	ordinaryEdit bool   // accept-edits lets it pass
	rule, scope  string // what a lasting approval covers, and that in a button's words; by default the tool

	run func(ctx context.Context) (agent.ToolResult, error)
}

// call is one use of a tool, and its card.
type call struct {
	*Box
	turn     Turn
	card     protocol.ToolCard
	shown    bool                   // the windows have the card
	approved bool                   // the user has seen the preview and agreed
	diff     []protocol.ToolContent // of a finished edit
}

// Use puts a call through the policy, shows its card and runs it. A refusal or failure is a result
// for the model to read; the error is for a turn that has ended.
func (b *Box) Use(ctx context.Context, turn Turn, request agent.ToolCall) (agent.ToolResult, error) {
	if err := ctx.Err(); err != nil {
		return agent.ToolResult{}, err
	}
	c := &call{Box: b, turn: turn, card: protocol.ToolCard{ID: cardPrefix + rand.Text(), Name: request.Name, Title: cmp.Or(request.Name, "tool"), Kind: "other"}}
	c.card.RawInput, _ = object(request.Input)
	result, err := c.throughMiddleware(ctx, request)
	result, err = settle(ctx, result, err)

	c.card.Status, c.card.Content = protocol.Completed, append(c.diff, protocol.ToolText(result.Text)...)
	if result.Failed {
		c.card.Status = protocol.Failed
	} else if c.diff != nil { // it says all to the user; the text is kept for a rebuilt history
		c.card.Content, c.card.RawOutput = c.diff, protocol.MustMarshal(result.Text)
	}
	if c.shown {
		c.update(protocol.ToolCard{Status: c.card.Status, Content: c.card.Content, RawOutput: c.card.RawOutput})
	} else {
		c.show()
	}
	b.options.Log.Debug("Tool used", zap.String("tool", request.Name), zap.String("status", c.card.Status))
	return result, err
}

// settle turns a failure into what the model is told, and keeps only the end of the turn as an error.
func settle(ctx context.Context, result agent.ToolResult, err error) (agent.ToolResult, error) {
	switch {
	case err != nil && ctx.Err() != nil:
		return agent.ToolResult{Text: cmp.Or(result.Text, "The call was cancelled before it finished."), Failed: true}, ctx.Err()
	case err != nil:
		result = agent.ToolResult{Text: "Error: " + text.Clip(err.Error(), maxResultBytes), Failed: true}
	}
	result.Text = strings.ToValidUTF8(result.Text, "\ufffd")
	return result, nil
}

func (c *call) throughMiddleware(ctx context.Context, request agent.ToolCall) (result agent.ToolResult, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.options.Log.Error("A tool panicked", zap.String("tool", request.Name), zap.Stack("stack"))
			err = fmt.Errorf("the tool crashed: %v", cause)
		}
	}()
	if c.options.Around == nil {
		return c.perform(ctx, request)
	}
	return c.options.Around(ctx, request, func(ctx context.Context, request agent.ToolCall) (agent.ToolResult, error) {
		result, err := c.perform(ctx, request)
		return settle(ctx, result, err)
	})
}

func (c *call) perform(ctx context.Context, request agent.ToolCall) (agent.ToolResult, error) {
	tool, err := c.find(request)
	if err != nil {
		return agent.ToolResult{}, err
	}
	tool.Name, c.card.Name, c.card.Kind, c.approved = request.Name, request.Name, tool.kind, false
	act, err := c.prepare(ctx, tool, request.Input)
	if err != nil {
		return agent.ToolResult{}, err
	}
	note := ""
	if c.mustAsk(ctx, tool, act) {
		if act, note, err = c.ask(ctx, tool, act); err != nil {
			return agent.ToolResult{}, err
		}
	}
	if err := cmp.Or(ctx.Err(), c.checkMode(tool)); err != nil { // either may have changed meanwhile
		return agent.ToolResult{}, err
	}
	c.card.Status = protocol.InProgress
	if c.approved && note == "" {
		c.update(protocol.ToolCard{Status: c.card.Status})
	} else {
		c.show()
	}
	result, err := act.run(ctx)
	if err != nil && note != "" {
		err = fmt.Errorf("%s%w", note, err)
	}
	result.Text = note + result.Text
	return result, err
}

// prepare works out the action and puts it on the card.
func (c *call) prepare(ctx context.Context, tool tool, input protocol.Raw) (action, error) {
	input, err := object(input)
	if err := cmp.Or(err, c.checkMode(tool)); err != nil {
		return action{}, err
	}
	c.card.RawInput = input
	act, err := tool.prepare(c, ctx, input)
	if err != nil {
		return action{}, err
	}
	if act.rule == "" {
		act.rule, act.scope = "use "+tool.Name, tool.Name
	}
	c.card.Title, c.card.Locations, c.card.Content = act.title, act.locations, act.preview
	if act.caution != "" {
		c.card.Title += " (" + act.caution + ")"
	}
	return act, nil
}

// object returns the arguments in compact form. A name that stands twice is refused, since the
// user could be shown one value while the other runs.
func object(input protocol.Raw) (protocol.Raw, error) {
	if text := strings.TrimSpace(string(input)); text == "" || text == "null" {
		return protocol.Raw("{}"), nil
	}
	input = input.Clone()
	if input.Format(jsontext.AllowInvalidUTF8(true)) != nil || input.Kind() != '{' {
		return nil, errors.New("the arguments are not one valid JSON object, so nothing was run")
	}
	return input, nil
}

// show sends the whole card.
func (c *call) show() {
	kind := protocol.ToolStarted
	if c.shown {
		kind = protocol.ToolChanged
	}
	c.shown = true
	c.turn.Emit(protocol.NewUpdate(kind, c.card))
}

func (c *call) update(change protocol.ToolCard) {
	change.ID = c.card.ID
	c.turn.Emit(protocol.NewUpdate(protocol.ToolChanged, change))
}

func say(format string, args ...any) (agent.ToolResult, error) {
	return agent.ToolResult{Text: fmt.Sprintf(format, args...)}, nil
}
