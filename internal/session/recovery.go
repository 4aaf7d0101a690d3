package session

import (
	"slices"

	"hermes-acpd/internal/journal"
	"hermes-acpd/protocol"
)

// cards are the ids of the tool calls that have not finished.
type cards []string

func (c *cards) observe(kind string, update protocol.Update) {
	if kind != protocol.ToolStarted && kind != protocol.ToolChanged {
		return
	}
	id, status := update.Get("toolCallId").Str, update.Get("status").Str
	at := slices.Index(*c, id)
	switch finished := status == protocol.Completed || status == protocol.Failed; {
	case finished && at >= 0:
		*c = slices.Delete(*c, at, at+1)
	case !finished && at < 0 && kind == protocol.ToolStarted:
		*c = append(*c, id)
	}
}

// settleAbandoned marks the turns that a dead daemon left behind as interrupted. A prompt
// that still waited enters the transcript, so that its text is not lost, and is not run.
func (s *Session) settleAbandoned() error {
	turns, err := s.log.Abandoned(s.m.ctx)
	if err != nil || len(turns) == 0 {
		return err
	}
	var all journal.Change
	for _, turn := range turns {
		var (
			window string
			open   cards
		)
		if turn.Stage == journal.Queued {
			window = decode[opening](turn.Data).Window
			all.Entries = append(all.Entries, journal.Entry{Kind: promptEntry, Data: turn.Data})
		} else if window, open, err = s.cutTurn(decode[int64](turn.Data)); err != nil {
			return err
		}
		change := end(turn.ID, failure(window, errInterrupted), open)
		all.Entries, all.Turns = append(all.Entries, change.Entries...), append(all.Turns, change.Turns...)
	}
	s.log.SkipLost()
	if err = s.save(all, func(h *journal.Header) { h.Running = nil }); err != nil && !s.m.Journal.Shared() {
		s.log.Keep(all) // on a full disk the session can still be read
		return nil
	}
	return err
}

// cutTurn reads the last turn, which follows the entry after.
func (s *Session) cutTurn(after int64) (window string, open cards, err error) {
	for entry, err := range s.log.Range(s.m.ctx, after, s.log.Last()) {
		switch {
		case err != nil:
			return "", nil, err
		case entry.Kind == promptEntry:
			window = decode[opening](entry.Data).Window
		case entry.Kind == updateEntry:
			open.observe(protocol.Update(entry.Data).Kind(), entry.Data)
		}
	}
	return window, open, nil
}
