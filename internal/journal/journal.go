// Package journal stores sessions in SQLite: an ordered log of entries for each, their turns,
// and the approvals that are kept for good.
package journal

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"

	"hermes-acpd/protocol"
)

// format is the number of the newest migration.
const format = 1

//go:embed migrations
var migrations embed.FS

// Journal is the open database.
type Journal struct {
	db   *sql.DB
	path string

	// Lock order: Log.appending, writing, Log.mu, mu.
	writing sync.Mutex

	mu    sync.Mutex
	dirty map[*Log]struct{}
	timer *time.Timer // armed while any log is dirty
}

// Open opens the database, creating or migrating it as needed.
func Open(ctx context.Context, path string) (*Journal, error) {
	j := &Journal{path: path, dirty: map[*Log]struct{}{}}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600) // SQLite would let others read it
	if err != nil {
		return nil, j.explain(err)
	}
	_ = file.Close()

	pragmas := url.Values{"_pragma": {"synchronous(full)", "foreign_keys(on)", "secure_delete(on)", "cache_size(-512)", "journal_size_limit(4194304)"}}
	source := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: pragmas.Encode()}
	if j.db, err = driver.Open(source.String()); err != nil {
		return nil, j.explain(err)
	}
	j.db.SetMaxOpenConns(3)
	j.db.SetConnMaxIdleTime(time.Minute) // a connection keeps the memory of its largest row
	if err := j.migrate(ctx); err != nil {
		_ = j.db.Close()
		return nil, err
	}
	return j, nil
}

func (j *Journal) migrate(ctx context.Context) error {
	var stored int
	if err := j.db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&stored); err != nil {
		return j.explain(err)
	}
	if stored > format {
		return protocol.KindStorage.Errorf("the journal %s has format %d, and this hermes-acpd knows only up to %d: upgrade hermes-acpd", j.path, stored, format)
	}
	if _, err := j.db.ExecContext(ctx, "PRAGMA journal_mode = wal"); err != nil {
		return j.explain(err)
	}
	for next := stored + 1; next <= format; next++ {
		script, err := migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", next))
		if err != nil {
			return err
		}
		err = j.transact(func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", script, next))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Close stores what is still in memory and closes the database.
func (j *Journal) Close() error {
	return errors.Join(j.flush(), j.db.Close())
}

// transact takes no context: once a write has begun, the caller must learn whether it happened.
func (j *Journal) transact(write func(tx *sql.Tx) error) error {
	tx, err := j.db.Begin()
	if err != nil {
		return j.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := write(tx); err != nil {
		return j.explain(err)
	}
	return j.explain(tx.Commit())
}

// exec runs one writing statement and returns how many rows it changed.
func (j *Journal) exec(ctx context.Context, query string, args ...any) (int64, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	result, err := j.db.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, j.explain(err)
	}
	return result.RowsAffected()
}

// query reads all rows of a statement.
func query[T any](ctx context.Context, j *Journal, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	rows, err := j.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, j.explain(err)
	}
	defer rows.Close()
	var found []T
	for rows.Next() {
		var row T
		if err := scan(rows, &row); err != nil {
			return nil, j.explain(err)
		}
		found = append(found, row)
	}
	return found, j.explain(rows.Err())
}

func scalar[T any](rows *sql.Rows, value *T) error { return rows.Scan(value) }

var errDamaged = errors.New("a stored record does not match its checksum or form")

// explain gives a database error its way out.
func (j *Journal) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, sqlite3.FULL):
		return protocol.KindStorage.Errorf("the disk that holds %s is full: free some space and try again; what was stored is intact", j.path)
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB), errors.Is(err, errDamaged):
		return protocol.KindStorage.Errorf("the journal %s is damaged (%w): it was left as it is; restore a backup, salvage it with `sqlite3 FILE .recover`, or move it aside to start afresh", j.path, err)
	}
	return protocol.KindStorage.Errorf("cannot use the journal %s: %w; check the disk's free space and permissions", j.path, err)
}
