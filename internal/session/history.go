package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/internal/journal"
	"hermes-acpd/protocol"
)

const (
	retellBytes = 64 << 10
	toolBytes   = 2 << 10 // of each call and result in a retelling
	noResult    = "No result: the turn ended before this call finished. It may have run in part."
)

// messages returns the conversation as a model should see it, up to an entry.
func (s *Session) messages(ctx context.Context, upTo int64) ([]agent.Message, error) {
	var (
		all  []agent.Message
		turn pastTurn
	)
	for entry, err := range s.log.Range(ctx, s.header.Load().Since, upTo) {
		if err != nil {
			return nil, err
		}
		switch entry.Kind {
		case promptEntry:
			all = append(all, turn.messages()...)
			opened := decode[opening](entry.Data)
			turn = pastTurn{exact: opened.Local, shown: []agent.Message{{Role: agent.User, Content: opened.Blocks}}}
		case rewriteEntry:
			all, turn = nil, pastTurn{exact: true, recorded: decode[[]agent.Message](entry.Data)}
		case messageEntry:
			turn.exact, turn.recorded = true, append(turn.recorded, decode[agent.Message](entry.Data))
		case updateEntry:
			if !turn.exact && turn.shown != nil {
				turn.observe(entry)
			}
		}
	}
	return append(all, turn.messages()...), nil
}

// pastTurn gathers one turn: as its runtime recorded it or, failing that, as the windows saw it.
type pastTurn struct {
	exact    bool
	recorded []agent.Message

	shown   []agent.Message
	text    strings.Builder
	results map[string]int // a card's tool message in shown
}

func (p *pastTurn) observe(entry journal.Entry) {
	update := protocol.Update(entry.Data)
	switch update.Kind() {
	case protocol.AgentChunk:
		p.text.WriteString(update.Get("content.text").Str)
	case protocol.ToolStarted, protocol.ToolChanged:
		p.observeCard(entry.Seq, update)
	}
}

func (p *pastTurn) observeCard(seq int64, update protocol.Update) {
	at, known := p.results[update.Get("toolCallId").Str]
	if !known {
		// Nine letters and digits are the only ids that every provider accepts.
		call := agent.ToolCall{ID: fmt.Sprintf("%09d", seq%1e9), Name: toolName(update)}
		call.Input = protocol.MustMarshal(map[string]string{"title": update.Get("title").Str})
		said := p.said()
		said.ToolCalls = []agent.ToolCall{call}
		p.shown = append(p.shown, said, unanswered(call))
		if at = len(p.shown) - 1; p.results == nil {
			p.results = map[string]int{}
		}
		p.results[update.Get("toolCallId").Str] = at
	}
	if input := update.Get("rawInput"); input.IsObject() {
		p.shown[at-1].ToolCalls[0].Input = protocol.Raw(input.Raw)
	}
	if status := update.Get("status").Str; status == protocol.Completed || status == protocol.Failed {
		var texts []string
		for _, text := range update.Get("content.#.content.text").Array() {
			texts = append(texts, text.Str)
		}
		text := cmp.Or(strings.Join(texts, "\n"), update.Get("rawOutput").String(), status)
		p.shown[at].Content, p.shown[at].Failed = []protocol.Block{protocol.Text(text)}, status == protocol.Failed
	}
}

func toolName(update protocol.Update) string {
	name := cmp.Or(update.Get("name").Str, update.Get("kind").Str, "tool")
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name[:min(len(name), 64)])
}

// said takes the text since the last tool call.
func (p *pastTurn) said() agent.Message {
	defer p.text.Reset()
	if strings.TrimSpace(p.text.String()) == "" {
		return agent.Message{Role: agent.Assistant}
	}
	return agent.Say(agent.Assistant, p.text.String())
}

func (p *pastTurn) messages() []agent.Message {
	if p.exact {
		return answerAll(p.recorded)
	}
	if said := p.said(); said.Content != nil {
		return append(p.shown, said)
	}
	return p.shown
}

func unanswered(call agent.ToolCall) agent.Message {
	result := agent.Say(agent.ToolRole, noResult)
	result.CallID, result.Failed = call.ID, true
	return result
}

// answerAll gives each call that a crash left open a truthful result, or providers refuse the history.
func answerAll(messages []agent.Message) (whole []agent.Message) {
	var open []agent.ToolCall
	closeOpen := func() {
		for _, call := range open {
			whole = append(whole, unanswered(call))
		}
	}
	for _, message := range messages {
		if message.Role == agent.ToolRole {
			open = slices.DeleteFunc(open, func(call agent.ToolCall) bool { return call.ID == message.CallID })
		} else {
			closeOpen()
			open = slices.Clone(message.ToolCalls)
		}
		whole = append(whole, message)
	}
	closeOpen()
	return whole
}

// retell renders as much of a conversation's end as fits in limit bytes.
func retell(messages []agent.Message, limit int) string {
	var parts []string
	room := limit
	for _, message := range slices.Backward(messages) {
		text := clip(message.Text(), limit/4)
		if message.Role == agent.ToolRole {
			text = clip(text, toolBytes)
		}
		for _, call := range message.ToolCalls {
			text += "\n[called " + call.Name + " " + clip(string(call.Input), toolBytes) + "]"
		}
		if room -= len(text) + len(message.Role); room < 0 {
			parts = append(parts, "[earlier messages are left out]")
			break
		}
		parts = append(parts, string(message.Role)+": "+text)
	}
	slices.Reverse(parts)
	return "<conversation>\n" + strings.Join(parts, "\n\n") + "\n</conversation>"
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + " […]"
}
