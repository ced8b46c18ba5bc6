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

CREATE TABLE cancellations (
    id         TEXT PRIMARY KEY,
    tenant     TEXT    NOT NULL, -- a scope: one tenant, a prefix, or empty for all
    erases     BOOLEAN NOT NULL, -- it stands for an erased payload, and is not listed
    undone     BOOLEAN NOT NULL,
    expires_ms BIGINT  NOT NULL,
    definition TEXT    NOT NULL, -- JSON
    revision   BIGINT  NOT NULL
);
CREATE INDEX cancellations_by_revision ON cancellations (revision);
CREATE INDEX cancellations_by_expiry ON cancellations (erases, expires_ms);

-- These outlast their cancellations, since a payload can come back from an archive or a backup.
CREATE TABLE erased_events (
    tenant    TEXT   NOT NULL,
    event_id  TEXT   NOT NULL,
    erased_ms BIGINT NOT NULL,
    PRIMARY KEY (tenant, event_id)
);

ALTER TABLE replays ADD COLUMN cancelled BIGINT NOT NULL DEFAULT 0;
CREATE INDEX replays_by_tenant ON replays (tenant, created_ms);

ALTER TABLE endpoints ADD COLUMN failing_ms BIGINT NOT NULL DEFAULT 0;  -- when its latest outage began
ALTER TABLE endpoints ADD COLUMN disabled_ms BIGINT NOT NULL DEFAULT 0; -- when it was last disabled
ALTER TABLE endpoints ADD COLUMN target_ms BIGINT NOT NULL DEFAULT 0;   -- when its target last changed, if that is known
CREATE INDEX endpoints_in_trouble ON endpoints (tenant) WHERE status = 'disabled' OR status <> 'deleted' AND health = 'failing';

-- An index of the dead topic, with what has been done about each letter. It holds no payload.
CREATE TABLE dead_letters (
    part          INTEGER NOT NULL, -- the record's partition, offset and timestamp
    position      BIGINT  NOT NULL,
    stamp_ms      BIGINT  NOT NULL,
    time_ms       BIGINT  NOT NULL,
    tenant        TEXT    NOT NULL, -- empty if it is not known
    endpoint      TEXT    NOT NULL, -- empty for a record that could not be used
    event_id      TEXT    NOT NULL,
    reason        TEXT    NOT NULL,
    state         TEXT    NOT NULL,
    resent_tenant TEXT    NOT NULL, -- of the event that a record was published as
    resent_event  TEXT    NOT NULL,
    erased        BOOLEAN NOT NULL,
    PRIMARY KEY (part, position)
);
CREATE INDEX dead_letters_by_tenant ON dead_letters (tenant, part, position);
CREATE INDEX dead_letters_by_endpoint ON dead_letters (endpoint, part, position);
CREATE INDEX dead_letters_by_state ON dead_letters (state, part, position);
CREATE INDEX dead_letters_by_event ON dead_letters (event_id);

CREATE TABLE broadcasts (
    id          TEXT PRIMARY KEY,
    tenant      TEXT   NOT NULL, -- a scope: a prefix, or empty for all
    event_id    TEXT   NOT NULL,
    event_type  TEXT   NOT NULL,
    sealed      BYTEA  NOT NULL DEFAULT '', -- the event; empty once the job has ended
    status      TEXT   NOT NULL,
    message     TEXT   NOT NULL,
    last_tenant TEXT   NOT NULL, -- the next step goes on after it
    published   BIGINT NOT NULL,
    turn        BIGINT NOT NULL, -- rises with each claim, which voids the one before
    due_ms      BIGINT NOT NULL,
    created_ms  BIGINT NOT NULL,
    finished_ms BIGINT NOT NULL
);
CREATE INDEX broadcasts_by_due ON broadcasts (due_ms) WHERE status = 'running';
