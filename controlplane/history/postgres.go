package history

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"hooklane/controlplane/internal/database"
)

const (
	// rowsPerCommit keeps a write well within the time that a call has.
	rowsPerCommit = 2000
	dayLayout     = "20060102"
	// Processes take turns to change the partitions. The lock's number is "hl hist" in ASCII.
	// Waiting for a long query would hold up all those behind, so they give up soon.
	lockPartitions = `SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock(29392284024402804);`
)

// postgresStore has a partition of each table for each day in UTC.
type postgresStore struct {
	sqlStore
	known *sync.Map // the names of partitions that exist
}

func openPostgres(url string) (postgresStore, error) {
	db, err := database.OpenPostgres(url)
	return postgresStore{sqlStore{db, "postgres"}, new(sync.Map)}, err
}

func (s postgresStore) insert(ctx context.Context, b batch) (err error) {
	defer func() {
		if err != nil {
			s.known.Clear() // a partition may have been dropped
		}
	}()
	var queue pgx.Batch
	for _, t := range tables {
		statement, lastDay := insertStatement(t), int64(-1)
		for _, r := range b[t] {
			if day := r.place().At / dayMicros; day != lastDay && !t.forever {
				lastDay, err = day, s.ensurePartition(ctx, t, day)
			}
			if err == nil && queue.Len() == rowsPerCommit {
				err, queue = s.db.SendBatch(ctx, &queue), pgx.Batch{}
			}
			if err != nil {
				return s.wrapError(err)
			}
			queue.Queue(statement, r.fields()...)
		}
	}
	return s.wrapError(s.db.SendBatch(ctx, &queue))
}

func (s postgresStore) ensurePartition(ctx context.Context, t *table, day int64) error {
	name := t.name + "_" + time.UnixMicro(day*dayMicros).UTC().Format(dayLayout)
	if _, known := s.known.Load(name); known {
		return nil
	}
	err := s.alter(ctx, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s PARTITION OF %s FOR VALUES FROM (%d) TO (%d)`,
		name, t.name, day*dayMicros, (day+1)*dayMicros))
	if err == nil {
		s.known.Store(name, true)
	}
	return err
}

func (s postgresStore) alter(ctx context.Context, statement string) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx database.Tx) error {
		return tx.Exec(ctx, lockPartitions+statement)
	})
}

func (s postgresStore) expire(ctx context.Context, t *table, before int64) error {
	names, err := database.Column[string](ctx, s.db,
		`SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = $1::text::regclass`, t.name)
	for i := 0; i < len(names) && err == nil; i++ {
		day, other := time.Parse(dayLayout, strings.TrimPrefix(names[i], t.name+"_"))
		if other == nil && day.UnixMicro()+dayMicros <= before {
			s.known.Delete(names[i])
			err = s.alter(ctx, `DROP TABLE IF EXISTS `+names[i])
		}
	}
	return s.wrapError(err)
}
