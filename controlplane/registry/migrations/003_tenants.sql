-- +goose Up

ALTER TABLE tenants ADD COLUMN emails TEXT NOT NULL DEFAULT ''; -- one on each line

ALTER TABLE registry ADD COLUMN old_master_key TEXT NOT NULL DEFAULT ''; -- set while values may be sealed with it
ALTER TABLE registry ADD COLUMN sending_paused BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE registry ADD COLUMN sending_revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE registry ADD COLUMN suspect_ms BIGINT NOT NULL DEFAULT 0; -- when a node last suspected our own network

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    tenant     TEXT   NOT NULL,
    hash       BYTEA  NOT NULL UNIQUE, -- SHA-256, which is enough for 130 random bits
    name       TEXT   NOT NULL,
    scopes     TEXT   NOT NULL, -- separated by spaces
    created_ms BIGINT NOT NULL
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);

CREATE TABLE data_keys (
    tenant     TEXT PRIMARY KEY,
    sealed     BYTEA  NOT NULL, -- empty once destroyed
    deleted_ms BIGINT NOT NULL  -- when the tenant was last deleted, or zero
);
CREATE INDEX data_keys_by_deletion ON data_keys (deleted_ms);

CREATE TABLE audit (
    at_us  BIGINT NOT NULL,
    id     TEXT   NOT NULL,
    tenant TEXT   NOT NULL,
    actor  TEXT   NOT NULL,
    action TEXT   NOT NULL,
    object TEXT   NOT NULL,
    detail TEXT   NOT NULL,
    PRIMARY KEY (at_us, id)
);
CREATE INDEX audit_by_tenant ON audit (tenant, at_us, id);

-- To calls that had an Idempotency-Key.
CREATE TABLE answers (
    id         TEXT PRIMARY KEY, -- a hash of the caller and the key
    tenant     TEXT    NOT NULL,
    request    TEXT    NOT NULL, -- a hash
    status     INTEGER NOT NULL, -- zero while the call runs
    sealed     BYTEA   NOT NULL,
    expires_ms BIGINT  NOT NULL
);
CREATE INDEX answers_by_expiry ON answers (expires_ms);

CREATE TABLE replays (
    id          TEXT PRIMARY KEY,
    parent      TEXT   NOT NULL, -- the replay across tenants that this is a part of
    tenant      TEXT   NOT NULL,
    endpoint    TEXT   NOT NULL, -- empty in a replay across tenants
    request     TEXT   NOT NULL, -- JSON
    status      TEXT   NOT NULL,
    message     TEXT   NOT NULL,
    scanned     BIGINT NOT NULL,
    sent        BIGINT NOT NULL,
    expired     BIGINT NOT NULL,
    state       TEXT   NOT NULL, -- JSON: where the next step goes on from
    turn        BIGINT NOT NULL, -- rises with each claim, which voids the one before
    due_ms      BIGINT NOT NULL,
    created_ms  BIGINT NOT NULL,
    finished_ms BIGINT NOT NULL
);
CREATE INDEX replays_by_due ON replays (due_ms) WHERE status = 'running';
CREATE INDEX replays_by_endpoint ON replays (endpoint) WHERE status = 'running';
CREATE INDEX replays_by_parent ON replays (parent);

-- One row for each thing that a channel may be told of an endpoint, however often it happens.
CREATE TABLE notices (
    endpoint TEXT   NOT NULL,
    subject  TEXT   NOT NULL,
    channel  TEXT   NOT NULL,
    tenant   TEXT   NOT NULL,
    kind     TEXT   NOT NULL,
    told     TEXT   NOT NULL, -- the kind that was sent last
    detail   TEXT   NOT NULL,
    count    BIGINT NOT NULL, -- since then; zero if there is nothing to send
    first_ms BIGINT NOT NULL,
    last_ms  BIGINT NOT NULL,
    ready_ms BIGINT NOT NULL, -- it is not sent again before this
    PRIMARY KEY (endpoint, subject, channel)
);
CREATE INDEX notices_waiting ON notices (channel, tenant) WHERE count > 0;
