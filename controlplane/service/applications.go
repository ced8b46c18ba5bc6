package service

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// Applications manages tenants as Svix's API knows them; see registry.Application.
type Applications subject

// App names an application that has been found.
type App struct {
	ID, Tenant string
	position   int64 // tells it from an application that had its id before
}

// Application is a tenant's names and some of its settings.
type Application struct {
	ID, UID, Tenant      string
	Name                 string
	Metadata             map[string]string
	RateLimit            float64
	CreatedAt, UpdatedAt time.Time
}

func showApplication(a *registry.Application) Application {
	return Application{
		ID: a.ID, UID: a.UID, Tenant: a.Tenant.ID,
		Name: a.Tenant.Name, Metadata: orEmptyMap(a.Tenant.Metadata), RateLimit: a.Tenant.RateLimit,
		CreatedAt: a.Created.Time(), UpdatedAt: a.Updated.Time(),
	}
}

// ApplicationChange creates or changes an application.
type ApplicationChange struct {
	UID      Optional[string] `json:"uid" maxLength:"256"`
	Settings TenantChange
}

func (change ApplicationChange) edit(c *call) (func(*registry.Application), error) {
	editTenant, err := change.Settings.edit(c)
	// The uid of a new application becomes its tenant's id, and all keys share the uids.
	if prefix := c.caller.TenantPrefix(); change.UID.HasValue() && !strings.HasPrefix(change.UID.Value, prefix) {
		return nil, forbidden(fmt.Sprintf("the key is for the tenants that start with %q, and so must a uid", prefix)).at("uid")
	}
	return func(a *registry.Application) {
		change.UID.assignTo(&a.UID)
		editTenant(&a.Tenant)
	}, cmp.Or(err, checkLimits(change))
}

// Find returns the application with an id or a uid. It needs no database for a name that it has found before.
func (s Applications) Find(ctx context.Context, by auth.Caller, name string) (App, error) {
	return run(ctx, s.core, by, OpFindApplication, nil, func(ctx context.Context, c *call) (App, error) {
		key, err := c.Registry.FindApplication(ctx, name)
		if err == nil && !by.Scope().Includes(key.Tenant) {
			err = registry.ErrNoApplication
		}
		return App{key.ID, key.Tenant, key.Position}, err
	})
}

// Create makes an application. An empty id stands for a new one.
func (s Applications) Create(ctx context.Context, by auth.Caller, id string, change ApplicationChange) (Application, error) {
	return run(ctx, s.core, by, OpCreateApplication, change.Settings, func(ctx context.Context, c *call) (Application, error) {
		edit, err := change.edit(c)
		switch {
		case err != nil:
			return Application{}, err
		case c.tenant != "":
			return Application{}, invalidf(TenantField, "must be left out, since a new application is a new tenant")
		case id != "" && by.TenantPrefix() != "": // or it could claim the id of an application that has yet to be imported
			return Application{}, forbidden("a key with a tenant_prefix cannot choose an application's id")
		case id != "" && !model.IsSvixID(model.ApplicationPrefix, id):
			return Application{}, invalidf("id", "must be %s and 27 letters or digits", model.ApplicationPrefix)
		}
		a, err := c.Registry.CreateApplication(ctx, cmp.Or(id, registry.NewApplicationID()), change.UID.Value, by.TenantPrefix(), edit)
		return showApplication(&a), err
	})
}

// Get returns the application of the tenant that the caller acts for.
func (s Applications) Get(ctx context.Context, by auth.Caller) (Application, error) {
	return run(ctx, s.core, by, OpGetTenant, nil, func(ctx context.Context, c *call) (Application, error) {
		a, err := c.Registry.Application(ctx, c.tenant)
		return showApplication(&a), err
	})
}

// Update changes the application of the tenant that the caller acts for.
func (s Applications) Update(ctx context.Context, by auth.Caller, change ApplicationChange) (Application, error) {
	return run(ctx, s.core, by, OpUpdateApplication, change.Settings, func(ctx context.Context, c *call) (Application, error) {
		edit, err := change.edit(c)
		if err != nil {
			return Application{}, err
		}
		fields := strings.TrimSpace(givenFields(&change) + " " + givenFields(&change.Settings))
		a, err := c.Registry.UpdateApplication(store.WithDetail(ctx, fields), c.tenant, edit)
		return showApplication(&a), err
	})
}

// ApplicationQuery selects applications.
type ApplicationQuery struct {
	Scan
	WithEndpoints, WithEnabledEndpoints bool
}

// List returns applications in the order of their creation.
func (s Applications) List(ctx context.Context, by auth.Caller, q ApplicationQuery) (Part[Application], error) {
	return run(ctx, s.core, by, OpListApplications, q, func(ctx context.Context, c *call) (Part[Application], error) {
		past, err := decodeCursor[int64](q.Past)
		if err != nil {
			return Part[Application]{}, err
		}
		found, err := c.Registry.Applications(ctx, registry.ApplicationFilter{
			Scope: by.Scope(), WithEndpoints: q.WithEndpoints, WithEnabled: q.WithEnabledEndpoints,
			Past: past, Rising: q.Rising, Limit: q.Limit,
		})
		return showPart(found, func(a *registry.Application) int64 { return a.Position }, showApplication), err
	})
}
