package registry

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Endpoint returns an endpoint that is not deleted.
func (r *Registry) Endpoint(ctx context.Context, scope tenancy.Scope, id string) (Endpoint, error) {
	return database.Query(ctx, r.ready, func(ctx context.Context, q database.Querier) (Endpoint, error) {
		return r.loadEndpoint(ctx, q, scope, id)
	})
}

// CheckOwner fails unless an endpoint, even a deleted one, is the tenant's.
func (r *Registry) CheckOwner(ctx context.Context, scope tenancy.Scope, id string) error {
	if !database.Storable(id) {
		return ErrNoEndpoint
	}
	found, err := database.List(ctx, r.ready, database.ScanValue[string], `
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
	found, err := database.Query(ctx, r.ready, func(ctx context.Context, q database.Querier) ([]Endpoint, error) {
		return selectEndpoints(ctx, q, clauses, args...)
	})
	for i, e := range found {
		if found[i].Target, err = r.cfg.Sealer.OpenTarget(e.ID, e.sealed); err != nil {
			return page, fmt.Errorf("%s: %w", e.ID, err)
		}
	}
	return paging.Cut(found, f.Limit, func(e *Endpoint) int64 { return e.Position }), err
}

func (r *Registry) loadEndpoint(ctx context.Context, q database.Querier, scope tenancy.Scope, id string) (Endpoint, error) {
	if !database.Storable(id) {
		return Endpoint{}, ErrNoEndpoint
	}
	found, err := selectEndpoints(ctx, q, `WHERE id = $1 AND status <> 'deleted'`, id)
	if err != nil {
		return Endpoint{}, err
	}
	if len(found) == 0 || !scope.Includes(found[0].Tenant) {
		return Endpoint{}, ErrNoEndpoint
	}
	e := found[0]
	if e.Target, err = r.cfg.Sealer.OpenTarget(id, e.sealed); err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", id, err)
	}
	return e, nil
}

const endpointColumns = `id, tenant, created_ms, created_revision, external_id, description, target, settings,
	status, disabled_reason, health, health_ms, renewed_revision, revision`

// selectEndpoints leaves the targets sealed.
func selectEndpoints(ctx context.Context, q database.Querier, clauses string, args ...any) ([]Endpoint, error) {
	return database.Collect(ctx, q, func(rows *sql.Rows, e *Endpoint) error {
		var settings []byte
		if err := rows.Scan(&e.ID, &e.Tenant, &e.Created, &e.Position, &e.ExternalID, &e.Description, &e.sealed, &settings,
			&e.Status, &e.DisabledReason, &e.Health, &e.judged, &e.renewed, &e.Revision); err != nil {
			return err
		}
		return json.Unmarshal(settings, &e.Settings)
	}, `SELECT `+endpointColumns+` FROM endpoints `+clauses, args...)
}

func (tx *transaction) saveEndpoint(ctx context.Context, e *Endpoint) error {
	settings, err := json.Marshal(e.Settings)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO endpoints (`+endpointColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (id) DO UPDATE SET external_id = $5, description = $6, target = $7, settings = $8,
			status = $9, disabled_reason = $10, health = $11, health_ms = $12, renewed_revision = $13, revision = $14`,
		e.ID, e.Tenant, e.Created, e.Position, e.ExternalID, e.Description, e.sealed, string(settings),
		e.Status, e.DisabledReason, e.Health, e.judged, e.renewed, e.Revision)
	return err
}
