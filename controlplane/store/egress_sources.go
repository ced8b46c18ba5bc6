package store

import (
	"context"
	"net/netip"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// EgressSource is an address that a node has said that it sends from.
type EgressSource struct {
	IP     netip.Addr
	Region string
	Seen   model.Millis
}

// EgressSources remembers the regions' addresses for the replicas that start while a region is down.
type EgressSources struct{ db tables }

// Save stores a source, unless the address has been seen later.
func (s EgressSources) Save(ctx context.Context, source EgressSource) error {
	return s.db.Exec(ctx, `
		INSERT INTO egress_sources (ip, region, seen_ms) VALUES ($1, $2, $3)
		ON CONFLICT (ip) DO UPDATE SET region = $2, seen_ms = $3 WHERE egress_sources.seen_ms < $3`,
		source.IP.String(), source.Region, source.Seen)
}

// DeleteBefore deletes the sources that were last seen before a time.
func (s EgressSources) DeleteBefore(ctx context.Context, at model.Millis) error {
	return s.db.Exec(ctx, `DELETE FROM egress_sources WHERE seen_ms < $1`, at)
}

// Latest returns up to limit sources, those seen last first.
func (s EgressSources) Latest(ctx context.Context, limit int) ([]EgressSource, error) {
	fields := func(source *EgressSource) []any {
		ip := database.Text{Decode: func(stored string) error { return source.IP.UnmarshalText([]byte(stored)) }}
		return []any{ip, &source.Region, &source.Seen}
	}
	return database.List(ctx, s.db, fields, `SELECT ip, region, seen_ms FROM egress_sources ORDER BY seen_ms DESC LIMIT $1`, limit)
}
