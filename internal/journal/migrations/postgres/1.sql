-- The SQLite schema explains the columns that both have.
CREATE TABLE journal_format (version integer NOT NULL);

-- A daemon process is alive until it fails to renew its row.
CREATE TABLE runners (
  id         text PRIMARY KEY,
  expires_at timestamptz NOT NULL
);

CREATE TABLE sessions (
  id         text COLLATE "C" PRIMARY KEY,
  owner      text NOT NULL,
  root       text NOT NULL,
  header     text NOT NULL,
  used       integer NOT NULL,
  updated_at bigint NOT NULL,
  holder     text NOT NULL DEFAULT '' -- the runner that may add entries, while it is alive
);
CREATE INDEX sessions_by_time ON sessions (owner, updated_at, id);
CREATE INDEX sessions_by_root ON sessions (owner, root, updated_at, id);

CREATE TABLE batches (
  session   text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
  first_seq bigint NOT NULL,
  last_seq  bigint NOT NULL,
  checksum  bigint NOT NULL,
  entries   bytea NOT NULL,
  PRIMARY KEY (session, last_seq)
);

CREATE TABLE turns (
  place   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  session text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
  id      text NOT NULL,
  runner  text NOT NULL,
  stage   text NOT NULL CHECK (stage IN ('queued', 'running', 'ended')),
  data    bytea NOT NULL,
  UNIQUE (session, id)
);
CREATE INDEX unfinished_turns ON turns (session) WHERE stage != 'ended';

CREATE TABLE grants (
  owner      text NOT NULL,
  root       text NOT NULL,
  digest     text NOT NULL,
  rule       bytea NOT NULL,
  granted_at bigint NOT NULL,
  PRIMARY KEY (owner, root, digest)
);

CREATE TABLE tokens (
  hash       text PRIMARY KEY,
  owner      text NOT NULL,
  roots      text NOT NULL,
  created_at bigint NOT NULL
);

INSERT INTO journal_format VALUES (1);
