-- +goose Up

ALTER TABLE registry ADD COLUMN egress_ips TEXT NOT NULL DEFAULT 'null'; -- JSON
ALTER TABLE registry ADD COLUMN egress_revision BIGINT NOT NULL DEFAULT 0;
