package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

const extraContent = "extra_content"

// callPieces puts streamed tool calls together. Servers number the pieces by call, from 0 or 1, all
// alike, each anew or not at all, and may leave out or repeat ids and names.
type callPieces []*partialCall

type partialCall struct {
	index, id, name string
	arguments       strings.Builder
	extra           string // JSON that must come back with the call: Gemini signs its thoughts there
}

func (p *callPieces) add(piece gjson.Result) {
	index, id, name := piece.Get("index").String(), piece.Get("id").Str, piece.Get("function.name").Str
	arguments := piece.Get("function.arguments").String() // an object, from some, comes as its JSON
	call := p.continued(index, id, name, arguments)
	if call == nil {
		call = &partialCall{index: index}
		*p = append(*p, call)
	}
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, name)
	call.arguments.WriteString(arguments)
	if extra := piece.Get(extraContent); extra.IsObject() {
		call.extra = extra.Raw
	}
}

// continued returns the call that a piece belongs to, or nil if it starts one.
func (p callPieces) continued(index, id, name, arguments string) *partialCall {
	call := p.latest(func(c *partialCall) bool { return c.index == index && c.id == id })
	if id == "" || call == nil {
		call = p.latest(func(c *partialCall) bool { return c.index == index })
	}
	switch {
	case call == nil && name == "":
		return p.latest(func(c *partialCall) bool { return id == "" || c.id == id })
	case call == nil, name == "", call.name == "":
		return call
	case name != call.name, id != "" && id != call.id:
		return nil
	case (id == "" || arguments != "") && gjson.Valid(call.arguments.String()):
		return nil // the same tool again, after a whole call
	}
	return call
}

func (p callPieces) latest(matches func(*partialCall) bool) *partialCall {
	for _, call := range slices.Backward(p) {
		if matches(call) {
			return call
		}
	}
	return nil
}

// whole returns the calls, and their extra content by position.
func (p callPieces) whole() (calls []agent.ToolCall, extras object) {
	extras = object{}
	for _, call := range p {
		if call.name == "" {
			continue
		}
		if call.extra != "" {
			extras[strconv.Itoa(len(calls))] = protocol.Raw(call.extra)
		}
		calls = append(calls, newCall(call.id, call.name, call.arguments.String()))
	}
	return calls, extras
}
