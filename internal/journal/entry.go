package journal

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
)

// Kind says what an entry's data is. The session gives the values their meaning.
type Kind byte

// Entry is one record of a session's log. Numbers rise, with a gap after a crash.
type Entry struct {
	Seq  int64
	Kind Kind
	Data []byte
}

// batchBytes bounds a row, and so what a reader holds, unless one entry is larger.
const batchBytes = 256 << 10

// batchesAtOnce bounds the rows of one statement.
const batchesAtOnce = 16

// batchWriter stores entries in as few rows as their sizes and numbers allow, and those in few statements.
type batchWriter struct {
	tx     *sql.Tx
	blobs  []byte // of the rows that wait, end to end
	values []string
	args   []any
}

var batchWriters = sync.Pool{New: func() any { return new(batchWriter) }}

func newBatchWriter(tx *sql.Tx) *batchWriter {
	w := batchWriters.Get().(*batchWriter)
	*w = batchWriter{tx: tx, blobs: w.blobs[:0]}
	return w
}

func (w *batchWriter) release() {
	if cap(w.blobs) <= 4*batchBytes {
		batchWriters.Put(w)
	}
}

func (w *batchWriter) add(session string, entries []Entry) error {
	first, start := 0, len(w.blobs)
	for i, entry := range entries {
		w.blobs = binary.AppendUvarint(append(w.blobs, byte(entry.Kind)), uint64(len(entry.Data)))
		w.blobs = append(w.blobs, entry.Data...)
		blob, n := w.blobs[start:], len(w.args)
		if i+1 < len(entries) && entries[i+1].Seq == entry.Seq+1 && len(blob) < batchBytes {
			continue
		}
		w.values = append(w.values, fmt.Sprintf("($%d, $%d, $%d, $%d, $%d)", n+1, n+2, n+3, n+4, n+5))
		w.args = append(w.args, session, entries[first].Seq, entry.Seq, crc32.ChecksumIEEE(blob), blob)
		if len(w.values) == batchesAtOnce || len(w.blobs) >= batchBytes {
			if err := w.insert(); err != nil {
				return err
			}
		}
		first, start = i+1, len(w.blobs)
	}
	return nil
}

// insert stores the rows that wait.
func (w *batchWriter) insert() error {
	if len(w.values) == 0 {
		return nil
	}
	_, err := w.tx.Exec("INSERT INTO batches VALUES "+strings.Join(w.values, ", "), w.args...)
	w.blobs, w.values, w.args = w.blobs[:0], nil, nil
	return err
}

// scanBatch decodes a row of first_seq, checksum and entries.
func scanBatch(rows scanner) (entries []Entry, size int, err error) {
	var (
		seq      int64
		checksum uint32
		blob     []byte
	)
	if err := rows.Scan(&seq, &checksum, &blob); err != nil {
		return nil, 0, err
	}
	if crc32.ChecksumIEEE(blob) != checksum {
		return nil, 0, errDamaged
	}
	for rest := blob; len(rest) > 0; seq++ {
		length, n := binary.Uvarint(rest[1:])
		if n <= 0 || length > uint64(len(rest)-1-n) {
			return nil, 0, errDamaged
		}
		end := 1 + n + int(length)
		entries = append(entries, Entry{seq, Kind(rest[0]), rest[1+n : end : end]})
		rest = rest[end:]
	}
	return entries, len(blob), nil
}
