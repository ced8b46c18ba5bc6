package registry

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

const maxReaders = 4

// database is the one part that knows it is SQLite.
type database struct {
	writer *sql.DB // one connection, so that writers queue instead of polling a lock
	reader *sql.DB
}

func openDatabase(ctx context.Context, path string) (*database, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"},
	}.Encode()}
	var db database
	if db.writer, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	if db.reader, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, errors.Join(err, db.writer.Close())
	}
	db.writer.SetMaxOpenConns(1)
	db.reader.SetMaxOpenConns(maxReaders)
	db.reader.SetMaxIdleConns(maxReaders)
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return &db, nil
}

// createPrivate makes a missing file before SQLite would make it readable to all.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (db *database) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db.writer, files, goose.WithDisableGlobalRegistry(true))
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
func (db *database) write(ctx context.Context, f func(*transaction) error) (int64, error) {
	begun, err := db.writer.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer begun.Rollback() //nolint:errcheck // it fails after Commit, and otherwise the first error matters
	tx := &transaction{Tx: begun}
	if err := tx.QueryRowContext(ctx, `UPDATE registry SET revision = revision RETURNING revision`).Scan(&tx.revision); err != nil {
		return 0, err
	}
	if err := f(tx); err != nil {
		return 0, err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE registry SET revision = $1`, tx.revision); err != nil {
		return 0, err
	}
	return tx.revision, tx.Commit()
}

// querier is a connection pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// collect returns the rows of a query, each read by scan.
func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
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
