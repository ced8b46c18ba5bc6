package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"

	json "github.com/go-json-experiment/json/v1"
	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

const (
	// dataKeyOwner starts the name that a data key is sealed under.
	dataKeyOwner  = "data key/"
	maxCachedKeys = 200_000

	selectLatestDeletion = `SELECT coalesce(max(deleted_ms), 0) FROM data_keys`
	// selectKeysVersion rises with each deletion of a tenant, and with each change of an erasure.
	selectKeysVersion = `SELECT (` + selectLatestDeletion + `) + (SELECT coalesce(max(erasure_revision), 0) FROM tenants)`
)

// DataKey is the key to a tenant's payloads.
type DataKey struct {
	*seal.DataKey                // nil until the tenant has an event
	Deleted       model.Millis   // the tenant has no history up to this time
	Erasure       *model.Erasure // which records are from before that time; nil if the tenant was never deleted
	HasErased     bool           // the payload of one of its events has been erased
}

// Since returns the first microsecond of the tenant's history.
func (k DataKey) Since() int64 { return (k.Deleted + 1).Micros() }

// DataKeys stores each tenant's data key, and when the tenant was last deleted.
type DataKeys struct {
	db tables

	mu      sync.Mutex
	cache   *lru.Cache[string, DataKey]
	version int64 // the cache is valid while selectKeysVersion returns this
}

func newDataKeys(db tables) *DataKeys {
	cache, _ := lru.New[string, DataKey](maxCachedKeys) // fails only if the size is not positive
	return &DataKeys{db: db, cache: cache}
}

// Get returns a tenant's key, for reading payloads.
func (s *DataKeys) Get(ctx context.Context, tenant string) (DataKey, error) {
	found := map[string]DataKey{}
	err := s.load(ctx, s.db, []string{tenant}, found)
	return found[tenant], err
}

// Ensure returns the keys of some tenants, for writing payloads. It creates the keys that are missing.
func (s *DataKeys) Ensure(ctx context.Context, tenants []string) (map[string]DataKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, err := database.Value[int64](ctx, s.db, selectKeysVersion)
	if err != nil {
		return nil, err
	}
	if version != s.version {
		s.version = version
		s.cache.Purge()
	}
	keys := make(map[string]DataKey, len(tenants))
	for _, tenant := range tenants {
		keys[tenant], _ = s.cache.Get(tenant)
	}
	for uncached := range slices.Chunk(withoutKey(tenants, keys), rowsPerWrite) {
		if err := s.loadOrCreate(ctx, uncached, keys); err != nil {
			return nil, err
		}
		for _, tenant := range uncached {
			s.cache.Add(tenant, keys[tenant])
		}
	}
	return keys, nil
}

// Tenants returns the ids of the tenants in a scope that have had events, in the database's order, after another id.
func (s *DataKeys) Tenants(ctx context.Context, scope tenancy.Scope, after string, limit int) ([]string, error) {
	var where database.Where
	where.And(`tenant > ?`, after)
	where.InScope(scope)
	clauses, args := where.Clauses(`tenant`, limit)
	return database.Column[string](ctx, s.db, `SELECT tenant FROM data_keys `+clauses, args...)
}

// LatestDeletion returns when any tenant was last deleted, or zero.
func (s *DataKeys) LatestDeletion(ctx context.Context) (model.Millis, error) {
	return database.Value[model.Millis](ctx, s.db, selectLatestDeletion)
}

func withoutKey(tenants []string, keys map[string]DataKey) []string {
	return slices.DeleteFunc(slices.Clone(tenants), func(tenant string) bool { return keys[tenant].DataKey != nil })
}

func (s *DataKeys) loadOrCreate(ctx context.Context, tenants []string, into map[string]DataKey) error {
	err := s.load(ctx, s.db, tenants, into)
	missing := withoutKey(tenants, into)
	if err != nil || len(missing) == 0 {
		return err
	}
	return s.db.writeSealed(ctx, dataKeysTable, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
		for _, tenant := range missing {
			tx.Exec(ctx, `
				INSERT INTO data_keys (tenant, sealed, deleted_ms) VALUES ($1, $2, 0)
				ON CONFLICT (tenant) DO UPDATE SET sealed = $2 WHERE length(data_keys.sealed) = 0`,
				tenant, sealer.Seal(dataKeyOwner+tenant, seal.NewDataKeyBytes()))
		}
		// Another replica may have been first, so the stored keys are the ones to use.
		return s.load(ctx, tx, missing, into)
	})
}

func (s *DataKeys) load(ctx context.Context, db database.Conn, tenants []string, into map[string]DataKey) error {
	in, args := database.In(tenants)
	return db.Query(ctx, func(rows *sql.Rows) (err error) {
		var k DataKey
		var tenant, erasure string
		var sealed []byte
		if err := rows.Scan(&tenant, &sealed, &k.Deleted, &erasure, &k.HasErased); err != nil {
			return err
		}
		if k.Erasure, err = DecodeErasure(erasure, k.Deleted); err != nil {
			return err
		}
		k.DataKey, err = s.open(tenant, sealed)
		into[tenant] = k
		return err
	}, `SELECT k.tenant, k.sealed, k.deleted_ms, coalesce(t.erasure, ''), EXISTS (SELECT 1 FROM erased_events e WHERE e.tenant = k.tenant)
		FROM data_keys k LEFT JOIN tenants t ON t.id = k.tenant WHERE k.tenant`+in, args...)
}

// open returns nil for a key that was destroyed.
func (s *DataKeys) open(tenant string, sealed []byte) (*seal.DataKey, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	raw, err := s.db.masterKeys.Open(dataKeyOwner+tenant, sealed)
	if err != nil {
		return nil, err
	}
	return seal.NewDataKey(raw)
}

// destroyDataKey returns the time of the deletion. That time is later than any earlier deletion's,
// whatever this replica's clock says, because the caches' version depends on it.
func (tx Tx) destroyDataKey(ctx context.Context, tenant string) (model.Millis, error) {
	latest, err := database.Value[model.Millis](ctx, tx, selectLatestDeletion)
	at := max(now(), latest+1)
	tx.Exec(ctx, `
		INSERT INTO data_keys (tenant, sealed, deleted_ms) VALUES ($1, '', $2)
		ON CONFLICT (tenant) DO UPDATE SET sealed = '', deleted_ms = $2`, tenant, at)
	return at, err
}

// DecodeErasure returns the erasure of a tenant's last deletion, or nil if there was no deletion. The stored
// erasure may be missing, or from an earlier deletion, until the registry has completed it.
func DecodeErasure(stored string, deleted model.Millis) (*model.Erasure, error) {
	var e model.Erasure
	if stored != "" {
		if err := json.Unmarshal([]byte(stored), &e); err != nil {
			return nil, fmt.Errorf("a tenant's erasure is damaged: %w", err)
		}
	}
	switch {
	case e.At < deleted:
		return &model.Erasure{At: deleted}, nil
	case e.At == 0:
		return nil, nil
	}
	return &e, nil
}
