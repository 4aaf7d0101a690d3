package rpc

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
)

// MethodCancel withdraws a request, in either direction.
const MethodCancel = "$/cancel_request"

// methodCancelLSP is the same, as LSP spells it.
const methodCancelLSP = "$/cancelRequest"

// Packet is one frame and the messages in it, whose members are slices of the frame.
type Packet struct {
	Frame    []byte    // on one line; nil if it was not kept
	Messages []Message // never empty
	Batch    bool
}

// Message is a request, a notification or a response.
type Message struct {
	ID     protocol.Raw // as it was spelled; nil if absent
	Method string
	Params protocol.Raw // nil if absent or null
	Result protocol.Raw
	Error  protocol.Raw // nil if absent or null
	Fault  error        // why the message cannot be used
	quiet  bool         // a notification that was refused unread: nobody awaits a reply
}

// IsResponse reports whether the message answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" && (m.Result != nil || m.Error != nil) }

// IsCancel reports whether the message withdraws a request.
func (m *Message) IsCancel() bool { return m.Method == MethodCancel || m.Method == methodCancelLSP }

// CancelledID is the id of the request that such a message withdraws.
func (m *Message) CancelledID() protocol.Raw {
	return protocol.Raw(cmp.Or(gjson.GetBytes(m.Params, "requestId").Raw, gjson.GetBytes(m.Params, "id").Raw))
}

// Refusal is the reply to a message with a Fault, or nil if it must get none.
func (m *Message) Refusal() []byte {
	if m.quiet || m.IsResponse() {
		return nil
	}
	return Failure(m.ID, m.Fault)
}

// Decode gives a response's error, or decodes its result unless that is nil.
func (m *Message) Decode(result any) error {
	switch {
	case m.Fault != nil:
		return m.Fault
	case m.Error != nil:
		wire := new(protocol.Error)
		if protocol.Unmarshal(m.Error, wire) != nil {
			wire = &protocol.Error{Code: protocol.CodeInternal, Message: string(m.Error)}
		}
		return wire
	case result == nil:
		return nil
	}
	return protocol.Unmarshal(m.Result, result)
}

// Request encodes a request, or with a nil id a notification. Params may be nil.
func Request(id protocol.Raw, method string, params protocol.Raw) []byte {
	frame := append(make([]byte, 0, len(id)+len(method)+len(params)+48), `{"jsonrpc":"2.0",`...)
	if id != nil {
		frame = append(append(append(frame, `"id":`...), id...), ',')
	}
	frame, _ = jsontext.AppendQuote(append(frame, `"method":`...), method)
	if params != nil {
		frame = append(append(frame, `,"params":`...), params...)
	}
	return append(frame, '}')
}

// Cancellation encodes the notification that withdraws a request.
func Cancellation(id protocol.Raw) []byte {
	return Request(nil, MethodCancel, fmt.Appendf(nil, `{"requestId":%s}`, id))
}

// Failure encodes an error response. A nil id becomes null.
func Failure(id protocol.Raw, err error) []byte {
	return response(id, `,"error":`, protocol.MustMarshal(protocol.WireError(err)))
}

func response(id protocol.Raw, member string, value []byte) []byte {
	if id == nil {
		id = protocol.Raw("null")
	}
	frame := append(make([]byte, 0, len(id)+len(value)+40), `{"jsonrpc":"2.0","id":`...)
	return append(append(append(append(frame, id...), member...), value...), '}')
}
