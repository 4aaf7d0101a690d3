CREATE TABLE sessions (
  id         TEXT PRIMARY KEY,
  owner      TEXT NOT NULL,    -- a team's user; '' is the daemon's owner
  root       TEXT NOT NULL,
  header     TEXT NOT NULL,    -- Header, as JSON
  used       INTEGER NOT NULL, -- 1 once it has a prompt or a title
  updated_at INTEGER NOT NULL  -- Unix microseconds
) STRICT;
CREATE INDEX sessions_by_time ON sessions (owner, updated_at, id);
CREATE INDEX sessions_by_root ON sessions (owner, root, updated_at, id);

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
  place   INTEGER PRIMARY KEY,
  session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  id      TEXT NOT NULL,
  runner  TEXT NOT NULL, -- the daemon process that took the prompt
  stage   TEXT NOT NULL CHECK (stage IN ('queued', 'running', 'ended')),
  data    BLOB NOT NULL,
  UNIQUE (session, id)
) STRICT;
CREATE INDEX unfinished_turns ON turns (session) WHERE stage != 'ended';

CREATE TABLE grants (
  owner      TEXT NOT NULL,
  root       TEXT NOT NULL,
  digest     TEXT NOT NULL, -- SHA-256 of the rule, which may be too long for an index
  rule       BLOB NOT NULL,
  granted_at INTEGER NOT NULL,
  PRIMARY KEY (owner, root, digest)
) STRICT;

CREATE TABLE tokens (
  hash       TEXT PRIMARY KEY,
  owner      TEXT NOT NULL,
  roots      TEXT NOT NULL, -- a JSON list
  created_at INTEGER NOT NULL
) STRICT;

PRAGMA user_version = 1;
