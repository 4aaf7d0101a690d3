package builtin

import (
	"context"
	"fmt"
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

const (
	maxSteps   = 300 // model calls for one request
	maxRepeats = 8   // steps in a row that bring nothing new
)

// loop lets one model work on one request, until it calls no more tools.
type loop struct {
	*turn
	shown  audience
	model  agent.Model
	window int // tokens
	system string
	tools  []agent.ToolSpec
	own    map[string]*agent.Tool

	messages []agent.Message
	request  int // the index of the message that is being worked on
	counted  int // how many messages the model's last token count covers
	tokens   int // that count
	steps    int
}

func (l *loop) run(ctx context.Context) (protocol.StopReason, error) {
	var rut rut
	for l.steps = 1; l.steps <= maxSteps; l.steps++ {
		answer, stop, err := l.step(ctx)
		if err != nil {
			return "", err
		}
		if stop != protocol.EndTurn { // a call may have been cut off
			l.skip(answer.ToolCalls, fmt.Sprintf("Not run: the answer ended early (%s).", stop))
			return stop, nil
		}
		if len(answer.ToolCalls) == 0 {
			return stop, nil
		}
		results, took, err := l.act(ctx, answer.ToolCalls)
		if err != nil {
			return "", err
		}
		if rut.repeats(answer.ToolCalls, results, took) >= maxRepeats {
			return l.giveUp("it kept making the same calls, with the same results"), nil
		}
	}
	return l.giveUp(fmt.Sprintf("it has made %d model calls in this turn", maxSteps)), nil
}

func (l *loop) giveUp(why string) protocol.StopReason {
	l.shown.Emit(protocol.Notice("warning", "The agent was stopped: "+why+". Send a message to go on."))
	return protocol.MaxTurnRequests
}

// step gets the model's next answer, making room for it if need be.
func (l *loop) step(ctx context.Context) (agent.Message, protocol.StopReason, error) {
	if l.crowded() {
		if err := l.compact(ctx); err != nil {
			return agent.Message{}, "", err
		}
	}
	answer, stop, err := l.generate(ctx)
	if protocol.KindOf(err) != protocol.KindTooLarge || answer.Content != nil || !l.worthCompacting() {
		return answer, stop, err
	}
	// The context is smaller than was thought, or the text denser.
	l.window = min(l.window, l.size())
	if err := l.compact(ctx); err != nil {
		return agent.Message{}, "", err
	}
	return l.generate(ctx)
}

// generate streams one answer and records it. Of one that fails it records the text, which the user
// has seen, and no call, since none is run.
func (l *loop) generate(ctx context.Context) (answer agent.Message, stop protocol.StopReason, err error) {
	var text strings.Builder
	var usage agent.Usage
	answer.Role, stop = agent.Assistant, protocol.EndTurn
	for delta, failure := range l.model.Generate(ctx, agent.Request{System: l.system, Messages: l.messages, Tools: l.tools}) {
		if err = failure; err != nil {
			answer.ToolCalls, answer.Reasoning = nil, nil
			break
		}
		if delta.Thought != "" {
			l.shown.Emit(protocol.TextChunk(protocol.ThoughtChunk, delta.Thought))
		}
		if delta.Text != "" {
			text.WriteString(delta.Text)
			l.shown.Emit(protocol.TextChunk(protocol.AgentChunk, delta.Text))
		}
		if delta.ToolCall != nil {
			answer.ToolCalls = append(answer.ToolCalls, *delta.ToolCall)
		}
		if delta.Reasoning != nil {
			answer.Reasoning = delta.Reasoning
		}
		if delta.Stop != "" {
			stop = delta.Stop
		}
		usage = usage.Add(delta.Usage)
	}
	if text.Len() > 0 {
		answer.Content = []protocol.Block{protocol.Text(text.String())}
	}
	l.claimIDs(&answer)
	if answer.Content != nil || answer.ToolCalls != nil {
		l.add(answer)
	} else if err == nil && stop == protocol.EndTurn && l.steps == 1 {
		l.shown.Emit(protocol.Notice("warning", "The model's answer was empty."))
	}
	l.count(usage)
	return answer, stop, err
}

func (l *loop) add(m agent.Message) {
	l.messages = append(l.messages, m)
	l.shown.Record(m)
}

func (l *loop) count(usage agent.Usage) {
	l.spend(usage)
	if usage.Input == 0 {
		return
	}
	l.counted, l.tokens = len(l.messages), usage.Input+usage.Output
	l.shown.Emit(protocol.NewUpdate(protocol.UsageChanged, struct {
		Used int `json:"used"`
		Size int `json:"size"`
	}{l.tokens, max(l.window, l.tokens)}))
}
