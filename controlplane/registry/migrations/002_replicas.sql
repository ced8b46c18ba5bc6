-- +goose Up

ALTER TABLE tenants ADD COLUMN deliver_from_ms BIGINT NOT NULL DEFAULT 0;

-- Each report of health now moves it on too.
ALTER TABLE endpoints RENAME COLUMN enabled_ms TO health_ms;

-- Where the outbox goes. Replicas that disagreed would each publish a part of it.
ALTER TABLE registry ADD COLUMN topic TEXT NOT NULL DEFAULT '';

CREATE INDEX tenants_by_revision ON tenants (revision);
CREATE INDEX endpoints_by_revision ON endpoints (revision);

-- Only the process that has filled a topic may call it complete.
DELETE FROM outbox WHERE kind = 'marker';
