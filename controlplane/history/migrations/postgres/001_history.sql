-- +goose Up

-- Times that end in _us are Unix microseconds, and those in _ms milliseconds. Zero and '' mean none.
-- Ids sort by their bytes, as cursors expect, whatever the database's locale.

CREATE TABLE sources (
    tenant TEXT COLLATE "C" NOT NULL,
    source BIGINT NOT NULL,
    PRIMARY KEY (tenant, source)
);

CREATE TABLE events (
    at_us         BIGINT NOT NULL,
    id            TEXT COLLATE "C" NOT NULL,
    tenant        TEXT COLLATE "C" NOT NULL,
    event_type    TEXT NOT NULL,
    created_us    BIGINT NOT NULL,
    endpoint_id   TEXT NOT NULL,
    content_type  TEXT NOT NULL,
    wrapped       BOOLEAN NOT NULL,
    source        BIGINT NOT NULL,
    source_offset BIGINT NOT NULL
) PARTITION BY RANGE (at_us);
CREATE UNIQUE INDEX events_by_id ON events (tenant, id, at_us);
CREATE INDEX events_by_time ON events (tenant, at_us, id);
CREATE INDEX events_by_creation ON events (tenant, created_us, id, at_us);
CREATE INDEX events_by_offset ON events (tenant, source, source_offset, id);

CREATE TABLE payloads (
    at_us  BIGINT NOT NULL,
    id     TEXT COLLATE "C" NOT NULL,
    tenant TEXT COLLATE "C" NOT NULL,
    sealed BYTEA NOT NULL
) PARTITION BY RANGE (at_us);
ALTER TABLE payloads ALTER sealed SET STORAGE EXTERNAL; -- it does not compress
CREATE UNIQUE INDEX payloads_by_id ON payloads (tenant, id, at_us);

CREATE TABLE attempts (
    at_us       BIGINT NOT NULL,
    id          TEXT COLLATE "C" NOT NULL,
    tenant      TEXT COLLATE "C" NOT NULL,
    endpoint_id TEXT COLLATE "C" NOT NULL,
    event_id    TEXT COLLATE "C" NOT NULL,
    status      TEXT COLLATE "C" NOT NULL,
    number      BIGINT NOT NULL,
    cause       TEXT NOT NULL,
    duration_ms BIGINT NOT NULL,
    egress_ip   TEXT NOT NULL,
    status_code BIGINT NOT NULL,
    error       TEXT NOT NULL,
    message     TEXT NOT NULL,
    location    TEXT NOT NULL,
    snippet     TEXT NOT NULL,
    next_ms     BIGINT NOT NULL
) PARTITION BY RANGE (at_us);
CREATE UNIQUE INDEX attempts_by_endpoint ON attempts (endpoint_id, status, at_us, id);
CREATE INDEX attempts_by_event ON attempts (tenant, event_id);

CREATE TABLE deliveries (
    at_us       BIGINT NOT NULL,
    id          TEXT COLLATE "C" NOT NULL,
    tenant      TEXT COLLATE "C" NOT NULL,
    endpoint_id TEXT COLLATE "C" NOT NULL,
    event_id    TEXT COLLATE "C" NOT NULL,
    event_type  TEXT NOT NULL,
    status      TEXT COLLATE "C" NOT NULL,
    attempts    BIGINT NOT NULL,
    next_ms     BIGINT NOT NULL,
    deadline_ms BIGINT NOT NULL,
    reason      TEXT NOT NULL,
    version     BIGINT NOT NULL
) PARTITION BY RANGE (at_us);
CREATE UNIQUE INDEX deliveries_by_id ON deliveries (id, at_us);
CREATE INDEX deliveries_by_event ON deliveries (tenant, event_id);
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_id, status, at_us, id);

CREATE TABLE tallies (
    at_us     BIGINT NOT NULL,
    id        TEXT COLLATE "C" NOT NULL, -- of the endpoint
    through   BIGINT NOT NULL,
    total     BIGINT NOT NULL,
    succeeded BIGINT NOT NULL,
    latencies BYTEA NOT NULL
) PARTITION BY RANGE (at_us);
CREATE UNIQUE INDEX tallies_by_endpoint ON tallies (id, at_us);
