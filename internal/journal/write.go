package journal

import (
	"cmp"
	"database/sql"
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
	lost   error // set by the fence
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

// store makes writes in one transaction and few statements, since each is a round trip to a server.
// Those whose lease is lost are left out, and learn of it.
func (j *Journal) store(writes ...*pendingWrite) error {
	err := j.transact(func(tx *sql.Tx) error {
		if err := j.fence(tx, writes); err != nil {
			return err
		}
		rows := newBatchWriter(tx)
		defer rows.release()
		var sessions []string
		for _, p := range writes {
			if p.lost != nil {
				continue
			}
			if err := p.write(tx, rows); err != nil {
				return err
			}
			sessions = append(sessions, p.log.session)
		}
		if err := rows.insert(); err != nil {
			return err
		}
		return j.announce(tx, sessions...)
	})
	for _, p := range writes {
		p.settle(cmp.Or(p.lost, err))
	}
	return err
}

func (p *pendingWrite) write(tx *sql.Tx, rows *batchWriter) (err error) {
	l := p.log
	if p.change.Edit != nil {
		if p.header, err = l.editHeader(tx, p.change.Edit); err != nil {
			return err
		}
	}
	for _, turn := range slices.Concat(p.turns, p.change.Turns) {
		if err := l.putTurn(tx, turn); err != nil {
			return err
		}
	}
	return rows.add(l.session, append(slices.Clip(p.tail), p.change.Entries...))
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
	if l.failure = nil; p.hasEntries() {
		l.recent = p.recent()
	}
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

// recent is called before the log learns of the write.
func (p *pendingWrite) recent() recent {
	size := p.size
	for _, entry := range p.change.Entries {
		size += len(entry.Data)
	}
	if size > recentBytes {
		return recent{}
	}
	return recent{p.log.stored, slices.Concat(p.tail, p.change.Entries)}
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
	return j.store(writes...)
}
