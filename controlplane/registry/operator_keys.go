package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

const (
	// OperatorTokenPrefix starts every operator key, so that scanners can find a leaked key.
	OperatorTokenPrefix = "hlo_"

	maxOperatorKeys = 1000
)

// The errors of operator keys that callers can act on.
var (
	ErrNoOperatorKey       = fmt.Errorf("%w operator key", store.ErrNotFound)
	ErrTooManyOperatorKeys = fmt.Errorf("there are %d operator keys, which is the limit: revoke one", maxOperatorKeys)
)

// OperatorKey is a key with its id.
type OperatorKey struct {
	ID                 string
	*model.OperatorKey // nil once it is revoked

	revision int64
}

func (k *OperatorKey) config() model.Config {
	return model.Config{Kind: model.ConfigOperatorKey, ID: k.ID, Revision: k.revision, OperatorKey: k.OperatorKey}
}

var operatorKeyRows = database.Table[OperatorKey]{
	Name: `operator_keys`, Key: `id`, Columns: `id, definition, revision`,
	Fields: func(k *OperatorKey) []any { return []any{&k.ID, database.JSON{Of: &k.OperatorKey}, &k.revision} },
}

const notRevoked = `definition <> 'null'`

// OperatorKeys returns the keys that are not revoked, newest first.
func (r *Registry) OperatorKeys(ctx context.Context) ([]OperatorKey, error) {
	return operatorKeyRows.Select(ctx, r.ready, `WHERE `+notRevoked+` ORDER BY revision DESC`)
}

// CreateOperatorKey saves a new key, and returns it with its token.
func (r *Registry) CreateOperatorKey(ctx context.Context, key model.OperatorKey) (_ OperatorKey, token string, _ error) {
	token = OperatorTokenPrefix + rand.Text()
	hash := sha256.Sum256([]byte(token))
	key.Hash, key.Created = hash[:], now()
	k := OperatorKey{ID: model.NewID(model.OperatorKeyPrefix, time.Now()), OperatorKey: &key}
	return k, token, r.change(ctx, func(ctx context.Context, tx *transaction) error {
		count, err := database.Value[int](ctx, tx, `SELECT count(*) FROM operator_keys WHERE `+notRevoked)
		if err != nil || count >= maxOperatorKeys {
			return cmp.Or(err, ErrTooManyOperatorKeys)
		}
		return tx.saveOperatorKey(store.WithDetail(ctx, key.Role+" "+key.Name), &k)
	})
}

// RevokeOperatorKey ends a key, and returns once every replica that reaches the database has had time to see that.
// It does not wait for the broker, so that a leaked key can be revoked in an outage of the broker too.
func (r *Registry) RevokeOperatorKey(ctx context.Context, id string) error {
	revision, err := r.write(ctx, func(ctx context.Context, tx *transaction) error {
		k, err := operatorKeyRows.First(ctx, tx, OperatorKey{}, `WHERE id = $1`, id)
		if k.OperatorKey == nil {
			return cmp.Or(err, ErrNoOperatorKey)
		}
		ctx = store.WithDetail(ctx, k.Role+" "+k.Name)
		k.OperatorKey = nil
		return tx.saveOperatorKey(ctx, &k)
	})
	if err != nil {
		return err
	}
	r.publisher.notify(revision)
	return cmp.Or(r.loadKeys(ctx), task.Sleep(ctx, 2*keysInterval))
}

func (tx *transaction) saveOperatorKey(ctx context.Context, k *OperatorKey) error {
	supersedes := k.revision
	k.revision = tx.nextRevision()
	operatorKeyRows.Save(ctx, tx, k)
	tx.Audit(ctx, "", k.ID)
	return tx.enqueue(ctx, k.config(), supersedes)
}
