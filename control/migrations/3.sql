CREATE TABLE connections (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (record ->> 'name') STORED UNIQUE,
    is_retired INTEGER AS (0),
    record TEXT NOT NULL
);

CREATE TABLE turns (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (NULL),
    is_retired INTEGER AS (record ->> 'endedAt' IS NOT NULL) STORED,
    project TEXT AS (record ->> 'projectId') STORED,
    session TEXT AS (record ->> 'sessionId') STORED,
    record TEXT NOT NULL
);
CREATE INDEX turns_by_session ON turns (session, is_retired);
CREATE INDEX turns_by_project ON turns (project);
-- Apart from the records, so that no result of a change holds them.
CREATE TABLE turn_texts (turn TEXT PRIMARY KEY, message TEXT NOT NULL, reply TEXT);

CREATE TABLE approvals (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> 'id') STORED UNIQUE,
    name TEXT AS (NULL),
    is_retired INTEGER AS (record ->> 'state' != 'pending') STORED,
    project TEXT AS (record ->> 'projectId') STORED,
    session TEXT AS (record ->> 'sessionId') STORED,
    record TEXT NOT NULL
);
CREATE INDEX approvals_by_session ON approvals (session, is_retired);
CREATE INDEX approvals_by_state ON approvals (is_retired);

CREATE INDEX children ON sessions (record ->> '$.session.parentId') WHERE record ->> '$.session.parentId' IS NOT NULL;
