package journal

import (
	"database/sql"
	"encoding/binary"
	"hash/crc32"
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

var blobs = sync.Pool{New: func() any { return new([]byte) }}

// insertBatches stores entries in as few rows as their sizes and numbers allow.
func insertBatches(tx *sql.Tx, session string, entries []Entry) error {
	buffer := blobs.Get().(*[]byte)
	blob, first := (*buffer)[:0], 0
	defer func() {
		if *buffer = blob; cap(blob) <= 2*batchBytes {
			blobs.Put(buffer)
		}
	}()
	for i, entry := range entries {
		blob = binary.AppendUvarint(append(blob, byte(entry.Kind)), uint64(len(entry.Data)))
		blob = append(blob, entry.Data...)
		if i+1 < len(entries) && entries[i+1].Seq == entry.Seq+1 && len(blob) < batchBytes {
			continue
		}
		_, err := tx.Exec("INSERT INTO batches VALUES ($1, $2, $3, $4, $5)", session, entries[first].Seq, entry.Seq, crc32.ChecksumIEEE(blob), blob)
		if err != nil {
			return err
		}
		blob, first = blob[:0], i+1
	}
	return nil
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
