package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"hermes-acpd/protocol"
)

// Header is what a session is, apart from its entries.
type Header struct {
	ID        string    `json:"-"`
	Root      string    `json:"-"` // canonical
	Used      bool      `json:"-"` // it has a prompt or a title
	UpdatedAt time.Time `json:"-"`

	Cwd      string              `json:"cwd"` // the root as its creator spelled it
	Title    string              `json:"title,omitzero"`
	Agent    protocol.AgentFlags `json:"agent"`
	Settings map[string]string   `json:"settings,omitempty"`
	State    protocol.Raw        `json:"state,omitzero"`     // the runtime's, to resume with
	Retell   bool                `json:"retell,omitzero"`    // the runtime has yet to be told the history
	Reminder string              `json:"reminder,omitzero"`  // goes to the agent with the next prompt
	Since    int64               `json:"since,omitzero"`     // the agent's history follows this entry
	Undoable []int64             `json:"undoable,omitempty"` // the entry before each turn that edited files, oldest first
}

const headerColumns = "id, root, header, used, updated_at"

func scanHeader(rows *sql.Rows, h *Header) error {
	var (
		data    []byte
		updated int64
	)
	if err := rows.Scan(&h.ID, &h.Root, &data, &h.Used, &updated); err != nil {
		return err
	}
	h.UpdatedAt = time.UnixMicro(updated)
	if protocol.Unmarshal(data, h) != nil {
		return errDamaged
	}
	return nil
}

func putHeader(tx *sql.Tx, h Header) error {
	data, err := protocol.Marshal(h)
	if err != nil {
		return err
	}
	_, err = tx.Exec(`INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
		SET header = excluded.header, used = excluded.used, updated_at = excluded.updated_at`,
		h.ID, h.Root, string(data), h.Used, h.UpdatedAt.UnixMicro())
	return err
}

// Create stores a new session.
func (j *Journal) Create(h Header) (*Log, error) {
	l := &Log{journal: j, session: h.ID, next: 1}
	return l, l.Commit(Change{Header: &h})
}

// Load finds a stored session. At most one Log of a session may be in use.
func (j *Journal) Load(ctx context.Context, id string) (Header, *Log, error) {
	headers, err := query(ctx, j, scanHeader, "SELECT "+headerColumns+" FROM sessions WHERE id = ?", id)
	if err != nil {
		return Header{}, nil, err
	}
	if len(headers) == 0 {
		return Header{}, nil, protocol.KindNotFound.Errorf("there is no session %.80q: session/list shows those that exist", id)
	}
	last, err := query(ctx, j, scalar[int64], "SELECT coalesce(max(last_seq), 0) FROM batches WHERE session = ?", id)
	if err != nil {
		return Header{}, nil, err
	}
	return headers[0], &Log{journal: j, session: id, stored: last[0], last: last[0], next: last[0] + 1}, nil
}

// Delete removes the session and all that it holds. The Log must not be used afterwards.
func (l *Log) Delete(ctx context.Context) error {
	l.appending.Lock()
	defer l.appending.Unlock()
	j := l.journal
	j.writing.Lock()
	defer j.writing.Unlock()
	if _, err := j.db.ExecContext(ctx, "DELETE FROM sessions WHERE id = ?", l.session); err != nil {
		return j.explain(err)
	}
	l.mu.Lock()
	l.tail, l.turns, l.size, l.failure = nil, nil, 0, errors.New("the session was deleted")
	l.mu.Unlock()
	// The text also leaves the write-ahead log. If a reader is in the way, it leaves it later.
	_, _ = j.db.ExecContext(ctx, "PRAGMA wal_checkpoint(truncate)")
	return nil
}

// Prune removes the sessions that were never used and are older than before.
func (j *Journal) Prune(ctx context.Context, before time.Time) error {
	_, err := j.exec(ctx, "DELETE FROM sessions WHERE NOT used AND updated_at < ?", before.UnixMicro())
	return err
}

// Page says which sessions to list.
type Page struct {
	Root   string   // empty: all
	Open   []string // sessions to list even if they are unused
	Cursor string
	Size   int
}

// List returns a page of sessions, newest first, and the cursor of the next page if there is one.
func (j *Journal) List(ctx context.Context, page Page) (headers []Header, next string, err error) {
	before, beforeID := int64(math.MaxInt64), ""
	if page.Cursor != "" {
		if _, err := fmt.Sscan(page.Cursor, &before, &beforeID); err != nil {
			return nil, "", protocol.KindInvalidParams.Errorf("cursor: pass the nextCursor of an earlier session/list")
		}
	}
	inRoot := "root = ?1"
	if page.Root == "" {
		inRoot = "?1 = ''"
	}
	headers, err = query(ctx, j, scanHeader, "SELECT "+headerColumns+" FROM sessions WHERE "+inRoot+`
		AND (updated_at, id) < (?2, ?3) AND (used OR id IN (SELECT value FROM json_each(?4)))
		ORDER BY updated_at DESC, id DESC LIMIT ?5`,
		page.Root, before, beforeID, string(protocol.MustMarshal(page.Open)), page.Size+1)
	if len(headers) > page.Size {
		headers = headers[:page.Size]
		last := headers[page.Size-1]
		next = fmt.Sprint(last.UpdatedAt.UnixMicro(), " ", last.ID)
	}
	return headers, next, err
}
