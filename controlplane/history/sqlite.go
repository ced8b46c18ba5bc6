package history

import (
	"context"
	"database/sql"
	"fmt"

	"hooklane/controlplane/internal/database"
)

const rowsPerExpiry = 2000

// sqliteStore is a file of its own, so that its long writes hold up no change of an endpoint.
type sqliteStore struct{ sqlStore }

func openSQLite(path string) (sqliteStore, error) {
	// Checkpoints are rare, since each batch dirties many of the same pages.
	db, err := database.OpenSQLite(path, "auto_vacuum(INCREMENTAL)", "cache_size(-16384)", "wal_autocheckpoint(16384)",
		"journal_size_limit(67108864)")
	return sqliteStore{sqlStore{db, "sqlite"}}, err
}

func (s sqliteStore) insert(ctx context.Context, b batch) error {
	return s.wrapError(s.db.Transact(ctx, func(ctx context.Context, tx database.Tx) (err error) {
		for i := 0; i < len(tables) && err == nil; i++ {
			err = insertEach(ctx, tx.Tx, tables[i], b[tables[i]])
		}
		return err
	}))
}

func insertEach(ctx context.Context, tx *sql.Tx, t *table, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	insert, err := tx.PrepareContext(ctx, insertStatement(t))
	if err != nil {
		return err
	}
	defer insert.Close()
	ctx = context.WithoutCancel(ctx) // the driver would start a goroutine for each row; the transaction still ends with ctx
	for i := 0; i < len(rows) && err == nil; i++ {
		_, err = insert.ExecContext(ctx, rows[i].fields()...)
	}
	return err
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
