-- A table of records keeps each one whole, as JSON. Its other columns are derived, so they cannot disagree.
-- `name` is what a reference can match beside the ID, and a retired record matches only if no current one does.

CREATE TABLE node (
    -- Signs previews.
    secret BLOB NOT NULL,
    receipt_count INTEGER NOT NULL,
    receipt_head TEXT NOT NULL
);
INSERT INTO node VALUES (randomblob(32), 0, hex(zeroblob(32)));

CREATE TABLE projects (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (record ->> 'name') STORED,
    is_retired INTEGER AS (0),
    root TEXT AS (record -> 'root') STORED UNIQUE,
    record TEXT NOT NULL
);
CREATE INDEX projects_by_name ON projects (name);

-- Each Project's root and workspaces.
CREATE TABLE folders (path BLOB PRIMARY KEY, project TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> '$.session.id') STORED UNIQUE,
    name TEXT AS (record ->> '$.session.title') STORED,
    is_retired INTEGER AS (record ->> '$.session.archivedAt' IS NOT NULL) STORED,
    project TEXT AS (record ->> '$.session.projectId') STORED,
    state TEXT AS (record ->> '$.session.state') STORED,
    is_listed INTEGER AS (
        NOT is_retired AND (
            record ->> '$.session.mode' = 'background'
            OR state NOT IN ('stopped', 'failed')
            OR record ->> '$.session.work' IS NOT NULL
        )
    ) STORED,
    record TEXT NOT NULL
);
CREATE INDEX sessions_by_name ON sessions (name, is_retired) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_project ON sessions (project);
CREATE INDEX sessions_by_state ON sessions (state) WHERE state != 'stopped';
CREATE INDEX listed_sessions ON sessions (is_listed) WHERE is_listed;
CREATE INDEX listed_sessions_by_project ON sessions (project) WHERE is_listed;

CREATE TABLE labels (key TEXT, value TEXT, seq INTEGER, PRIMARY KEY (key, value, seq)) WITHOUT ROWID;
CREATE TRIGGER add_labels AFTER INSERT ON sessions BEGIN
    INSERT INTO labels SELECT key, value, new.seq FROM json_each(new.record, '$.session.labels');
END;
CREATE TRIGGER change_labels AFTER UPDATE ON sessions
WHEN old.record -> '$.session.labels' != new.record -> '$.session.labels' BEGIN
    DELETE FROM labels
    WHERE (key, value) IN (SELECT key, value FROM json_each(old.record, '$.session.labels')) AND seq = old.seq;
    INSERT INTO labels SELECT key, value, new.seq FROM json_each(new.record, '$.session.labels');
END;

-- What it takes to run a background Session again.
CREATE TABLE recipes (session TEXT PRIMARY KEY, recipe TEXT NOT NULL);
-- Sessions that wait for room, in order. The ticket holds the caller's variables, until the Session has started.
CREATE TABLE queue (seq INTEGER PRIMARY KEY, session TEXT NOT NULL UNIQUE, ticket TEXT NOT NULL);
-- Sessions that have ended, and whose workspace is still to be looked over.
CREATE TABLE reviews (session TEXT PRIMARY KEY);
-- The memory that each command needed in its last few runs.
CREATE TABLE peaks (seq INTEGER PRIMARY KEY, command TEXT NOT NULL, bytes INTEGER NOT NULL);
CREATE INDEX peaks_by_command ON peaks (command);
-- What each Session's last run was refused, if anything.
CREATE TABLE denials (session TEXT PRIMARY KEY, denials TEXT NOT NULL);
-- Each distinct policy, once.
CREATE TABLE policies (digest TEXT PRIMARY KEY, policy TEXT NOT NULL);

CREATE TABLE grants (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (coalesce(record ->> 'file', record ->> 'net')) STORED,
    is_retired INTEGER AS (record ->> 'revokedAt' IS NOT NULL) STORED,
    project TEXT AS (record ->> 'projectId') STORED,
    record TEXT NOT NULL
);

CREATE TABLE holds (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (record ->> 'reason') STORED,
    is_retired INTEGER AS (record ->> 'releasedAt' IS NOT NULL) STORED,
    record TEXT NOT NULL
);

CREATE TABLE receipts (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (record ->> 'commandId') STORED,
    is_retired INTEGER AS (0),
    target TEXT AS (record ->> 'target') STORED,
    record TEXT NOT NULL
);
CREATE INDEX receipts_by_name ON receipts (name) WHERE name IS NOT NULL;
CREATE INDEX receipts_by_target ON receipts (target);

-- A row is written with its change. `reply` follows when the change has run its course.
CREATE TABLE commands (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    target TEXT NOT NULL,
    receipt TEXT NOT NULL,
    reply TEXT
);

-- AUTOINCREMENT, so that a cursor is never used again after the journal has been emptied.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    code TEXT NOT NULL,
    subject TEXT,
    project TEXT,
    reason TEXT,
    gate TEXT
);
