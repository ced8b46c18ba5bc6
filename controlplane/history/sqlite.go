package history

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"hooklane/controlplane/internal/database"
)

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
				_, err = insert.ExecContext(ctx, fieldsOf(rows[i])...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s sqliteStore) days(ctx context.Context, t *table) ([]int64, error) {
	starts, err := database.Column[int64](ctx, s.db, `SELECT DISTINCT at_us - at_us % $1 FROM `+t.name+` ORDER BY 1`, dayMicros)
	return starts, s.wrapError(err)
}

func (sqliteStore) traits() traits {
	return traits{batchBytes: 2 << 20, flushInterval: shortFlushInterval}
}

// dump goes by rowid, which is about the order of time, and which an update leaves as it is.
func (s sqliteStore) dump(ctx context.Context, t *table, within period, after string) (_ []row, next string, _ error) {
	rowID, err := strconv.ParseInt(cmp.Or(after, "0"), 10, 64)
	if err != nil {
		return nil, "", err
	}
	condition, args := within.condition(t)
	statement := fmt.Sprintf("SELECT %s, rowid FROM %s WHERE %s AND rowid > ? ORDER BY rowid",
		strings.Join(t.columns, ", "), t.name, condition)
	var part dumpPart
	err = s.db.Query(ctx, func(rows *sql.Rows) error {
		r := t.newRow()
		err := rows.Scan(append(fieldsOf(r), &rowID)...)
		if err == nil && !part.add(r) {
			next = strconv.FormatInt(rowID, 10)
			return database.ErrSkipRest
		}
		return err
	}, statement, append(args, rowID)...)
	return part.rows, next, s.wrapError(err)
}

func (s sqliteStore) count(ctx context.Context, t *table, _ period) (int64, error) {
	// In one query, SQLite would read every row to find both.
	statement := fmt.Sprintf(`SELECT coalesce((SELECT max(rowid) FROM %s) - (SELECT min(rowid) FROM %[1]s) + 1, 0)`, t.name)
	n, err := database.Value[int64](ctx, s.db, statement)
	return n, s.wrapError(err)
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
