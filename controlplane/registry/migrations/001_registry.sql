-- +goose Up

-- One row. Every write locks it first, so revisions commit in the order they rise.
CREATE TABLE registry (
    singleton   INTEGER PRIMARY KEY CHECK (singleton = 1),
    database_id TEXT    NOT NULL,
    master_key  TEXT    NOT NULL, -- its fingerprint
    revision    BIGINT  NOT NULL
);

-- Only tenants that were given settings have a row. Zero means the default.
CREATE TABLE tenants (
    id            TEXT PRIMARY KEY,
    weight        INTEGER NOT NULL,
    ceiling       INTEGER NOT NULL,
    max_endpoints INTEGER NOT NULL,
    revision      BIGINT  NOT NULL
);

CREATE TABLE endpoints (
    id               TEXT PRIMARY KEY,
    tenant           TEXT   NOT NULL,
    external_id      TEXT   NOT NULL,
    description      TEXT   NOT NULL,
    target           BYTEA  NOT NULL, -- the sealed URL and secret
    settings         TEXT   NOT NULL, -- JSON
    status           TEXT   NOT NULL,
    disabled_reason  TEXT   NOT NULL,
    health           TEXT   NOT NULL,
    enabled_ms       BIGINT NOT NULL, -- reports of health from before it are void
    created_ms       BIGINT NOT NULL,
    created_revision BIGINT NOT NULL UNIQUE,
    renewed_revision BIGINT NOT NULL,
    revision         BIGINT NOT NULL
);
CREATE INDEX endpoints_by_tenant ON endpoints (tenant, created_revision) WHERE status <> 'deleted';
CREATE UNIQUE INDEX endpoints_by_external_id ON endpoints (tenant, external_id)
    WHERE external_id <> '' AND status <> 'deleted';

CREATE TABLE outbox (
    revision   BIGINT PRIMARY KEY,
    kind       TEXT   NOT NULL,
    object_id  TEXT   NOT NULL,
    record     BYTEA  NOT NULL,
    supersedes BIGINT NOT NULL -- the object's previous revision, or zero
);
