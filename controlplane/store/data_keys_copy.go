package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// storedKey is a row of data_keys. A key that was destroyed is empty.
type storedKey struct {
	tenant  string
	sealed  []byte
	deleted model.Millis
}

var storedKeys = database.Table[storedKey]{
	Name: dataKeysTable, Key: "tenant", Columns: "tenant, sealed, deleted_ms",
	Fields: func(k *storedKey) []any { return []any{&k.tenant, &k.sealed, &k.deleted} },
}

// CopyFrom adds the keys of another database, and what has been deleted or erased, so that a history which
// was written with those keys can be read with these. It can be repeated. It returns how many tenants it read.
func (s *DataKeys) CopyFrom(ctx context.Context, from *DataKeys) (tenants int, _ error) {
	if err := s.copyErased(ctx, from); err != nil { // first, so that no key opens an erased payload meanwhile
		return 0, err
	}
	for after := ""; ; {
		keys, err := storedKeys.Select(ctx, from.db, `WHERE tenant > $1 ORDER BY tenant LIMIT $2`, after, rowsPerWrite)
		if err != nil || len(keys) == 0 {
			return tenants, err
		}
		err = s.db.writeSealed(ctx, dataKeysTable, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
			for _, k := range keys {
				if err := s.copyKey(ctx, tx, sealer, from, k); err != nil {
					return fmt.Errorf("tenant %s: %w", k.tenant, err)
				}
			}
			return nil
		})
		if err != nil {
			return tenants, err
		}
		tenants, after = tenants+len(keys), keys[len(keys)-1].tenant
	}
}

// copyKey never replaces a key, since the payloads that it has sealed would be lost.
func (s *DataKeys) copyKey(ctx context.Context, tx Tx, sealer *seal.Sealer, from *DataKeys, k storedKey) error {
	raw, err := from.rawKey(k)
	if err != nil {
		return err
	}
	own, err := storedKeys.First(ctx, tx, storedKey{}, `WHERE tenant = $1`, k.tenant)
	if err != nil || own.deleted > k.deleted { // a tenant that was deleted here stays deleted
		return err
	}
	ownRaw, err := s.rawKey(own)
	switch {
	case err != nil:
		return err
	case ownRaw == nil:
	case raw == nil, bytes.Equal(raw, ownRaw):
		raw = ownRaw
	default:
		return errors.New("it has a key of its own in the new database, since events were published there before the copy; " +
			"start over with an empty database, or leave out --database to copy the history with its payloads unreadable")
	}
	k.sealed = []byte{}
	if raw != nil {
		k.sealed = sealer.Seal(dataKeyOwner+k.tenant, raw)
	}
	storedKeys.Save(ctx, tx, &k)
	return nil
}

// rawKey returns nil for a key that was destroyed.
func (s *DataKeys) rawKey(k storedKey) ([]byte, error) {
	if len(k.sealed) == 0 {
		return nil, nil
	}
	return s.db.masterKeys.Open(dataKeyOwner+k.tenant, k.sealed)
}
