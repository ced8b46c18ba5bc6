-- +goose Up

ALTER TABLE endpoints ADD COLUMN rotate_ms BIGINT NOT NULL DEFAULT 0; -- when its secret is next replaced, or zero
CREATE INDEX endpoints_by_rotation ON endpoints (rotate_ms) WHERE rotate_ms > 0;

ALTER TABLE tenants ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE tenants ADD COLUMN metadata TEXT NOT NULL DEFAULT 'null'; -- JSON
