package session

import (
	"hermes-acpd/internal/journal"
	"hermes-acpd/protocol"
)

// The kinds of journal entry. They are stored, so their values never change.
const (
	updateEntry   journal.Kind = 'u' // a protocol.Update
	promptEntry   journal.Kind = 'p' // a turn's opening
	endEntry      journal.Kind = 'x' // its ending
	decisionEntry journal.Kind = 'd'
	editEntry     journal.Kind = 'e' // a tools.Edit
	messageEntry  journal.Kind = 'm' // an agent.Message, as the runtime recorded it
	rewriteEntry  journal.Kind = 'r' // the agent.Messages that stand for all before
)

// opening is a prompt as it is stored.
type opening struct {
	Window string           `json:"window"` // it shows its own prompt already
	Blocks []protocol.Block `json:"blocks"`
	Local  bool             `json:"local,omitzero"` // a command for the daemon, no part of the agent's history
}

// ending is how a turn ended.
type ending struct {
	Window string              `json:"window,omitzero"` // it hears of an error in its prompt's reply
	Stop   protocol.StopReason `json:"stop,omitzero"`
	Error  string              `json:"error,omitzero"`
	Kind   protocol.Kind       `json:"kind,omitzero"`
}

func failure(window string, err error) ending {
	return ending{Window: window, Error: err.Error(), Kind: protocol.KindOf(err)}
}

func (e ending) err() error {
	if e.Kind == "" {
		return nil
	}
	return e.Kind.Errorf("%s", e.Error)
}

// decision is the answer to a permission request.
type decision struct {
	ToolCallID string       `json:"toolCallId"`
	Answer     protocol.Raw `json:"answer"`
}

func newEntry(kind journal.Kind, value any) journal.Entry {
	return journal.Entry{Kind: kind, Data: protocol.MustMarshal(value)}
}

func only(entry journal.Entry) journal.Change { return journal.Change{Entries: []journal.Entry{entry}} }

// decode reads an entry that the daemon wrote and the journal's checksum vouches for.
func decode[T any](data []byte) (value T) {
	_ = protocol.Unmarshal(data, &value)
	return value
}

// end is the change that ends a turn.
func end(turnID string, result ending, open cards) journal.Change {
	var change journal.Change
	for _, id := range open {
		update := protocol.NewUpdate(protocol.ToolChanged, protocol.ToolCard{
			ID: id, Status: protocol.Failed, Content: protocol.ToolText("The turn ended before this call reported a result."),
		})
		change.Entries = append(change.Entries, journal.Entry{Kind: updateEntry, Data: update})
	}
	last := newEntry(endEntry, result)
	change.Entries = append(change.Entries, last)
	change.Turns = []journal.Turn{{ID: turnID, Stage: journal.Ended, Data: last.Data}}
	return change
}
