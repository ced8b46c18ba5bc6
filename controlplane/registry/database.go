package registry

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

const maxReaders = 4

// engine is all that differs between SQLite and PostgreSQL. They share the SQL.
type engine interface {
	migrate(ctx context.Context, writer *sql.DB) error

	// call runs one query or transaction. If the database is out of reach, it
	// soon returns ErrUnavailable.
	call(ctx context.Context, f func(context.Context) error) error
}

type database struct {
	engine
	name   string  // for messages; it holds no password
	writer *sql.DB // one connection, so that a process's writers queue in the process
	reader *sql.DB

	highest atomic.Int64 // of the revisions that this process has seen committed
}

func newDatabase(name string, e engine, writer, reader *sql.DB) *database {
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(maxReaders)
	reader.SetMaxIdleConns(maxReaders)
	return &database{engine: e, name: name, writer: writer, reader: reader}
}

func (db *database) named(err error) error { return fmt.Errorf("database %s: %w", db.name, err) }

func (db *database) migrate(ctx context.Context) error { return db.engine.migrate(ctx, db.writer) }

func migrate(ctx context.Context, dialect goose.Dialect, pool *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, pool, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil && current > known {
		return errors.New("it was written by a newer version of Hooklane")
	}
	return err
}

func (db *database) close() error { return errors.Join(db.reader.Close(), db.writer.Close()) }

// transaction holds the lock on the database's revision.
type transaction struct {
	*sql.Tx
	revision int64
}

func (tx *transaction) nextRevision() int64 {
	tx.revision++
	return tx.revision
}

// write runs f in a transaction, and returns the database's revision after it.
// The lock lasts until the commit, so revisions become visible in their order.
func (db *database) write(ctx context.Context, f func(context.Context, *transaction) error) (revision int64, err error) {
	err = db.call(ctx, func(ctx context.Context) error {
		seen := db.highest.Load()
		begun, err := db.writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer begun.Rollback() //nolint:errcheck // it fails after Commit, and otherwise the first error matters
		tx := &transaction{Tx: begun}
		if err := tx.QueryRowContext(ctx, `UPDATE registry SET revision = revision RETURNING revision`).Scan(&tx.revision); err != nil {
			return err
		}
		if tx.revision < seen { // nodes would ignore the change, whose revision looks old
			return fmt.Errorf("database %s has gone back from revision %d to %d, as after a failover that lost commits: "+
				"restart the API, which says how to go on", db.name, seen, tx.revision)
		}
		if err := f(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE registry SET revision = $1`, tx.revision); err != nil {
			return err
		}
		revision = tx.revision
		return tx.Commit()
	})
	if err == nil {
		db.saw(revision)
	}
	return revision, err
}

func (db *database) saw(revision int64) {
	for old := db.highest.Load(); revision > old && !db.highest.CompareAndSwap(old, revision); {
		old = db.highest.Load()
	}
}

// exec runs one statement that takes no revision.
func (db *database) exec(ctx context.Context, statement string, args ...any) error {
	return db.call(ctx, func(ctx context.Context) error {
		_, err := db.writer.ExecContext(ctx, statement, args...)
		return err
	})
}

// query returns what f reads.
func query[T any](ctx context.Context, db *database, f func(context.Context, querier) (T, error)) (found T, err error) {
	err = db.call(ctx, func(ctx context.Context) error {
		found, err = f(ctx, db.reader)
		return err
	})
	return found, err
}

// storable reports whether PostgreSQL takes s as text. What it does not take names no row.
func storable(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// querier is a connection pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// collect returns the rows of a query, each read by scan.
func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := scan(rows, &row); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
