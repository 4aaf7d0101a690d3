package journal

import (
	"context"
	"database/sql"
	"slices"
)

// Stage is how far a turn has come.
type Stage string

// The stages of a turn.
const (
	Queued  Stage = "queued"
	Running Stage = "running"
	Ended   Stage = "ended"
)

// Turn is the stored state of one prompt.
type Turn struct {
	ID    string
	Stage Stage
	Data  []byte // the session's: what it needs to settle the turn after a crash, or its result
}

func putTurn(tx *sql.Tx, session string, turn Turn) error {
	_, err := tx.Exec(`INSERT INTO turns VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET stage = excluded.stage, data = excluded.data`,
		session, turn.ID, string(turn.Stage), turn.Data)
	return err
}

func scanTurn(rows *sql.Rows, turn *Turn) error { return rows.Scan(&turn.ID, &turn.Stage, &turn.Data) }

// Turn finds a turn by its id.
func (l *Log) Turn(ctx context.Context, id string) (turn Turn, found bool, err error) {
	l.mu.Lock()
	kept := l.turns
	l.mu.Unlock()
	for _, turn := range slices.Backward(kept) {
		if turn.ID == id {
			return turn, true, nil
		}
	}
	turns, err := query(ctx, l.journal, scanTurn, "SELECT id, stage, data FROM turns WHERE session = ? AND id = ?", l.session, id)
	if len(turns) == 0 {
		return Turn{}, false, err
	}
	return turns[0], true, err
}

// Unfinished returns the turns that have not ended, oldest first.
func (l *Log) Unfinished(ctx context.Context) ([]Turn, error) {
	return query(ctx, l.journal, scanTurn, "SELECT id, stage, data FROM turns WHERE session = ? AND stage != 'ended' ORDER BY rowid", l.session)
}
