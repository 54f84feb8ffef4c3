CREATE INDEX terminals ON sessions (project) WHERE record ->> '$.session.terminal' IS NOT NULL;
