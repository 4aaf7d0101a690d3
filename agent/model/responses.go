package model

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// responsesCall writes a request to OpenAI's Responses API, the only one on which its reasoning
// models take tools. Nothing is stored there: reasoning travels encrypted, with the history.
func (e endpoint) responsesCall(req agent.Request) call {
	body := object{"model": e.id, "stream": true, "store": false}
	limit := req.MaxTokens
	if reasons := !strings.HasPrefix(e.id, "gpt-4") && !strings.HasPrefix(e.id, "gpt-3"); reasons {
		body["include"], body["reasoning"] = []string{"reasoning.encrypted_content"}, object{"summary": "auto"}
		if limit > 0 {
			body["reasoning"], limit = object{"effort": "low"}, limit+thinkingRoom
		}
	} else if req.Greedy {
		body["temperature"] = 0
	}
	if limit > 0 {
		body["max_output_tokens"] = max(limit, 16) // the API's least
	}
	if req.System != "" {
		body["instructions"], body["prompt_cache_key"] = req.System, digest(req.System)[:32]
	}
	if req.Schema != nil { // strict mode refuses any schema with an optional member
		body["text"] = object{"format": object{"type": "json_schema", "name": "answer", "schema": req.Schema, "strict": false}}
	}
	var input, tools []any
	for _, m := range req.Messages {
		input = append(input, e.items(m)...)
	}
	body["input"] = input
	for _, tool := range req.Tools {
		tools = append(tools, object{"type": "function", "name": tool.Name, "description": tool.Description, "parameters": toolSchema(tool), "strict": false})
	}
	if tools != nil {
		body["tools"] = tools
	}
	return call{base: e.url, path: "responses", body: body, retries: retries}
}

func (e endpoint) items(m agent.Message) (items []any) {
	switch m.Role {
	case agent.ToolRole:
		return []any{object{"type": "function_call_output", "call_id": e.callID(m.CallID), "output": m.Text()}}
	case agent.User:
		var parts []object
		for _, block := range m.Content {
			if mimeType, data, ok := image(block); ok {
				parts = append(parts, object{"type": "input_image", "image_url": dataURL(mimeType, data), "detail": "auto"})
			} else {
				parts = append(parts, object{"type": "input_text", "text": block.String()})
			}
		}
		return []any{object{"type": "message", "role": m.Role, "content": parts}}
	}
	if original := e.unseal(m); original.IsArray() {
		return rawItems(original)
	}
	if text := m.Text(); text != "" {
		items = append(items, object{"type": "message", "role": m.Role, "content": text})
	}
	for _, c := range m.ToolCalls {
		items = append(items, object{"type": "function_call", "call_id": e.callID(c.ID), "name": c.Name, "arguments": string(arguments(c))})
	}
	return items
}

// responsesReader reads a Responses stream. That API has no stop sequences, so it applies them.
type responsesReader struct {
	stops []string
	held  string // text that may be the start of a stop sequence

	end              ending
	output           []protocol.Raw
	thought, refused bool
}

func (r *responsesReader) read(event string) (delta agent.Delta, last bool) {
	switch gjson.Get(event, "type").Str {
	case "response.output_text.delta":
		return r.untilStop(gjson.Get(event, "delta").Str)
	case "response.refusal.delta":
		delta.Text, r.refused = gjson.Get(event, "delta").Str, true
	case "response.reasoning_summary_text.delta":
		delta.Thought = gjson.Get(event, "delta").Str
	case "response.reasoning_summary_part.done":
		delta.Thought = "\n\n"
	case "response.output_item.done":
		item := gjson.Get(event, "item")
		r.output = append(r.output, protocol.Raw(item.Raw))
		r.thought = r.thought || item.Get("encrypted_content").Str != ""
		if item.Get("type").Str == "function_call" {
			r.end.calls = append(r.end.calls, newCall(item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str))
		}
	case "response.completed", "response.incomplete":
		r.finish(gjson.Get(event, "response"))
		return agent.Delta{Text: r.held}, true
	}
	return delta, false
}

func (r *responsesReader) untilStop(text string) (delta agent.Delta, stopped bool) {
	text = r.held + text
	safe := len(text)
	for _, stop := range r.stops {
		if before, _, found := strings.Cut(text, stop); found {
			text, safe, r.end.stop = before, len(before), protocol.EndTurn
		}
	}
	for _, stop := range r.stops {
		for n := min(len(stop)-1, len(text)); n > 0 && r.end.stop == ""; n-- {
			if strings.HasSuffix(text, stop[:n]) {
				safe = min(safe, len(text)-n)
			}
		}
	}
	r.held = text[safe:]
	return agent.Delta{Text: text[:safe]}, r.end.stop != ""
}

func (r *responsesReader) finish(response gjson.Result) {
	r.end.usage = agent.Usage{
		Input:  int(response.Get("usage.input_tokens").Int()),
		Cached: int(response.Get("usage.input_tokens_details.cached_tokens").Int()),
		Output: int(response.Get("usage.output_tokens").Int()),
	}
	switch reason := response.Get("incomplete_details.reason").Str; {
	case r.refused || reason == "content_filter":
		r.end.stop = protocol.Refusal
	case reason != "":
		r.end.stop = protocol.MaxTokens
	case r.thought:
		r.end.reasoning = r.output
	}
	r.end.stop = cmp.Or(r.end.stop, protocol.EndTurn)
}

func (r *responsesReader) ending() ending { return r.end }
