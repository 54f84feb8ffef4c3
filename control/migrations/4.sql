CREATE TABLE routines (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> '$.routine.id') STORED UNIQUE,
    name TEXT AS (record ->> '$.routine.name') STORED,
    state TEXT AS (record ->> '$.routine.state') STORED,
    is_retired INTEGER AS (state = 'disabled') STORED,
    project TEXT AS (record ->> '$.routine.projectId') STORED,
    -- RFC 3339 in UTC, which sorts as time does.
    next_fire TEXT AS (record ->> '$.routine.nextFireAt') STORED,
    record TEXT NOT NULL
);
CREATE INDEX routines_by_name ON routines (name, is_retired);
CREATE INDEX routines_by_next_fire ON routines (next_fire) WHERE next_fire IS NOT NULL;
-- What it takes to fire, with the message and the variables. It is deleted when the Routine is disabled.
CREATE TABLE routine_terms (routine TEXT PRIMARY KEY, terms TEXT NOT NULL);

CREATE TABLE fires (
    seq INTEGER PRIMARY KEY,
    id TEXT AS (record ->> '$.fire.id') STORED UNIQUE,
    name TEXT AS (NULL),
    is_retired INTEGER AS (record ->> 'is_settled') STORED,
    routine TEXT AS (record ->> '$.fire.routineId') STORED,
    record TEXT NOT NULL
);
CREATE INDEX fires_by_routine ON fires (routine);
CREATE INDEX unsettled_fires ON fires (routine) WHERE is_retired = 0;
