-- +goose Up

-- What an event can be searched by. Its tags are joined by line feeds.
ALTER TABLE events ADD COLUMN resource_id TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN tags TEXT NOT NULL DEFAULT '';

-- One row for an event's resource id, whose label starts with r, and one for each tag, whose label starts with t.
CREATE TABLE labels (
    at_us      BIGINT NOT NULL,
    id         TEXT NOT NULL, -- of the event
    tenant     TEXT NOT NULL,
    label      TEXT NOT NULL,
    created_us BIGINT NOT NULL
);
CREATE UNIQUE INDEX labels_by_text ON labels (tenant, label, created_us, id, at_us);

-- Why an event made no delivery.
CREATE TABLE routings (
    at_us    BIGINT NOT NULL,
    id       TEXT NOT NULL, -- of the event
    tenant   TEXT NOT NULL,
    routing  TEXT NOT NULL,
    reason   TEXT NOT NULL,
    stamp_ms BIGINT NOT NULL
);
CREATE UNIQUE INDEX routings_by_event ON routings (tenant, id, at_us);

-- A tenant's usage on one day, as one partition of a topic tells it.
CREATE TABLE usage (
    at_us       BIGINT NOT NULL,
    id          TEXT NOT NULL, -- the tenant, a space, and the partition
    tenant      TEXT NOT NULL,
    day         BIGINT NOT NULL,
    next_offset BIGINT NOT NULL,
    events      BIGINT NOT NULL,
    bytes       BIGINT NOT NULL,
    attempts    BIGINT NOT NULL,
    succeeded   BIGINT NOT NULL,
    hours       BLOB NOT NULL
);
CREATE UNIQUE INDEX usage_by_tenant ON usage (tenant, at_us, id);
CREATE INDEX usage_by_day ON usage (day, at_us, id);

-- How far each table has been copied from another store, or from an archive.
CREATE TABLE copy_marks (
    origin     TEXT NOT NULL,
    table_name TEXT NOT NULL,
    from_us    BIGINT NOT NULL,
    resume_at  TEXT NOT NULL,
    copied     BIGINT NOT NULL,
    PRIMARY KEY (origin, table_name)
);
