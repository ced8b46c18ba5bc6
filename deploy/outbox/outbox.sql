-- The outbox that Hooklane's relay, or Debezium, publishes. Insert a row in the
-- transaction that makes the change; tenant, type and payload are enough.
CREATE TABLE "hooklane_outbox" (
    seq           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id            text NOT NULL DEFAULT 'evt_' || replace(gen_random_uuid()::text, '-', ''),
    tenant        text NOT NULL,
    type          text NOT NULL,
    ordering_key  text,
    -- Never jsonb, which reorders keys and rewrites numbers and escapes.
    payload       json NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Lets the relay size a batch without reading the payloads.
    payload_bytes integer GENERATED ALWAYS AS (octet_length(payload::text)) STORED,
    -- Why the relay could not publish the row. Set it to NULL to try again.
    refusal       text
) WITH (
    -- Rows live for moments, so vacuum by count. Truncating would lock out inserts.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 10000,
    vacuum_truncate = false
);
CREATE INDEX ON "hooklane_outbox" (seq) WHERE refusal IS NULL;
CREATE INDEX ON "hooklane_outbox" (seq) WHERE refusal IS NOT NULL;

-- Which relay publishes now. Debezium does not use it.
CREATE TABLE "hooklane_outbox_lease" (
    singleton  boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);
