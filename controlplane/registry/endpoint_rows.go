package registry

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Endpoint returns an endpoint that is not deleted.
func (r *Registry) Endpoint(ctx context.Context, scope tenancy.Scope, id string) (Endpoint, error) {
	return r.loadEndpoint(ctx, r.ready, scope, id)
}

// CheckOwner fails unless an endpoint, even a deleted one, is the tenant's.
func (r *Registry) CheckOwner(ctx context.Context, scope tenancy.Scope, id string) error {
	if !database.Storable(id) {
		return ErrNoEndpoint
	}
	found, err := database.Column[string](ctx, r.ready, `
		SELECT e.tenant FROM endpoints e LEFT JOIN data_keys k ON k.tenant = e.tenant
		WHERE e.id = $1 AND (e.status <> 'deleted' OR e.created_ms > coalesce(k.deleted_ms, 0))`, id)
	if len(found) == 0 || !scope.Includes(found[0]) {
		return cmp.Or(err, ErrNoEndpoint)
	}
	return nil
}

// EndpointFilter selects a page of endpoints. Scope and Limit are required. Each other field narrows the list if set.
type EndpointFilter struct {
	Scope      tenancy.Scope
	ExternalID string
	Status     model.Status
	Health     model.HealthState
	Before     int64 // the Next of the page before
	Limit      int
}

// Endpoints lists endpoints that are not deleted, newest first.
func (r *Registry) Endpoints(ctx context.Context, f EndpointFilter) (page paging.Page[Endpoint, int64], err error) {
	if !database.Storable(f.ExternalID) {
		return page, nil
	}
	var where database.Where
	where.And(`status <> 'deleted' AND created_revision < ?`, cmp.Or(f.Before, math.MaxInt64))
	where.InScope(f.Scope)
	if f.ExternalID != "" {
		where.And(`external_id = ?`, f.ExternalID)
	}
	if f.Status != "" {
		where.And(`status = ?`, f.Status)
	}
	if f.Health != "" {
		where.And(`health = ?`, f.Health)
	}
	clauses, args := where.Clauses(`created_revision DESC`, f.Limit+1)
	found, err := selectEndpoints(ctx, r.ready, clauses, args...)
	for i := 0; i < len(found) && err == nil; i++ {
		err = r.openTarget(&found[i])
	}
	return paging.Cut(found, f.Limit, func(e *Endpoint) int64 { return e.Position }), err
}

func (r *Registry) loadEndpoint(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (Endpoint, error) {
	if !database.Storable(id) {
		return Endpoint{}, ErrNoEndpoint
	}
	found, err := selectEndpoints(ctx, db, `WHERE id = $1 AND status <> 'deleted'`, id)
	if len(found) == 0 || !scope.Includes(found[0].Tenant) {
		return Endpoint{}, cmp.Or(err, ErrNoEndpoint)
	}
	err = r.openTarget(&found[0])
	return found[0], err
}

func (r *Registry) openTarget(e *Endpoint) (err error) {
	if e.Target, err = r.cfg.Sealer.OpenTarget(e.ID, e.sealed); err != nil {
		return fmt.Errorf("%s: %w", e.ID, err)
	}
	return nil
}

const endpointColumns = `id, tenant, created_ms, created_revision, external_id, description, target, settings,
	status, disabled_reason, health, health_ms, renewed_revision, revision`

// selectEndpoints leaves the targets sealed.
func selectEndpoints(ctx context.Context, db database.Conn, clauses string, args ...any) ([]Endpoint, error) {
	return database.List(ctx, db, func(rows *sql.Rows, e *Endpoint) error {
		return rows.Scan(&e.ID, &e.Tenant, &e.Created, &e.Position, &e.ExternalID, &e.Description, &e.sealed,
			database.JSON{Of: &e.Settings}, &e.Status, &e.DisabledReason, &e.Health, &e.judged, &e.renewed, &e.Revision)
	}, `SELECT `+endpointColumns+` FROM endpoints `+clauses, args...)
}

func (tx *transaction) saveEndpoint(ctx context.Context, e *Endpoint) error {
	return tx.Exec(ctx, `
		INSERT INTO endpoints (`+endpointColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (id) DO UPDATE SET external_id = $5, description = $6, target = $7, settings = $8,
			status = $9, disabled_reason = $10, health = $11, health_ms = $12, renewed_revision = $13, revision = $14`,
		e.ID, e.Tenant, e.Created, e.Position, e.ExternalID, e.Description, e.sealed, database.JSON{Of: e.Settings},
		e.Status, e.DisabledReason, e.Health, e.judged, e.renewed, e.Revision)
}
