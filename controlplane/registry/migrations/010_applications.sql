-- +goose Up

-- What Svix's API shows of a tenant, beyond its settings.
CREATE TABLE applications (
    tenant     TEXT PRIMARY KEY,
    id         TEXT   NOT NULL UNIQUE,
    uid        TEXT   NOT NULL,
    position   BIGINT NOT NULL, -- the revision that made it
    created_ms BIGINT NOT NULL, -- zero if it is not known, as is the next
    updated_ms BIGINT NOT NULL
);
CREATE UNIQUE INDEX applications_by_uid ON applications (uid) WHERE uid <> '';
CREATE INDEX applications_by_position ON applications (position);

-- Each tenant that has an endpoint, or has had one since it was last deleted, takes its id from one of them.
INSERT INTO applications (tenant, id, uid, position, created_ms, updated_ms)
SELECT e.tenant, 'app_0' || substr(min(e.id), 4), e.tenant, min(e.created_revision), min(e.created_ms), min(e.created_ms)
FROM endpoints e LEFT JOIN data_keys k ON k.tenant = e.tenant
WHERE e.status <> 'deleted' OR e.created_ms > coalesce(k.deleted_ms, 0) GROUP BY e.tenant;

-- One that has only settings takes it from its revision.
INSERT INTO applications (tenant, id, uid, position, created_ms, updated_ms)
SELECT id, 'app_' || substr('000000000000000000000000000' || CAST(revision AS TEXT), length(CAST(revision AS TEXT)) + 1),
    id, revision, 0, 0
FROM tenants WHERE id NOT IN (SELECT tenant FROM applications)
    AND (weight <> 0 OR ceiling <> 0 OR max_endpoints <> 0 OR deliver_from_ms <> 0 OR emails <> ''
        OR name <> '' OR metadata <> 'null');

-- It rises whenever an id or a uid stops naming its application.
ALTER TABLE registry ADD COLUMN names_version BIGINT NOT NULL DEFAULT 0;

ALTER TABLE tenants ADD COLUMN rate_limit DOUBLE PRECISION NOT NULL DEFAULT 0;

ALTER TABLE endpoints ADD COLUMN svix_id TEXT NOT NULL DEFAULT '';      -- the id that it had in Svix
ALTER TABLE endpoints ADD COLUMN updated_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE endpoints ADD COLUMN secret_by TEXT NOT NULL DEFAULT '';    -- who set its secret, and when
ALTER TABLE endpoints ADD COLUMN secret_ms BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX endpoints_by_svix_id ON endpoints (tenant, svix_id) WHERE svix_id <> '' AND status <> 'deleted';

-- The eventIds and idempotency keys that messages have used.
CREATE TABLE message_claims (
    id         TEXT PRIMARY KEY, -- a hash of the application and the eventId or the key
    message_id TEXT   NOT NULL,
    created_us BIGINT NOT NULL,
    request    TEXT   NOT NULL, -- a hash of the idempotency key; empty if there was none
    content    TEXT   NOT NULL, -- a hash of the message
    holder     BIGINT NOT NULL, -- a random number of the call
    lease_ms   BIGINT NOT NULL, -- zero once the message is published
    expires_ms BIGINT NOT NULL
);
CREATE INDEX message_claims_by_expiry ON message_claims (expires_ms);
