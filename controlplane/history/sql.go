package history

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

//go:embed migrations
var migrations embed.FS

const (
	keysPerLookUp = 256
	rowsPerLookUp = 4096
)

// sqlStore is the reading that SQLite and PostgreSQL share.
type sqlStore struct{ db *database.DB }

// migrateAs runs two series of migrations. Additions are columns with defaults, which the release before can do without.
// They are counted apart, since that release refuses a history_version above its own, and it must go on during an upgrade.
func (s sqlStore) migrateAs(ctx context.Context, dialect string) error {
	err := s.db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations/" + dialect, Versions: "history_version"})
	if err == nil {
		additions := database.Schema{Files: migrations, Dir: "migrations/additions/" + dialect, Versions: "history_additions"}
		err = s.db.Migrate(ctx, additions)
	}
	return s.wrapError(err)
}

func (s sqlStore) close() error { return s.db.Close() }

func (s sqlStore) wrapError(err error) error {
	if errors.Is(err, database.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, s.db.Named(err))
	}
	return s.db.Named(err)
}

func insertStatement(t *table) string {
	update := t.update
	if update == "" {
		update = "DO NOTHING"
	}
	return fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s) ON CONFLICT %s`,
		t.name, strings.Join(t.columns, ", "), database.Numbered(database.Placeholders(len(t.columns))), update)
}

func (s sqlStore) lookUp(ctx context.Context, ix *index, prefix []any, last []string, visit func(row) bool) error {
	for some := range slices.Chunk(last, keysPerLookUp) {
		// Few lengths make few statements for the server to keep.
		args, n := slices.Clone(prefix), 1
		for n < len(some) {
			n *= 4
		}
		for i := range n {
			args = append(args, some[i%len(some)])
		}
		// PostgreSQL sends all the rows of a query, wanted or not, so a first try asks for few.
		rest := ix.key[len(prefix)] + " IN (" + database.Placeholders(n) + ")"
		var first []row
		err := s.query(ctx, ix, len(prefix), rest+fmt.Sprint(" LIMIT ", rowsPerLookUp), args, gather(&first))
		if err != nil {
			return err
		}
		more := !slices.ContainsFunc(first, func(r row) bool { return !visit(r) })
		if more && len(first) == rowsPerLookUp {
			err = s.query(ctx, ix, len(prefix), rest, args, func(r row) bool {
				more = visit(r)
				return more
			})
		}
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (s sqlStore) scan(ctx context.Context, ix *index, key []any, span model.Span) (all []row, err error) {
	condition, values := ix.between(span)
	direction := " DESC"
	if span.Rising {
		direction = " ASC"
	}
	// PostgreSQL leaves partitions out by a plain comparison, but not by one of rows.
	rest := fmt.Sprintf("%s AND %s BETWEEN ? AND ? ORDER BY %s LIMIT %d",
		condition, ix.order[0], strings.Join(ix.order, direction+", ")+direction, span.Limit)
	err = s.query(ctx, ix, len(key), rest, slices.Concat(key, values, []any{span.Low.At, span.High.At}), gather(&all))
	return all, err
}

func (s sqlStore) waiting() int { return s.db.Waiting() }

// query selects by the first columns of an index's key, and then by rest.
func (s sqlStore) query(ctx context.Context, ix *index, keyColumns int, rest string, args []any, visit func(row) bool) error {
	conditions := strings.Join(slices.Concat(ix.key[:keyColumns], []string{rest}), " = ? AND ")
	statement := "SELECT " + strings.Join(ix.columns, ", ") + " FROM " + ix.table.name + " WHERE " + conditions
	if s.db.IsPostgres() {
		statement = database.Numbered(statement)
	}
	return s.wrapError(s.db.Query(ctx, func(rows *sql.Rows) error {
		r := ix.newRow()
		err := rows.Scan(r.fields()...)
		if err == nil && !visit(r) {
			return database.ErrSkipRest
		}
		return err
	}, statement, args...))
}

const rowsPerExpiry = 2000

// sqliteStore is a file of its own, so that its long writes hold up no change of an endpoint.
type sqliteStore struct{ sqlStore }

func openSQLite(path string) (sqliteStore, error) {
	// Checkpoints are rare, since each batch dirties many of the same pages.
	db, err := database.OpenSQLite(path, "auto_vacuum(INCREMENTAL)", "cache_size(-16384)", "wal_autocheckpoint(16384)",
		"journal_size_limit(67108864)")
	return sqliteStore{sqlStore{db}}, err
}

func (s sqliteStore) migrate(ctx context.Context) error { return s.migrateAs(ctx, "sqlite") }

func (s sqliteStore) insert(ctx context.Context, b batch) error {
	return s.wrapError(s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		// The driver would start a goroutine for each row to watch ctx. The transaction still ends with ctx.
		ctx = context.WithoutCancel(ctx)
		for t, rows := range b {
			insert, err := tx.Prepare(ctx, insertStatement(t))
			for i := 0; i < len(rows) && err == nil; i++ {
				_, err = insert.ExecContext(ctx, rows[i].fields()...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

// expire needs no index on the time, since rows are inserted in about that order.
func (s sqliteStore) expire(ctx context.Context, t *table, before int64) error {
	statement := fmt.Sprintf(`DELETE FROM %s WHERE at_us < $1 AND rowid IN (SELECT rowid FROM %[1]s ORDER BY rowid LIMIT %d)`, t.name, rowsPerExpiry)
	for some := false; ; some = true {
		result, err := s.db.Writer.ExecContext(ctx, statement, before)
		if err != nil {
			return s.wrapError(err)
		}
		if n, err := result.RowsAffected(); err != nil || n == 0 && !some {
			return s.wrapError(err)
		} else if n == 0 {
			return s.wrapError(s.db.Scrub(ctx))
		}
		if err := s.db.Exec(ctx, `PRAGMA incremental_vacuum`); err != nil {
			return s.wrapError(err)
		}
	}
}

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
	return postgresStore{sqlStore{db}, new(sync.Map)}, err
}

func (s postgresStore) migrate(ctx context.Context) error { return s.migrateAs(ctx, "postgres") }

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
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		tx.Exec(ctx, lockPartitions+statement)
		return nil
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
