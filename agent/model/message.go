package model

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// thinkingRoom is added to Request.MaxTokens for a model that cannot be kept from thinking, since
// providers count its thoughts against the limit.
const thinkingRoom = 4096

// seal marks reasoning with its author: this model, on this server, under this account.
func (e endpoint) seal(reasoning any) protocol.Raw {
	if reasoning == nil {
		return nil
	}
	sealed, err := protocol.Marshal(object{"by": e.author(), "data": reasoning})
	if err != nil {
		return nil // the server sent something that is not JSON
	}
	return sealed
}

// unseal returns a message's reasoning if this model wrote it. Another would refuse or misread it.
func (e endpoint) unseal(m agent.Message) gjson.Result {
	if m.Reasoning == nil || gjson.GetBytes(m.Reasoning, "by").Str != e.author() {
		return gjson.Result{}
	}
	return gjson.GetBytes(m.Reasoning, "data")
}

func (e endpoint) author() string {
	return digest(e.api + "\n" + e.url + "\n" + e.key + "\n" + e.id)[:16]
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// newCall makes a tool call of streamed arguments. If they do not parse, its input is their text as
// a JSON string, which no tool takes.
func newCall(id, name, arguments string) agent.ToolCall {
	if id == "" {
		id = "call_" + rand.Text()
	}
	input := protocol.Raw(arguments)
	if strings.TrimSpace(arguments) == "" {
		input = protocol.Raw("{}")
	} else if !input.IsValid(jsontext.AllowInvalidUTF8(true)) || input.Compact() != nil {
		input = protocol.MustMarshal(arguments)
	}
	return agent.ToolCall{ID: id, Name: name, Input: input}
}

// arguments returns a call's input as providers take it back: always an object.
func arguments(call agent.ToolCall) protocol.Raw {
	if call.Input.Kind() != '{' {
		return protocol.Raw("{}")
	}
	return call.Input
}

// callID fits an id, which another provider may have made, to this one's rules.
func (e endpoint) callID(id string) string {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	switch {
	case e.api == apiMistral && (len(id) != 9 || strings.Trim(id, alphanumeric) != ""),
		e.api == apiAnthropic && strings.Trim(id, alphanumeric+"_-") != "",
		e.url == openAIURL && len(id) > 64:
		return digest(id)[:9]
	}
	return id
}

// image returns the picture in a block, if it is of a type that providers take.
func image(block protocol.Block) (mimeType, data string, ok bool) {
	mimeType, data = block.MimeType, block.Data
	if block.Resource != nil {
		mimeType, data = block.Resource.MimeType, block.Resource.Blob
	}
	switch mimeType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return mimeType, data, data != ""
	}
	return "", "", false
}

func hasImage(m agent.Message) bool {
	return slices.ContainsFunc(m.Content, func(block protocol.Block) bool { _, _, ok := image(block); return ok })
}

func dataURL(mimeType, data string) string { return "data:" + mimeType + ";base64," + data }

// describeSchema asks for structured output in words, where a server cannot enforce it.
func describeSchema(req agent.Request) string {
	return strings.TrimSpace(req.System + "\n\nAnswer with JSON alone, valid under this JSON Schema:\n" + string(req.Schema))
}

func toolSchema(tool agent.ToolSpec) protocol.Raw {
	if len(tool.Schema) == 0 {
		return protocol.Raw(`{"type":"object","properties":{}}`)
	}
	return tool.Schema
}

// sample sets the members of a body that most APIs share, under the given name for the token limit.
func sample(body object, req agent.Request, limitName string) object {
	if req.MaxTokens > 0 {
		body[limitName] = req.MaxTokens
	}
	if req.Greedy {
		body["temperature"] = 0
	}
	if len(req.Stop) > 0 {
		body["stop"] = req.Stop
	}
	return body
}
