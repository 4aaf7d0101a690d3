package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// The API wants a limit on every answer.
const (
	knownOutputLimit   = 32000 // at most, where the server has told the model's own
	unknownOutputLimit = 8192
)

const bindingBeta = anthropic.AnthropicBetaThinkingBindingControls2026_08_01

// messagesCall writes a request to Anthropic's Messages API.
func (e endpoint) messagesCall(req agent.Request, can abilities) call {
	body := object{"model": e.id, "stream": true, "messages": e.turns(req)}
	limit, beta := req.MaxTokens, ""
	switch {
	case limit == 0:
		limit = min(cmp.Or(can.maxOutput, unknownOutputLimit), knownOutputLimit)
		thinking := object{"type": "adaptive", "display": "summarized"}
		if can.bindsThoughts {
			thinking["block_binding"], beta = object{"prefix_mismatch_behavior": "drop_block"}, bindingBeta
		}
		if can.adaptive || can.bindsThoughts {
			body["thinking"] = thinking
		}
	case can.thinksAlways:
		limit += thinkingRoom
	case can.adaptive:
		body["thinking"] = object{"type": "disabled"}
	}
	body["max_tokens"] = min(limit, cmp.Or(can.maxOutput, limit))
	if req.Greedy && !can.adaptive { // the models that think for themselves take no temperature
		body["temperature"] = 0
	}
	if stops := slices.DeleteFunc(slices.Clone(req.Stop), isBlank); len(stops) > 0 { // it refuses blank ones
		body["stop_sequences"] = stops
	}
	if req.Schema != nil {
		req.System = describeSchema(req)
		var schema object
		if can.hasFormat && protocol.Unmarshal(req.Schema, &schema) == nil {
			// The SDK cuts the schema down to what the API can enforce.
			if schema, ok := anthropic.BetaJSONSchemaOutputFormat(schema).Schema.(object); ok && schema != nil {
				body["output_config"] = object{"format": object{"type": "json_schema", "schema": schema}}
			}
		}
	}
	if req.System != "" {
		body["system"] = []object{cached(object{"type": "text", "text": req.System})}
	}
	var tools []object
	for _, tool := range req.Tools {
		tools = append(tools, object{"name": tool.Name, "description": tool.Description, "input_schema": toolSchema(tool)})
	}
	if tools != nil {
		body["tools"] = tools
	}
	return call{base: e.root(), path: "v1/messages", body: body, beta: beta, retries: retries}
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// cached asks that the request be cached up to and including a block.
func cached(block object) object {
	block["cache_control"] = object{"type": "ephemeral"}
	return block
}

type turn struct {
	Role    agent.Role `json:"role"`
	Content []any      `json:"content"`
}

// turns groups messages as the API wants them: all results of one answer in one user turn.
func (e endpoint) turns(req agent.Request) (turns []turn) {
	for i, m := range req.Messages {
		role, blocks := m.Role, e.blocks(m)
		if len(blocks) == 0 {
			continue
		}
		if role == agent.ToolRole {
			role = agent.User
		}
		// Writing to the cache costs extra, and pays only in an agent's loop, which sends it all again.
		if last, ok := blocks[len(blocks)-1].(object); ok && i == len(req.Messages)-1 && len(req.Tools) > 0 {
			cached(last)
		}
		if len(turns) == 0 || turns[len(turns)-1].Role != role {
			turns = append(turns, turn{Role: role})
		}
		turns[len(turns)-1].Content = append(turns[len(turns)-1].Content, blocks...)
	}
	return turns
}

func (e endpoint) blocks(m agent.Message) (blocks []any) {
	if m.Role == agent.ToolRole {
		text := m.Text()
		if isBlank(text) {
			text = "(no output)"
		}
		content := []object{{"type": "text", "text": text}}
		return []any{object{"type": "tool_result", "tool_use_id": e.callID(m.CallID), "content": content, "is_error": m.Failed}}
	}
	if original := e.unseal(m); original.IsArray() {
		return rawItems(original)
	}
	for _, block := range m.Content {
		if mimeType, data, ok := image(block); ok {
			blocks = append(blocks, object{"type": "image", "source": object{"type": "base64", "media_type": mimeType, "data": data}})
		} else if text := block.String(); !isBlank(text) {
			blocks = append(blocks, object{"type": "text", "text": text})
		}
	}
	for _, c := range m.ToolCalls {
		blocks = append(blocks, e.toolUse(c))
	}
	return blocks
}

func (e endpoint) toolUse(c agent.ToolCall) object {
	return object{"type": "tool_use", "id": e.callID(c.ID), "name": c.Name, "input": arguments(c)}
}

func rawItems(list gjson.Result) (items []any) {
	for _, item := range list.Array() {
		items = append(items, protocol.Raw(item.Raw))
	}
	return items
}

// messagesReader reads a Messages stream.
type messagesReader struct {
	blocks   []*streamedBlock
	uncached int // input tokens that were not read from the cache
	written  int
	usage    agent.Usage
	stop     protocol.StopReason
}

type streamedBlock struct {
	index     int64
	start     gjson.Result
	content   strings.Builder // text, thought or arguments
	signature string
}

func (m *messagesReader) read(event string) (delta agent.Delta, last bool) {
	switch gjson.Get(event, "type").Str {
	case "content_block_delta":
		return m.extend(gjson.Get(event, "index").Int(), gjson.Get(event, "delta")), false
	case "content_block_start":
		block := &streamedBlock{index: gjson.Get(event, "index").Int(), start: gjson.Get(event, "content_block")}
		m.blocks = append(m.blocks, block)
		return m.extend(block.index, block.start), false
	case "message_start":
		m.count(gjson.Get(event, "message.usage"))
	case "message_delta":
		m.count(gjson.Get(event, "usage"))
		m.stop = cmp.Or(stopReason(gjson.Get(event, "delta.stop_reason").Str), m.stop)
	case "message_stop":
		return delta, true
	}
	return delta, false
}

func (m *messagesReader) extend(index int64, piece gjson.Result) (delta agent.Delta) {
	at := slices.IndexFunc(m.blocks, func(b *streamedBlock) bool { return b.index == index })
	if at < 0 {
		return agent.Delta{Text: piece.Get("text").Str}
	}
	block := m.blocks[at]
	for key, value := range piece.ForEach {
		switch key.Str {
		case "text":
			delta.Text = value.Str
		case "thinking":
			delta.Thought = value.Str
		case "partial_json":
			block.content.WriteString(value.Str)
		case "signature":
			block.signature += value.Str
		}
	}
	block.content.WriteString(delta.Text + delta.Thought)
	return delta
}

// count takes the totals that an event brings, and keeps those that it leaves out.
func (m *messagesReader) count(usage gjson.Result) {
	m.uncached = cmp.Or(int(usage.Get("input_tokens").Int()), m.uncached)
	m.written = cmp.Or(int(usage.Get("cache_creation_input_tokens").Int()), m.written)
	m.usage.Cached = cmp.Or(int(usage.Get("cache_read_input_tokens").Int()), m.usage.Cached)
	m.usage.Output = cmp.Or(int(usage.Get("output_tokens").Int()), m.usage.Output)
	m.usage.Input = m.uncached + m.written + m.usage.Cached
}

// ending keeps the whole answer as the reasoning if the model thought: thoughts must go back
// unchanged, and in their places.
func (m *messagesReader) ending() ending {
	end, thought := ending{usage: m.usage, stop: m.stop}, false
	var original []any
	for _, block := range m.blocks {
		switch content := block.content.String(); block.start.Get("type").Str {
		case "text":
			if !isBlank(content) {
				original = append(original, object{"type": "text", "text": content})
			}
		case "thinking":
			if block.signature != "" {
				original, thought = append(original, object{"type": "thinking", "thinking": content, "signature": block.signature}), true
			}
		case "redacted_thinking":
			original, thought = append(original, protocol.Raw(block.start.Raw)), true
		case "tool_use":
			c := newCall(block.start.Get("id").Str, block.start.Get("name").Str, cmp.Or(content, block.start.Get("input").Raw))
			end.calls, original = append(end.calls, c), append(original, endpoint{api: apiAnthropic}.toolUse(c))
		}
	}
	if thought {
		end.reasoning = original
	}
	return end
}

func stopReason(reason string) protocol.StopReason {
	switch anthropic.StopReason(reason) {
	case "":
		return ""
	case anthropic.StopReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded:
		return protocol.MaxTokens
	case anthropic.StopReasonRefusal:
		return protocol.Refusal
	}
	return protocol.EndTurn
}
