package registry

import (
	"context"
	"embed"
	"fmt"
	"sync/atomic"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/seal"
)

//go:embed migrations
var migrations embed.FS

// configDB is the database as config changes use it.
type configDB struct {
	*database.DB
	postgres bool
	keys     *seal.Sealer
	highest  atomic.Int64 // the highest revision that this process has seen committed

	recordLimit atomic.Int64 // the bytes that a record of the config topic may have
}

func (db *configDB) migrate(ctx context.Context) error {
	err := db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations", Versions: "goose_db_version"})
	if err != nil || !db.postgres {
		return err
	}
	return db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations/postgres", Versions: "goose_postgres_version"})
}

// transaction holds the lock on the database's revision.
type transaction struct {
	store.Tx
	revision int64
	sealer   *seal.Sealer // seals with the master key that the database names

	recordLimit int
}

func (tx *transaction) nextRevision() int64 {
	tx.revision++
	return tx.revision
}

// write runs f in a transaction, and returns the database's revision after it.
// The lock lasts until the commit, so revisions become visible in their order.
func (db *configDB) write(ctx context.Context, f func(context.Context, *transaction) error) (revision int64, err error) {
	seen := db.highest.Load()
	err = db.Transact(ctx, func(ctx context.Context, begun database.Tx) (err error) {
		tx := &transaction{Tx: store.Tx{Tx: begun}, recordLimit: int(db.recordLimit.Load())}
		var key string
		const lock = `UPDATE registry SET revision = revision RETURNING revision, master_key`
		if err := tx.QueryRowContext(ctx, lock).Scan(&tx.revision, &key); err != nil {
			return err
		}
		if tx.revision < seen { // nodes would ignore the change, whose revision looks old
			return fmt.Errorf("database %s has gone back from revision %d to %d, as after a failover that lost commits: "+
				"restart the API, which says how to go on", db.Name, seen, tx.revision)
		}
		if tx.sealer, err = db.sealer(key); err != nil {
			return err
		}
		if err := f(ctx, tx); err != nil {
			return err
		}
		revision = tx.revision
		return tx.Exec(ctx, `UPDATE registry SET revision = $1`, revision)
	})
	if err == nil {
		db.noteCommitted(revision)
	}
	return revision, err
}

func (db *configDB) sealer(fingerprint string) (*seal.Sealer, error) {
	return store.SealerFor(db.keys, fingerprint, "database "+db.Name)
}

// noteCommitted records that a revision is committed.
func (db *configDB) noteCommitted(revision int64) {
	for old := db.highest.Load(); revision > old && !db.highest.CompareAndSwap(old, revision); {
		old = db.highest.Load()
	}
}
