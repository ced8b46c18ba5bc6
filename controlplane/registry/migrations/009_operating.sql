-- +goose Up

CREATE TABLE operator_keys (
    id         TEXT PRIMARY KEY,
    definition TEXT   NOT NULL, -- JSON; null once it is revoked
    revision   BIGINT NOT NULL
);
CREATE INDEX operator_keys_by_revision ON operator_keys (revision);

-- The portal's links that were made up to a time are void, with the sessions that came from them.
CREATE TABLE ended_sessions (
    tenant   TEXT   NOT NULL, -- empty for every tenant
    actor    TEXT   NOT NULL, -- empty for every user
    until_ms BIGINT NOT NULL,
    PRIMARY KEY (tenant, actor)
);
