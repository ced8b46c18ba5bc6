// Package database is how the control plane uses SQLite and PostgreSQL: connecting, migrating,
// querying, and telling an unreachable server from a bug or a wrong setting.
// Callers write their SQL once, with $1 for a parameter.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"hooklane/internal/fair"
)

// ErrUnavailable marks the errors that are the server's or the network's.
var ErrUnavailable = errors.New("the database is not available")

const maxReaders = 4

// engine is all that differs between SQLite and PostgreSQL.
type engine interface {
	migrate(ctx context.Context, writer *sql.DB, s Schema) error

	// Call runs one query or transaction. If the database is out of reach, it
	// soon returns ErrUnavailable.
	Call(ctx context.Context, f func(context.Context) error) error

	scrub(ctx context.Context, writer *sql.DB) error

	// lock waits for a named lock, which lasts until the transaction ends.
	lock(ctx context.Context, tx *sql.Tx, name string) error
}

// DB is safe for concurrent use.
type DB struct {
	engine
	Name   string  // for messages; it holds no password
	Writer *sql.DB // one connection, so that a process's writers queue in the process
	Reader *sql.DB

	// The parties of the calls' contexts take turns at the connections.
	writes, reads *fair.Pool

	secondWriter *sql.DB    // on SQLite, the same as Writer
	secondWrites *fair.Pool // on SQLite, the same as writes

	pools []*sql.DB    // to close
	gate  func() error // see Gated; may be nil
}

func newDB(name string, e engine, reader, writer, secondWriter *sql.DB) *DB {
	reader.SetMaxOpenConns(maxReaders)
	reader.SetMaxIdleConns(maxReaders)
	writer.SetMaxOpenConns(1)
	secondWriter.SetMaxOpenConns(1)
	db := &DB{
		engine: e, Name: name, pools: []*sql.DB{reader, writer, secondWriter},
		Reader: reader, reads: fair.NewPool(maxReaders),
		Writer: writer, writes: fair.NewPool(1),
		secondWriter: secondWriter, secondWrites: fair.NewPool(1),
	}
	if secondWriter == writer {
		db.writes = db.secondWrites
	}
	return db
}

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
	view.Writer, view.writes = db.secondWriter, db.secondWrites
	return &view
}

// Waiting returns how many parties wait for a connection.
func (db *DB) Waiting() int {
	waiting := db.writes.Waiting() + db.reads.Waiting()
	if db.secondWrites != db.writes {
		waiting += db.secondWrites.Waiting()
	}
	return waiting
}

// withConnection is Call, once the context's party may have a connection.
func (db *DB) withConnection(ctx context.Context, connections *fair.Pool, f func(context.Context) error) error {
	if db.gate != nil {
		if err := db.gate(); err != nil {
			return err
		}
	}
	return db.Call(ctx, func(ctx context.Context) error {
		party := fair.PartyOf(ctx)
		if err := connections.Take(ctx, party, 1); err != nil {
			return ctx.Err()
		}
		defer connections.Release(party, 1)
		return f(ctx)
	})
}

// Named adds the database's name to an error.
func (db *DB) Named(err error) error { return fmt.Errorf("database %s: %w", db.Name, err) }

// Close releases the connections.
func (db *DB) Close() (err error) {
	for _, pool := range db.pools {
		err = errors.Join(err, pool.Close())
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
func (db *DB) Migrate(ctx context.Context, s Schema) error { return db.migrate(ctx, db.Writer, s) }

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

// Scrub removes deleted data from the files, as far as a client can.
func (db *DB) Scrub(ctx context.Context) error { return db.scrub(ctx, db.Writer) }

// Exec implements Conn.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) error {
	return db.withConnection(ctx, db.writes, func(ctx context.Context) error {
		_, err := db.Writer.ExecContext(ctx, statement, args...)
		return err
	})
}

// Query implements Conn.
func (db *DB) Query(ctx context.Context, read func(*sql.Rows) error, statement string, args ...any) error {
	return db.withConnection(ctx, db.reads, func(ctx context.Context) error {
		rows, err := db.Reader.QueryContext(ctx, statement, args...)
		return readRows(rows, err, read)
	})
}

// Transact commits what f does, unless f fails.
func (db *DB) Transact(ctx context.Context, f func(context.Context, Tx) error) error {
	return db.withConnection(ctx, db.writes, func(ctx context.Context) error {
		tx, err := db.Writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after Commit, and otherwise the first error matters
		if err := f(ctx, Tx{tx, db.engine}); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// Tx is a transaction.
type Tx struct {
	*sql.Tx
	engine engine
}

// Exec implements Conn.
func (tx Tx) Exec(ctx context.Context, statement string, args ...any) error {
	_, err := tx.ExecContext(ctx, statement, args...)
	return err
}

// Query implements Conn.
func (tx Tx) Query(ctx context.Context, read func(*sql.Rows) error, statement string, args ...any) error {
	rows, err := tx.QueryContext(ctx, statement, args...)
	return readRows(rows, err, read)
}

// Lock waits for some named locks, which last until the transaction ends.
func (tx Tx) Lock(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := tx.engine.lock(ctx, tx.Tx, name); err != nil {
			return err
		}
	}
	return nil
}
