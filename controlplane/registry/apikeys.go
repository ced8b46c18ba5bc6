package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

const (
	// TokenPrefix starts every API key, so that scanners can find a leaked one.
	TokenPrefix = "hlk_"

	maxKeys = 100
)

// ErrTooManyKeys is returned by CreateKey.
var ErrTooManyKeys = errors.New("the tenant has 100 keys, which is the limit: revoke one")

var errNoKey = fmt.Errorf("%w key", ErrNotFound)

// Key is a tenant's API key, without its token.
type Key struct {
	ID      string
	Tenant  string
	Name    string
	Scopes  []string
	Created model.Millis
}

func hashOf(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

// CreateKey saves k, sets its ID and its time, and returns the token. Only a hash of that is kept.
func (r *Registry) CreateKey(ctx context.Context, k *Key) (token string, err error) {
	token, k.ID, k.Created = TokenPrefix+rand.Text(), model.NewID(model.KeyPrefix, time.Now()), now()
	return token, r.save(ctx, func(ctx context.Context, tx *transaction) error {
		others, err := selectKeys(ctx, tx, `tenant = $1`, k.Tenant)
		if err != nil || len(others) >= maxKeys {
			return cmp.Or(err, ErrTooManyKeys)
		}
		if err := tx.exec(ctx, `INSERT INTO api_keys (id, tenant, hash, name, scopes, created_ms) VALUES ($1, $2, $3, $4, $5, $6)`,
			k.ID, k.Tenant, hashOf(token), k.Name, strings.Join(k.Scopes, " "), k.Created); err != nil {
			return err
		}
		return tx.audit(ctx, k.Tenant, k.ID)
	})
}

// Keys returns a tenant's keys, newest first.
func (r *Registry) Keys(ctx context.Context, tenant string) ([]Key, error) {
	return read(ctx, r, func(ctx context.Context, q querier) ([]Key, error) {
		return selectKeys(ctx, q, `tenant = $1 ORDER BY id DESC`, tenant)
	})
}

// KeyOf returns the key with a token. It always asks the database, so a revoked key fails at once.
func (r *Registry) KeyOf(ctx context.Context, token string) (Key, error) {
	found, err := read(ctx, r, func(ctx context.Context, q querier) ([]Key, error) {
		return selectKeys(ctx, q, `hash = $1`, hashOf(token))
	})
	if len(found) == 0 {
		return Key{}, cmp.Or(err, errNoKey)
	}
	return found[0], nil
}

// RevokeKey deletes a key.
func (r *Registry) RevokeKey(ctx context.Context, tenant, id string) error {
	if !database.Storable(id) {
		return errNoKey
	}
	return r.save(ctx, func(ctx context.Context, tx *transaction) error {
		deleted, err := database.Collect(ctx, tx, scanOne[string], `DELETE FROM api_keys WHERE id = $1 AND tenant = $2 RETURNING id`, id, tenant)
		if len(deleted) == 0 {
			return cmp.Or(err, errNoKey)
		}
		return tx.audit(ctx, tenant, id)
	})
}

func selectKeys(ctx context.Context, q querier, where string, args ...any) ([]Key, error) {
	return database.Collect(ctx, q, func(rows *sql.Rows, k *Key) error {
		var scopes string
		err := rows.Scan(&k.ID, &k.Tenant, &k.Name, &scopes, &k.Created)
		k.Scopes = strings.Fields(scopes)
		return err
	}, `SELECT id, tenant, name, scopes, created_ms FROM api_keys WHERE `+where, args...)
}
