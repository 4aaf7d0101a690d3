package hermes

import (
	"fmt"
	"slices"
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/internal/text"
)

const (
	// historyBytes stays below where Hermes compresses the smallest context that it accepts,
	// which it would do again on every turn.
	historyBytes = 64 << 10
	foldedBytes  = 4 << 10 // of one call's arguments, or of its result
)

type textMessage struct {
	Role    agent.Role `json:"role"`
	Content string     `json:"content"`
}

// foldHistory gives the latest turns as text alone, since /v1/runs drops tool calls.
func foldHistory(messages []agent.Message) []textMessage {
	var folded []textMessage
	for _, message := range messages {
		role, text := fold(message)
		if last := len(folded) - 1; last >= 0 && folded[last].Role == role {
			folded[last].Content += "\n" + text
		} else if text != "" {
			folded = append(folded, textMessage{role, text})
		}
	}
	start, size := len(folded), 0
	for i, message := range slices.Backward(folded) {
		folded[i].Content = text.Clip(message.Content, historyBytes/2-64) // the latest turn always fits
		if size += len(folded[i].Content); size > historyBytes {
			break
		}
		if message.Role == agent.User {
			start = i
		}
	}
	return folded[start:]
}

func fold(message agent.Message) (agent.Role, string) {
	if message.Role == agent.ToolRole {
		outcome := "Result"
		if message.Failed {
			outcome = "Failed"
		}
		return agent.Assistant, fmt.Sprintf("[%s: %s]", outcome, text.Clip(message.Text(), foldedBytes))
	}
	lines := []string{message.Text()}
	for _, call := range message.ToolCalls {
		lines = append(lines, fmt.Sprintf("[Called %s with %s]", call.Name, text.Clip(string(call.Input), foldedBytes)))
	}
	return message.Role, strings.TrimSpace(strings.Join(lines, "\n"))
}
