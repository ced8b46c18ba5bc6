package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// The errors of applications that callers can act on.
var (
	ErrNoApplication     = fmt.Errorf("%w application", store.ErrNotFound)
	ErrApplicationExists = errors.New("another application has this uid or id")
)

// Application is a tenant as Svix's API knows it: something that is created, and that has an id and a uid which
// may change. A tenant's own id can do neither job, since nodes and the history hold it. Every tenant becomes an
// application when it gets its first endpoint or setting, with its own id as the uid.
type Application struct {
	ID, UID          string
	Tenant           Tenant
	Position         int64 // rises with each application created
	Created, Updated model.Millis
}

// NewApplicationID returns an id for Application.
func NewApplicationID() string {
	return model.NewID(model.ApplicationPrefix+model.OwnSvixMark, time.Now())
}

// applicationRows leaves out the tenant's settings.
var applicationRows = database.Table[Application]{
	Name: `applications`, Key: `tenant`, Columns: `tenant, id, uid, position, created_ms, updated_ms`,
	Fields: func(a *Application) []any {
		return []any{&a.Tenant.ID, &a.ID, &a.UID, &a.Position, &a.Created, &a.Updated}
	},
}

const byUID = `uid = $1 AND uid <> ''`

// ensureApplication makes a tenant an application, unless it is one. It gets no uid if another has taken its id as one.
func (tx *transaction) ensureApplication(ctx context.Context, tenant string, position int64) {
	tx.Exec(ctx, `
		INSERT INTO applications (tenant, id, uid, position, created_ms, updated_ms)
		VALUES ($1, $2, CASE WHEN EXISTS (SELECT 1 FROM applications WHERE `+byUID+`) THEN '' ELSE $1 END, $3, $4, $4)
		ON CONFLICT (tenant) DO NOTHING`, tenant, NewApplicationID(), position, now())
}

// CreateApplication saves what edit makes of a new application. The tenant's id is the uid if that is fit and free.
// Otherwise it is the application's id, behind a prefix.
func (r *Registry) CreateApplication(
	ctx context.Context, id, uid, prefix string, edit func(*Application),
) (a Application, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		a = Application{ID: id, UID: uid, Created: now()}
		tenant, err := tx.chooseTenant(ctx, &a, prefix)
		if err != nil {
			return err
		}
		if a.Tenant, err = loadTenant(ctx, tx, tenant); err != nil {
			return err
		}
		edit(&a)
		err = tx.saveTenant(ctx, &a.Tenant, a.Tenant.revision)
		a.Position, a.Updated = a.Tenant.revision, a.Created
		applicationRows.Save(ctx, tx, &a)
		tx.Audit(ctx, tenant, a.ID)
		return err
	})
	return a, err
}

func (tx *transaction) chooseTenant(ctx context.Context, a *Application, prefix string) (string, error) {
	// An id outranks a uid, so a new id must not take over a name that leads to another tenant.
	const taken = byUID + ` OR id = $2 OR uid = $2 AND uid <> ''`
	if taken, err := tx.hasApplication(ctx, taken, a.UID, a.ID); taken || err != nil {
		return "", cmp.Or(err, ErrApplicationExists)
	}
	for _, tenant := range []string{a.UID, prefix + a.ID} {
		if _, unfit := model.ParseTenant(tenant); unfit != nil {
			continue
		}
		if taken, err := tx.hasApplication(ctx, `tenant = $1`, tenant); !taken || err != nil {
			return tenant, err
		}
	}
	return "", ErrApplicationExists
}

func (tx *transaction) hasApplication(ctx context.Context, condition string, args ...any) (bool, error) {
	return database.Value[bool](ctx, tx, `SELECT EXISTS (SELECT 1 FROM applications WHERE `+condition+`)`, args...)
}

// UpdateApplication saves what edit makes of a tenant's application. Other changes wait for edit, so it must only assign.
func (r *Registry) UpdateApplication(ctx context.Context, tenant string, edit func(*Application)) (a Application, err error) {
	var old Application
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		if old, err = loadApplication(ctx, tx, tenant); err != nil {
			return err
		}
		a = old
		edit(&a)
		tx.Audit(ctx, tenant, a.ID)
		if reflect.DeepEqual(a, old) {
			return nil
		}
		if a.UID != old.UID {
			if taken, err := tx.hasApplication(ctx, byUID, a.UID); taken || err != nil {
				return cmp.Or(err, ErrApplicationExists)
			}
			tx.voidNames(ctx)
		}
		a.Updated = now()
		applicationRows.Save(ctx, tx, &a)
		return tx.saveTenant(ctx, &a.Tenant, old.Tenant.revision)
	})
	if err == nil && a.UID != old.UID {
		err = r.awaitNames(ctx)
	}
	return a, err
}

// Application returns a tenant's application.
func (r *Registry) Application(ctx context.Context, tenant string) (Application, error) {
	return loadApplication(ctx, r.ready, tenant)
}

func loadApplication(ctx context.Context, db database.Conn, tenant string) (Application, error) {
	a, err := applicationRows.First(ctx, db, Application{}, `WHERE tenant = $1`, tenant)
	if a.ID == "" {
		return a, cmp.Or(err, ErrNoApplication)
	}
	a.Tenant, err = loadTenant(ctx, db, tenant)
	return a, err
}

// ApplicationFilter selects a page of applications. Scope and Limit are required.
type ApplicationFilter struct {
	Scope tenancy.Scope
	// WithEndpoints leaves out those with no endpoint, and WithEnabled also those whose endpoints all get no events.
	WithEndpoints, WithEnabled bool

	Past   int64 // the Next of the page before
	Rising bool  // oldest first
	Limit  int
}

// Applications lists applications, by default newest first.
func (r *Registry) Applications(ctx context.Context, f ApplicationFilter) (page paging.Page[Application, int64], _ error) {
	const hasEndpoint = `EXISTS (SELECT 1 FROM endpoints e WHERE e.tenant = applications.tenant AND status <> 'deleted'%s)`
	var where database.Where
	if f.WithEnabled {
		where.And(fmt.Sprintf(hasEndpoint, ` AND status IN ('enabled', 'paused')`))
	} else if f.WithEndpoints {
		where.And(fmt.Sprintf(hasEndpoint, ``))
	}
	clauses, args := where.ClausesOf(r.ready, database.LargePage{
		Table: applicationRows.Name, Column: `position`, Scope: f.Scope, Past: f.Past, Rising: f.Rising, Limit: f.Limit + 1,
	})
	found, err := applicationRows.Select(ctx, r.ready, clauses, args...)
	if len(found) == 0 {
		return page, err
	}
	ids, byTenant := make([]string, len(found)), map[string]*Application{}
	for i := range found {
		ids[i] = found[i].Tenant.ID
		byTenant[ids[i]] = &found[i]
	}
	in, args := database.In(ids)
	tenants, err := tenantRows.Select(ctx, r.ready, `WHERE id`+in, args...)
	for _, t := range tenants {
		byTenant[t.ID].Tenant = t
	}
	return paging.Cut(found, f.Limit, func(a *Application) int64 { return a.Position }), err
}
