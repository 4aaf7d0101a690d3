package journal

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"
	"time"
)

const flushDelay = 25 * time.Millisecond

// pendingWrite is a log's part of a transaction. It exists only under Journal.writing.
type pendingWrite struct {
	log    *Log
	holder string
	tail   []Entry
	size   int
	turns  []Turn
	change Change
	header *Header
}

func (l *Log) pending(change Change) *pendingWrite {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range change.Entries {
		change.Entries[i].Seq = l.next + int64(i)
	}
	return &pendingWrite{log: l, holder: l.holder, tail: l.tail, size: l.size, turns: l.turns, change: change}
}

func (p *pendingWrite) hasEntries() bool { return len(p.tail)+len(p.change.Entries) > 0 }

func (p *pendingWrite) write(tx *sql.Tx) (err error) {
	l := p.log
	if p.hasEntries() {
		if err := l.fence(tx, p.holder); err != nil {
			return err
		}
	}
	if p.change.Edit != nil {
		if p.header, err = l.editHeader(tx, p.change.Edit); err != nil {
			return err
		}
	}
	if err := insertBatches(tx, l.session, append(slices.Clip(p.tail), p.change.Entries...)); err != nil {
		return err
	}
	for _, turn := range slices.Concat(p.turns, p.change.Turns) {
		if err := l.putTurn(tx, turn); err != nil {
			return err
		}
	}
	return l.journal.announce(tx, l.session)
}

func (p *pendingWrite) settle(err error) {
	l := p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.holder != p.holder:
		return
	case err != nil && !p.hasEntries():
		return
	case err != nil:
		if l.failure = err; l.journal.cluster != nil {
			l.dropLocked() // a server may have committed without saying so
		}
		return
	}
	l.failure = nil
	if len(p.tail) > 0 {
		l.stored = p.tail[len(p.tail)-1].Seq
	}
	if added := p.change.Entries; len(added) > 0 {
		l.stored = added[len(added)-1].Seq
		l.advanceLocked(l.stored)
	}
	if rest := l.tail[len(p.tail):]; len(rest) > 0 { // the stream goes on, likely at the same pace
		l.tail = append(make([]Entry, 0, len(l.tail)), rest...)
	} else {
		l.tail = nil
	}
	l.size -= p.size
	l.turns = l.turns[len(p.turns):]
	if len(l.tail) > 0 {
		l.journal.schedule(l)
	}
}

// schedule has the log's tail stored with the next flush.
func (j *Journal) schedule(l *Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dirty[l] = struct{}{}
	if j.timer == nil {
		j.timer = time.AfterFunc(flushDelay, func() { _ = j.flush() }) // each log keeps the failure
	}
}

// flush stores every tail in one transaction, so that many streams cost one sync.
func (j *Journal) flush() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	dirty := j.dirty
	j.dirty = map[*Log]struct{}{}
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
	j.mu.Unlock()

	var writes []*pendingWrite
	for l := range dirty {
		if p := l.pending(Change{}); len(p.tail) > 0 {
			writes = append(writes, p)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	lost := make([]error, len(writes))
	err := j.transact(func(tx *sql.Tx) error {
		for i, p := range writes {
			if err := p.write(tx); errors.Is(err, ErrLeaseLost) {
				lost[i] = err
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	for i, p := range writes {
		p.settle(cmp.Or(lost[i], err))
	}
	return err
}
