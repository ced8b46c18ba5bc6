// Package store keeps the tables that replicas share but that nodes never see: API keys, idempotency keys,
// messages' claims, the audit log, notices, jobs, data keys, sign-outs and the index of dead letters. They are in the registry's
// database, and the registry migrates them.
//
// No write here takes the registry's revision lock. A write that reads before it writes takes the lock of its
// own table instead, and only that lock. A config change that must be atomic with these tables, such as the
// deletion of a tenant, joins in through [Tx], and takes the table locks while it holds the revision lock.
// Only one transaction at a time therefore holds several locks, so the locks cannot deadlock.
//
// The store reads a few columns of the registry's tables, and writes none.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

var (
	// ErrNotFound is wrapped by every error for a missing object, here and in the registry and the history.
	ErrNotFound = errors.New("no such")
	// ErrUnavailable is wrapped by every error of a database that is out of reach.
	ErrUnavailable = database.ErrUnavailable
)

// The tables that have a lock.
const (
	apiKeysTable     = "api_keys"
	idempotencyTable = "answers"
	dataKeysTable    = "data_keys"
	noticesTable     = "notices"
	replaysTable     = "replays"
	broadcastsTable  = "broadcasts"
	deadLettersTable = "dead_letters"
)

// rowsPerWrite bounds how long one transaction holds a table's lock.
const rowsPerWrite = 250

// Store is safe for concurrent use.
type Store struct {
	APIKeys       APIKeys
	Audit         AuditLog
	Broadcasts    Broadcasts
	Claims        *Claims
	DataKeys      *DataKeys
	DeadLetters   DeadLetters
	EgressSources EgressSources
	Idempotency   Idempotency
	Notices       Notices
	Replays       Replays
	SignOuts      SignOuts

	db tables
}

// New returns the store in a database. The sealer holds every master key that this process was given.
func New(db *database.DB, masterKeys *seal.Sealer) *Store {
	t := tables{db.SecondWriter(), masterKeys}
	return &Store{
		APIKeys:       APIKeys{t},
		Audit:         AuditLog{t},
		Broadcasts:    Broadcasts{t},
		Claims:        &Claims{db: t},
		DataKeys:      newDataKeys(t),
		DeadLetters:   DeadLetters{t},
		EgressSources: EgressSources{t},
		Idempotency:   Idempotency{t},
		Notices:       Notices{t},
		Replays:       Replays{t},
		SignOuts:      SignOuts{t},
		db:            t,
	}
}

// tables is the database as the store's parts use it.
type tables struct {
	*database.DB
	masterKeys *seal.Sealer
}

// write runs f in a transaction that holds the lock of one table.
func (db tables) write(ctx context.Context, table string, f func(context.Context, Tx) error) error {
	return db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		tx.Lock(ctx, table)
		return f(ctx, Tx{tx})
	})
}

// claim calls take on each row that due finds, under a table's lock. Mostly no row is due, and that takes no lock.
func claim[T any](
	ctx context.Context, db tables, table string,
	due func(context.Context, database.Conn) ([]T, error), take func(context.Context, Tx, *T),
) ([]T, error) {
	rows, err := due(ctx, db)
	if len(rows) > 0 {
		err = db.write(ctx, table, func(ctx context.Context, tx Tx) error {
			rows, err = due(ctx, tx)
			for i := range rows {
				take(ctx, tx, &rows[i])
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Tx is a transaction of the store or of the registry. Its methods make the store's part of a config change.
type Tx struct{ *database.Tx }

// EraseTenant deletes a tenant's rows, logs the deletion, and destroys the tenant's data key.
// It returns the time of the deletion.
func (tx Tx) EraseTenant(ctx context.Context, tenant string) (model.Millis, error) {
	// The locks all come first, since a holder of one lock may be updating its call's row in another table.
	owned := []string{apiKeysTable, idempotencyTable, noticesTable, replaysTable}
	for _, table := range append(owned, dataKeysTable) {
		tx.Lock(ctx, table)
	}
	for _, table := range owned {
		tx.Exec(ctx, `DELETE FROM `+table+` WHERE tenant = $1`, tenant)
	}
	tx.Exec(ctx, `DELETE FROM ended_sessions WHERE tenant = $1`, tenant) // the deletion ends them all
	tx.Exec(ctx, `DELETE FROM erased_events WHERE tenant = $1`, tenant)
	// The entry comes before the time of the deletion, so that the id's next owner does not see it.
	tx.Audit(ctx, tenant, tenant)
	return tx.destroyDataKey(ctx, tenant)
}

// DeleteExpired deletes some expired rows, and leaves the rest to the next call. Any number of replicas may
// call it. A keepAudit of zero keeps the audit log for ever.
func (s *Store) DeleteExpired(ctx context.Context, keepAudit time.Duration, log *slog.Logger) {
	// The outer condition is checked again on a row that has changed meanwhile, such as a key that was claimed anew.
	const statement = `DELETE FROM %[1]s WHERE %[3]s AND (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s LIMIT 20000)`
	remove := func(table, key, expired string, cutoff int64) {
		err := s.db.Exec(ctx, fmt.Sprintf(statement, table, key, expired), cutoff)
		if err != nil && ctx.Err() == nil {
			log.Debug("cannot delete expired rows", "table", table, "error", err)
		}
	}
	remove(idempotencyTable, "id", "expires_ms < $1", int64(now()))
	for _, table := range []string{replaysTable, broadcastsTable} {
		remove(table, "id", "finished_ms BETWEEN 1 AND $1", int64(now().Add(-keepJobs)))
	}
	if err := s.Claims.deleteExpired(ctx); err != nil && !errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
		log.Warn("cannot delete expired rows", "table", claimRows.Name, "error", err)
	}
	if keepAudit > 0 {
		remove("audit", "at_us, id", "at_us < $1", time.Now().Add(-keepAudit).UnixMicro())
	}
}

func now() model.Millis { return model.MillisOf(time.Now()) }
