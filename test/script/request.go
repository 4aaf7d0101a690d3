package script

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Request is one call that the model received.
type Request struct {
	Body   string
	Header http.Header
	Done   <-chan struct{} // closed when the caller leaves or the answer is complete
}

// Get peeks into the body, by a gjson path.
func (r Request) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Prompt is the text of the last user message.
func (r Request) Prompt() string {
	if turn := r.turn(); len(turn) > 0 {
		return text(turn[0])
	}
	return ""
}

// System is the text of the system messages.
func (r Request) System() string {
	messages := r.Get("messages").Array()
	return strings.Join(slices.Concat(texts(messages, "system"), texts(messages, "developer")), "\n")
}

// Step counts the model's earlier answers in this turn.
func (r Request) Step() int { return len(texts(r.turn(), "assistant")) }

// Results are the tool results of this turn, in order.
func (r Request) Results() []string { return texts(r.turn(), "tool") }

// turn returns the messages from the last user message on.
func (r Request) turn() []gjson.Result {
	messages := r.Get("messages").Array()
	for i, message := range slices.Backward(messages) {
		if message.Get("role").Str == "user" {
			return messages[i:]
		}
	}
	return nil
}

func texts(messages []gjson.Result, role string) (found []string) {
	for _, message := range messages {
		if message.Get("role").Str == role {
			found = append(found, text(message))
		}
	}
	return found
}

func text(message gjson.Result) string {
	content := message.Get("content")
	if !content.IsArray() {
		return content.Str
	}
	var parts []string
	for _, part := range content.Get("#.text").Array() {
		parts = append(parts, part.Str)
	}
	return strings.Join(parts, "\n")
}
