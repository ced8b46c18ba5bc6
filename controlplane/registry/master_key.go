package registry

import (
	"context"
	"errors"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// SealTarget seals a target that is not saved, with the key that every node has.
func (r *Registry) SealTarget(ctx context.Context, endpointID string, t model.Target) ([]byte, error) {
	key, err := database.Value[string](ctx, r.ready, `SELECT master_key FROM registry`)
	if err != nil {
		return nil, err
	}
	sealer, err := r.db.sealer(key)
	if err != nil {
		return nil, err
	}
	return sealer.SealTarget(endpointID, t)
}

// RotateMasterKey seals everything again with the first of this process's master keys,
// which every other process must have too. It returns that key's fingerprint.
//
// From its first transaction on, every replica seals with the new key. Its last step
// is the marker, so no process starts without the old key while a value needs it.
// If it is cut short, call it again.
func (r *Registry) RotateMasterKey(ctx context.Context) (fingerprint string, err error) {
	fingerprint = r.cfg.Sealer.Fingerprint()
	_, err = r.write(ctx, func(ctx context.Context, tx *transaction) error {
		tx.Exec(ctx, `
			UPDATE registry SET master_key = $1, old_master_key = coalesce(nullif(old_master_key, ''), master_key)`, fingerprint)
		tx.Audit(ctx, "", fingerprint)
		return nil
	})
	for after, more := "", true; more && err == nil; more = after != "" {
		err = r.change(ctx, func(ctx context.Context, tx *transaction) (err error) {
			after, err = resealEndpoints(ctx, tx, after)
			return err
		})
	}
	if err == nil {
		err = r.store.Reseal(ctx)
	}
	if err == nil {
		err = r.ready.Exec(ctx, `UPDATE registry SET old_master_key = '' WHERE master_key = $1`, fingerprint)
	}
	if err != nil {
		return "", err
	}
	found, err := r.compare(ctx)
	if err == nil {
		err = r.writeMarker(ctx, found)
	}
	if err != nil {
		return "", err
	}
	return fingerprint, r.db.Scrub(ctx)
}

// resealEndpoints works on the next endpoints after an id. It returns the last id, or "" at the end.
func resealEndpoints(ctx context.Context, tx *transaction, after string) (last string, err error) {
	found, err := endpointRows.Select(ctx, tx, `WHERE id > $1 ORDER BY id LIMIT $2`, after, rowsPerWrite)
	for i := 0; i < len(found) && err == nil; i++ {
		e := found[i]
		last = e.ID
		e.sealed, err = store.Reseal(tx.sealer, seal.TargetOwner+e.ID, e.sealed)
		if e.sealed != nil {
			err = tx.replace(ctx, &found[i], &e)
		}
	}
	if errors.Is(err, ErrSettingsTooLarge) { // the topic's limit has been lowered since it was saved
		err = fmt.Errorf("endpoint %s: %w; shorten or disable it, "+
			"or raise the config topic's max.message.bytes, and rotate again", last, err)
	}
	return last, err
}
