// Package database is how the control plane uses SQLite and PostgreSQL: connecting, migrating,
// querying, and telling an unreachable server from a bug or a wrong setting.
// Callers write their SQL once, with $1 for a parameter.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"

	"hooklane/internal/fair"
)

// ErrUnavailable marks the errors that are the server's or the network's.
var ErrUnavailable = errors.New("the database is not available")

const maxReaders = 4

// DB is safe for concurrent use.
type DB struct {
	Name   string // for messages; it holds no password
	Writer Pool   // one connection, so that a process's writers queue in the process
	Reader Pool

	secondWriter Pool            // on SQLite, the same as Writer
	postgres     *pgx.ConnConfig // nil for SQLite
	claim        *sql.DB         // see Claim; may be nil
	gate         func() error    // see Gated; may be nil
}

// Pool is some connections, at which the parties of the calls' contexts take turns.
type Pool struct {
	*sql.DB
	turns *fair.Pool
}

func newPool(db *sql.DB, connections int) Pool {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return Pool{db, fair.NewPool(int64(connections))}
}

// IsPostgres reports whether db is PostgreSQL, which serves any number of replicas and may be out of reach.
// Otherwise it is SQLite, which serves one process from a file.
func (db *DB) IsPostgres() bool { return db.postgres != nil }

// Gated returns a view of db whose reads and writes fail for as long as gate returns an error.
func (db *DB) Gated(gate func() error) *DB {
	view := *db
	view.gate = gate
	return &view
}

// SecondWriter returns a view of db whose writes do not queue behind the writes of db, which may be waiting
// for a lock. SQLite allows only one writer, so there they do.
func (db *DB) SecondWriter() *DB {
	view := *db
	view.Writer = db.secondWriter
	return &view
}

// Waiting returns how many parties wait for a connection.
func (db *DB) Waiting() int {
	waiting := db.Writer.turns.Waiting() + db.Reader.turns.Waiting()
	if db.secondWriter != db.Writer {
		waiting += db.secondWriter.turns.Waiting()
	}
	return waiting
}

// Call runs one query or transaction. If the database is out of reach, it soon returns ErrUnavailable.
func (db *DB) Call(ctx context.Context, f func(context.Context) error) error {
	if !db.IsPostgres() {
		return f(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := f(bounded)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return classify(err)
}

// withConnection is Call, once the context's party may have a connection.
func (db *DB) withConnection(ctx context.Context, pool Pool, f func(context.Context) error) error {
	if db.gate != nil {
		if err := db.gate(); err != nil {
			return err
		}
	}
	return db.Call(ctx, func(ctx context.Context) error {
		party := fair.PartyOf(ctx)
		if err := pool.turns.Take(ctx, party, 1); err != nil {
			return ctx.Err()
		}
		defer pool.turns.Release(party, 1)
		return f(ctx)
	})
}

// Named adds the database's name to an error, if there is one.
func (db *DB) Named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %s: %w", db.Name, err)
}

// Close releases the connections.
func (db *DB) Close() error {
	err := errors.Join(db.Reader.Close(), db.Writer.Close(), db.secondWriter.Close())
	if db.claim != nil {
		err = errors.Join(err, db.claim.Close())
	}
	return err
}

// Schema is a series of migrations. Several series may share a database.
type Schema struct {
	Files    fs.FS
	Dir      string
	Versions string // the table that says which have run
}

// Migrate brings a schema up to date. Any number of processes may call it at once.
func (db *DB) Migrate(ctx context.Context, s Schema) error {
	if db.IsPostgres() {
		return db.migratePostgres(ctx, s)
	}
	return migrate(ctx, goose.DialectSQLite3, db.Writer.DB, s)
}

func migrate(ctx context.Context, dialect goose.Dialect, pool *sql.DB, s Schema) error {
	files, err := fs.Sub(s.Files, s.Dir)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, pool, files,
		goose.WithDisableGlobalRegistry(true), goose.WithTableName(s.Versions))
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

// Scrub removes deleted data from SQLite's files. PostgreSQL leaves that to its own vacuum.
func (db *DB) Scrub(ctx context.Context) (err error) {
	if !db.IsPostgres() {
		_, err = db.Writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return err
}

// Exec runs one statement that writes.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) error {
	return db.withConnection(ctx, db.Writer, func(ctx context.Context) error {
		_, err := db.Writer.ExecContext(ctx, statement, args...)
		return err
	})
}

// Query implements Conn.
func (db *DB) Query(ctx context.Context, visit func(*sql.Rows) error, statement string, args ...any) error {
	return db.withConnection(ctx, db.Reader, func(ctx context.Context) error {
		return query(ctx, db.Reader.QueryContext, visit, statement, args)
	})
}

// Transact commits what f does, unless f or any of its statements fails.
func (db *DB) Transact(ctx context.Context, f func(context.Context, *Tx) error) error {
	return db.withConnection(ctx, db.Writer, func(ctx context.Context) error {
		begun, err := db.Writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer begun.Rollback() //nolint:errcheck // it fails after Commit, and otherwise the first error matters
		tx := &Tx{tx: begun, postgres: db.IsPostgres()}
		err = f(ctx, tx)
		if err := cmp.Or(tx.err, err); err != nil {
			return err
		}
		return begun.Commit()
	})
}

// Tx is a transaction. Like a bufio.Writer, it keeps the error of the first statement that fails, and runs no
// statement after that. Transact then rolls back and returns that error, so writes need no check of their own.
type Tx struct {
	tx       *sql.Tx
	postgres bool
	err      error
}

// Exec runs one statement that writes.
func (tx *Tx) Exec(ctx context.Context, statement string, args ...any) {
	if tx.err == nil {
		_, tx.err = tx.tx.ExecContext(ctx, statement, args...)
	}
}

// Query implements Conn. An error from visit fails the transaction too.
func (tx *Tx) Query(ctx context.Context, visit func(*sql.Rows) error, statement string, args ...any) error {
	if tx.err == nil {
		tx.err = query(ctx, tx.tx.QueryContext, visit, statement, args)
	}
	return tx.err
}

// Prepare returns a statement that is closed with the transaction. The caller must check that statement's errors.
func (tx *Tx) Prepare(ctx context.Context, statement string) (*sql.Stmt, error) {
	return tx.tx.PrepareContext(ctx, statement)
}

// Lock waits for a named lock, which lasts until the transaction ends. On SQLite each transaction has the whole
// file to itself anyway. On PostgreSQL it is an advisory lock, whose first key is "hook" in ASCII.
func (tx *Tx) Lock(ctx context.Context, name string) {
	if tx.postgres {
		tx.Exec(ctx, `SELECT pg_advisory_xact_lock(1752133483, hashtext($1))`, name)
	}
}
