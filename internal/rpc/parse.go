package rpc

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"hermes-acpd/protocol"
)

// parser validates a frame and finds its messages' members in one pass.
type parser struct {
	decoder  jsontext.Decoder
	input    bytes.Buffer // the decoder reads one of these in place
	options  jsontext.Options
	messages [1]Message
	method   string // the last one, since a stream repeats it
}

var errBatch = protocol.KindTooLarge.Errorf("a batch may hold %d messages: split it", maxBatch)

func (p *parser) parse(frame []byte) Packet {
	frame = trim(frame)
	if bad := checkDepth(frame); bad != nil {
		return p.refuse(bad)
	}
	packet, err := p.decode(frame)
	switch {
	case errors.Is(err, errBatch):
		return p.fault(frame, err)
	case err != nil:
		return p.fault(frame, syntaxError(err))
	case len(packet.Messages) == 0:
		return p.fault(frame, invalid("a batch must hold at least one message"))
	}
	// In valid JSON a line break can only be white space.
	for _, lineBreak := range []byte("\n\r") {
		for rest := frame; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i:]
		}
	}
	return packet
}

// refuse gives a frame that was not parsed a message, which has its id if the outline does.
func (p *parser) refuse(bad *badFrame) Packet {
	outline, err := p.decode(trim(bad.outline))
	if err != nil || outline.Batch {
		return p.fault(nil, bad.error)
	}
	m := &outline.Messages[0]
	m.quiet, m.Fault = m.ID == nil && m.Fault == nil, bad.error
	return Packet{Messages: outline.Messages}
}

func (p *parser) fault(frame []byte, err error) Packet {
	p.messages[0] = Message{Fault: err}
	return Packet{Frame: frame, Messages: p.messages[:]}
}

// release lets go of the last frame, which may be large.
func (p *parser) release() {
	if p.input.Cap() > 64<<10 {
		*p = parser{}
	}
}

func (p *parser) decode(frame []byte) (Packet, error) {
	if p.options == nil {
		p.options = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	p.input = *bytes.NewBuffer(frame)
	d := &p.decoder
	d.Reset(&p.input, p.options)
	packet := Packet{Frame: frame, Messages: p.messages[:], Batch: d.PeekKind() == '['}
	var err error
	if packet.Batch {
		packet.Messages, err = p.batch()
	} else {
		err = p.message(&p.messages[0])
	}
	if err == nil && d.InputOffset() < int64(len(frame)) {
		err = &jsontext.SyntacticError{ByteOffset: d.InputOffset()}
	}
	return packet, err
}

func (p *parser) batch() (messages []Message, err error) {
	for _, err = p.decoder.ReadToken(); err == nil && p.decoder.PeekKind() != ']'; {
		if len(messages) == maxBatch {
			return nil, errBatch
		}
		messages = append(messages, Message{})
		err = p.message(&messages[len(messages)-1])
	}
	if err == nil {
		_, err = p.decoder.ReadToken()
	}
	return messages, err
}

// message reads one value. Its error is for broken JSON; other faults are the message's.
func (p *parser) message(m *Message) error {
	d := &p.decoder
	*m = Message{}
	if d.PeekKind() != '{' {
		m.Fault = invalid("a message must be a JSON object")
		return d.SkipValue()
	}
	var version, method protocol.Raw
	_, _ = d.ReadToken()
	for d.PeekKind() != '}' {
		name, err := d.ReadValue()
		if err != nil {
			return err
		}
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		switch string(unquote(name)) {
		case "jsonrpc":
			version = value
		case "id":
			m.ID = value
		case "method":
			method = value
		case "params":
			m.Params = unlessNull(value)
		case "result":
			m.Result = value
		case "error":
			m.Error = unlessNull(value)
		}
	}
	if method.Kind() == '"' {
		if name := unquote(method); string(name) != p.method {
			p.method = string(name)
		}
		m.Method = p.method
	}
	m.Fault = m.check(version)
	_, err := d.ReadToken()
	return err
}

func (m *Message) check(version protocol.Raw) error {
	if kind := m.ID.Kind(); m.ID != nil && kind != '"' && kind != '0' && kind != 'n' {
		m.ID = nil
		return invalid(`"id" must be a string, a number or null`)
	}
	switch kind := m.Params.Kind(); {
	case m.IsResponse():
		return nil
	case m.Method == "":
		return invalid(`"method" must be a string that names a method`)
	case string(version) != `"2.0"` && string(version) != "2.0" && string(version) != "2":
		return invalid(`"jsonrpc" must be "2.0"`)
	case m.Params != nil && kind != '{' && kind != '[':
		return invalid(`"params" must be an object or an array`)
	}
	return nil
}

func invalid(why string) error { return protocol.KindInvalidRequest.Errorf("Invalid Request: %s", why) }

// syntaxError says where the JSON breaks, and quotes none of it.
func syntaxError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return protocol.KindParse.Errorf("Parse error: the message is not valid JSON at byte %d", syntax.ByteOffset)
	}
	return protocol.KindParse.Errorf("Parse error: the message ends before its JSON does")
}

func unlessNull(value protocol.Raw) protocol.Raw {
	if value[0] == 'n' {
		return nil
	}
	return value
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}
