package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

const (
	// TokenPrefix starts every API key, so that scanners can find a leaked key.
	TokenPrefix = "hlk_"

	maxAPIKeys = 100
)

// The errors of APIKeys.
var (
	ErrTooManyKeys = fmt.Errorf("the tenant has %d keys, which is the limit: revoke one", maxAPIKeys)
	ErrNoAPIKey    = fmt.Errorf("%w key", ErrNotFound)
)

// APIKey is a tenant's API key, without its token.
type APIKey struct {
	ID      string
	Tenant  string
	Name    string
	Scopes  []string
	Created model.Millis

	hash []byte // of its token
}

var apiKeyRows = database.Table[APIKey]{
	Name: apiKeysTable, Key: `id`, Columns: `id, tenant, hash, name, scopes, created_ms`,
	Fields: func(k *APIKey) []any {
		return []any{&k.ID, &k.Tenant, &k.hash, &k.Name, database.Joined(&k.Scopes, " "), &k.Created}
	},
}

// APIKeys stores tenants' API keys. Of each token it keeps only a hash.
type APIKeys struct{ db tables }

// Create saves k, sets its ID and its time, and returns the token.
func (s APIKeys) Create(ctx context.Context, k *APIKey) (token string, err error) {
	token = TokenPrefix + rand.Text()
	k.ID, k.Created, k.hash = model.NewID(model.KeyPrefix, time.Now()), now(), hashOf(token)
	return token, s.db.write(ctx, apiKeysTable, func(ctx context.Context, tx Tx) error {
		others, err := apiKeyRows.Select(ctx, tx, `WHERE tenant = $1`, k.Tenant)
		if err != nil || len(others) >= maxAPIKeys {
			return cmp.Or(err, ErrTooManyKeys)
		}
		apiKeyRows.Save(ctx, tx, k)
		tx.Audit(ctx, k.Tenant, k.ID)
		return nil
	})
}

// List returns a tenant's keys, newest first.
func (s APIKeys) List(ctx context.Context, tenant string) ([]APIKey, error) {
	return apiKeyRows.Select(ctx, s.db, `WHERE tenant = $1 ORDER BY id DESC`, tenant)
}

// ByToken returns the key with a token. It always asks the database, so a revoked key fails at once.
func (s APIKeys) ByToken(ctx context.Context, token string) (APIKey, error) {
	found, err := apiKeyRows.Select(ctx, s.db, `WHERE hash = $1`, hashOf(token))
	if len(found) == 0 {
		return APIKey{}, cmp.Or(err, ErrNoAPIKey)
	}
	return found[0], nil
}

// Revoke deletes a key.
func (s APIKeys) Revoke(ctx context.Context, tenant, id string) error {
	return s.db.write(ctx, apiKeysTable, func(ctx context.Context, tx Tx) error {
		deleted, err := database.Column[string](ctx, tx,
			`DELETE FROM api_keys WHERE id = $1 AND tenant = $2 RETURNING id`, id, tenant)
		if len(deleted) == 0 {
			return cmp.Or(err, ErrNoAPIKey)
		}
		tx.Audit(ctx, tenant, id)
		return nil
	})
}

// RevokeAll deletes all of a tenant's keys, and logs nothing.
func (s APIKeys) RevokeAll(ctx context.Context, tenant string) error {
	return s.db.Exec(ctx, `DELETE FROM api_keys WHERE tenant = $1`, tenant)
}

func hashOf(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
