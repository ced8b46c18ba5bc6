package registry

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/fair"
	"hooklane/internal/task"
)

// Every message names its application by an id or a uid. So the names that were found are kept in memory, which
// also lets their messages be published while the database is down. A name that was not found is never kept.
//
// A name that stops meaning its application must not lead there any more, or a message would reach another tenant.
// That is rare. So it voids all the names, by raising a version that each replica keeps reading.

const (
	namesInterval  = 250 * time.Millisecond
	maxCachedNames = 200_000
)

// ApplicationKey is the part of an application that never changes.
type ApplicationKey struct {
	ID, Tenant string
	Position   int64
}

type nameCache struct {
	version atomic.Int64
	found   *lru.Cache[string, cachedName]
}

type cachedName struct {
	ApplicationKey
	version int64 // from before it was read
}

func newNameCache() *nameCache {
	found, _ := lru.New[string, cachedName](maxCachedNames) // fails only if the size is not positive
	return &nameCache{found: found}
}

// FindApplication returns the application with an id or, failing that, with a uid.
func (r *Registry) FindApplication(ctx context.Context, name string) (ApplicationKey, error) {
	version := r.names.version.Load()
	if cached, ok := r.names.found.Get(name); ok && cached.version == version {
		return cached.ApplicationKey, nil
	}
	const byName = `WHERE id = $1 OR ` + byUID + ` ORDER BY id = $1 DESC`
	a, err := applicationRows.First(ctx, r.ready, Application{}, byName, name)
	if a.ID == "" && err == nil {
		if err = r.adoptTenant(ctx, name); err == nil {
			a, err = applicationRows.First(ctx, r.ready, Application{}, byName, name)
		}
	}
	if a.ID == "" {
		return ApplicationKey{}, cmp.Or(err, ErrNoApplication)
	}
	key := ApplicationKey{a.ID, a.Tenant.ID, a.Position}
	r.names.found.Add(name, cachedName{key, version})
	return key, nil
}

// adoptTenant gives a tenant its application if it lacks one, because a replica of the release before made its
// endpoints during the upgrade.
func (r *Registry) adoptTenant(ctx context.Context, tenant string) error {
	const first = `SELECT created_revision FROM endpoints WHERE tenant = $1 AND status <> 'deleted'
		AND NOT EXISTS (SELECT 1 FROM applications WHERE tenant = $1) ORDER BY created_revision LIMIT 1`
	found, err := database.Column[int64](ctx, r.ready, first, tenant)
	if len(found) == 0 {
		return err
	}
	_, err = r.write(ctx, func(ctx context.Context, tx *transaction) error {
		found, err := database.Column[int64](ctx, tx, first, tenant) // it may have been deleted meanwhile
		for _, position := range found {
			tx.ensureApplication(ctx, tenant, position)
		}
		return err
	})
	return err
}

func (tx *transaction) voidNames(ctx context.Context) {
	tx.Exec(ctx, `UPDATE registry SET names_version = names_version + 1`)
}

func (r *Registry) checkNames(ctx context.Context) error {
	known := r.names.version.Load()
	version, err := database.Value[int64](fair.WithParty(ctx, "names"), r.ready, `SELECT names_version FROM registry`)
	if err == nil && !r.names.version.CompareAndSwap(known, version) {
		return r.checkNames(ctx) // another check has come between, and either may have read the older version
	}
	return err
}

// awaitNames follows voidNames. It returns once every replica that reaches the database has had time to see that.
func (r *Registry) awaitNames(ctx context.Context) error {
	err := r.checkNames(context.WithoutCancel(ctx))
	if alone := r.cfg.URL == "" || r.cfg.Exclusive; alone || err != nil {
		return err
	}
	return task.Sleep(ctx, 2*namesInterval)
}
