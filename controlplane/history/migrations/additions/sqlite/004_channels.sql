-- +goose Up

-- An event's channels, joined by line feeds.
ALTER TABLE events ADD COLUMN channels TEXT NOT NULL DEFAULT '';
