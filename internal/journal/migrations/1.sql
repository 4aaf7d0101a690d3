CREATE TABLE sessions (
  id         TEXT PRIMARY KEY,
  root       TEXT NOT NULL,
  header     TEXT NOT NULL,    -- Header, as JSON
  used       INTEGER NOT NULL, -- 1 once it has a prompt or a title
  updated_at INTEGER NOT NULL  -- Unix microseconds
) STRICT;
CREATE INDEX sessions_by_time ON sessions (updated_at, id);
CREATE INDEX sessions_by_root ON sessions (root, updated_at, id);

-- One row holds many entries, numbered without gaps up to last_seq.
CREATE TABLE batches (
  session   TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  first_seq INTEGER NOT NULL,
  last_seq  INTEGER NOT NULL,
  checksum  INTEGER NOT NULL, -- CRC-32 of entries
  entries   BLOB NOT NULL,    -- each: a kind byte, a varint length, JSON
  PRIMARY KEY (session, last_seq)
) STRICT;

CREATE TABLE turns (
  session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  id      TEXT NOT NULL,
  stage   TEXT NOT NULL CHECK (stage IN ('queued', 'running', 'ended')),
  data    BLOB, -- queued: the prompt; ended: the result
  PRIMARY KEY (session, id)
) STRICT;
CREATE INDEX unfinished_turns ON turns (session) WHERE stage != 'ended';

CREATE TABLE grants (
  root       TEXT NOT NULL,
  rule       TEXT NOT NULL,
  granted_at INTEGER NOT NULL,
  PRIMARY KEY (root, rule)
) STRICT;
