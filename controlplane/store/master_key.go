package store

import (
	"context"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/seal"
)

// SealerFor returns the sealer of the master key with a fingerprint. If this process lacks that key,
// the error names holder, which is what was sealed with it.
func SealerFor(masterKeys *seal.Sealer, fingerprint, holder string) (*seal.Sealer, error) {
	if sealer := masterKeys.With(fingerprint); sealer != nil {
		return sealer, nil
	}
	return nil, fmt.Errorf("%s was sealed with another master key (fingerprint %s, not %s): give that one in --master-key",
		holder, fingerprint, masterKeys.Fingerprint())
}

// writeSealed is write for a table of sealed values. It reads the database's master key after it has the
// table's lock, so a rotation either waits for the write, or is seen by it.
func (db tables) writeSealed(ctx context.Context, table string, f func(context.Context, Tx, *seal.Sealer) error) error {
	return db.write(ctx, table, func(ctx context.Context, tx Tx) error {
		fingerprint, err := database.Value[string](ctx, tx, `SELECT master_key FROM registry`)
		if err != nil {
			return err
		}
		sealer, err := SealerFor(db.masterKeys, fingerprint, "database "+db.Name)
		if err != nil {
			return err
		}
		return f(ctx, tx, sealer)
	})
}

// Reseal seals every value in the store again with the database's master key. Call it once a change of that key
// has committed. A write that still uses the old key holds its table's lock, so Reseal waits for it and finds it.
func (s *Store) Reseal(ctx context.Context) error {
	if err := s.resealTable(ctx, dataKeysTable, "tenant", dataKeyOwner); err != nil {
		return err
	}
	if err := s.resealTable(ctx, broadcastsTable, "id", broadcastOwner); err != nil {
		return err
	}
	return s.resealTable(ctx, idempotencyTable, "id", responseOwner)
}

func (s *Store) resealTable(ctx context.Context, table, keyColumn, ownerPrefix string) (err error) {
	type row struct {
		key    string
		sealed []byte
	}
	fields := func(r *row) []any { return []any{&r.key, &r.sealed} }
	query := fmt.Sprintf(`SELECT %[2]s, sealed FROM %[1]s WHERE %[2]s > $1 ORDER BY %[2]s LIMIT $2`, table, keyColumn)
	// The previous release writes without the table's lock. A key that it has just destroyed must not come back.
	update := fmt.Sprintf(`UPDATE %s SET sealed = $1 WHERE %s = $2 AND sealed = $3`, table, keyColumn)

	for after, more := "", true; more && err == nil; {
		err = s.db.writeSealed(ctx, table, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
			found, err := database.List(ctx, tx, fields, query, after, rowsPerWrite)
			more = len(found) == rowsPerWrite
			for _, r := range found {
				after = r.key
				resealed, err := Reseal(sealer, ownerPrefix+r.key, r.sealed)
				if err != nil {
					return err
				}
				if resealed != nil {
					tx.Exec(ctx, update, resealed, r.key, r.sealed)
				}
			}
			return err
		})
	}
	return err
}

// Reseal returns a value sealed with the sealer's key, or nil if the value is empty or has that key already.
func Reseal(sealer *seal.Sealer, owner string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealer.Sealed(sealed) {
		return nil, nil
	}
	plain, err := sealer.Open(owner, sealed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", owner, err)
	}
	return sealer.Seal(owner, plain), nil
}
