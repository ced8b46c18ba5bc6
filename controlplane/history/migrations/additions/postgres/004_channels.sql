-- +goose Up

-- Waiting for a long query would hold up all those behind, so this gives up soon, and is tried again.
SET LOCAL lock_timeout = '2s';

-- An event's channels, joined by line feeds.
ALTER TABLE events ADD COLUMN channels TEXT NOT NULL DEFAULT '';
