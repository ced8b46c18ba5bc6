package history

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/internal/database"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"
)

const (
	buckets = 16
	// busyRows in one batch of ours make a list busy. A quiet one stays in bucket 0.
	busyRows = 4
	// rowsPerStatement go to one partition together, which makes them one write.
	rowsPerStatement = 100

	maxAnnounced = 1 << 20
	// A partition is named again after this, so that its name outlives its last row.
	announceEvery = 6 * time.Hour
)

// insert writes table after table, so that what refers to a row comes after it.
func (s *cassandraStore) insert(ctx context.Context, b batch) error {
	for _, t := range tables {
		// Lookups come first, since a list is checked against them.
		for _, lists := range []bool{false, true} {
			writes, ctx := errgroup.WithContext(ctx)
			writes.SetLimit(cassandraCalls)
			for _, ix := range indexes {
				if ix.table == t && lists == (ix.width > 0) {
					s.insertInto(ctx, writes, ix, b[t])
				}
			}
			if err := writes.Wait(); err != nil {
				return explainCassandra(err)
			}
		}
	}
	return nil
}

func (s *cassandraStore) insertInto(ctx context.Context, writes *errgroup.Group, ix *index, rows []row) {
	names := ix.columns
	if ix.width > 0 {
		names = slices.Concat(names, []string{"slot", "bucket"})
	}
	statement := "INSERT INTO " + ix.name + " (" + strings.Join(names, ", ") + ") " +
		"VALUES (" + database.Placeholders(len(names)) + ") USING TTL ?"
	if ix.rank != nil {
		statement += " AND TIMESTAMP ?"
	}
	byKey := map[string][]row{}
	for _, r := range rows {
		name := listName(ix, ix.pick(r, ix.key))
		byKey[name] = append(byKey[name], r)
	}
	for name, rows := range byKey {
		writes.Go(func() error { return s.insertAlike(ctx, ix, statement, name, rows) })
	}
}

// insertAlike writes rows that have one key, in their order.
func (s *cassandraStore) insertAlike(ctx context.Context, ix *index, statement, list string, rows []row) error {
	spread := len(rows) >= busyRows && !ix.inTurn && !ix.rewritten
	for len(rows) > 0 {
		p := partition{list: list}
		if ix.width > 0 {
			if p.slot = slotOf(ix, ix.placeOf(rows[0]).At); spread {
				p.bucket = rand.IntN(buckets)
			}
			if err := s.announce(ctx, ix, p); err != nil {
				return err
			}
		}
		together := s.session.Batch(gocql.UnloggedBatch)
		for len(rows) > 0 && together.Size() < rowsPerStatement && (ix.width == 0 || slotOf(ix, ix.placeOf(rows[0]).At) == p.slot) {
			together.Query(statement, s.valuesOf(ix, p, rows[0])...)
			rows = rows[1:]
		}
		if err := together.ExecContext(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *cassandraStore) valuesOf(ix *index, p partition, r row) []any {
	values, life := r.fields(), 0
	if ix.width > 0 {
		values = append(values, p.slot, p.bucket)
	}
	if !ix.forever {
		life = max(1, int((r.place().At-s.cfg.horizon(ix.table))/1e6)+1)
	}
	if values = append(values, life); ix.rank != nil {
		values = append(values, r.place().At+ix.rank(r))
	}
	return values
}

func (s *cassandraStore) announce(ctx context.Context, ix *index, p partition) error {
	if at, known := s.announced.Get(p); known && time.Since(at) < announceEvery {
		return nil
	}
	life := s.cfg.keep(ix.table) + maxAhead + announceEvery
	err := s.session.Query(`INSERT INTO partitions (list, slot, bucket) VALUES (?, ?, ?) USING TTL ?`,
		p.list, p.slot, p.bucket, int(life.Seconds())).ExecContext(ctx)
	if err == nil {
		s.announced.Add(p, time.Now())
	}
	return err
}
