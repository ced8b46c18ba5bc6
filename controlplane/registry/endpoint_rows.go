package registry

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// Endpoint returns an endpoint that is not deleted. An empty tenant stands for any.
func (r *Registry) Endpoint(ctx context.Context, tenant, id string) (Endpoint, error) {
	return read(ctx, r, func(ctx context.Context, q querier) (Endpoint, error) { return r.loadEndpoint(ctx, q, tenant, id) })
}

// CheckOwner fails unless an endpoint, even a deleted one, is the tenant's. An empty tenant stands for any.
func (r *Registry) CheckOwner(ctx context.Context, tenant, id string) error {
	if !database.Storable(id) {
		return errNoEndpoint
	}
	found, err := list(ctx, r, scanOne[string], `
		SELECT e.tenant FROM endpoints e LEFT JOIN data_keys k ON k.tenant = e.tenant
		WHERE e.id = $1 AND $2 IN ('', e.tenant) AND (e.status <> 'deleted' OR e.created_ms > coalesce(k.deleted_ms, 0))`, id, tenant)
	if len(found) == 0 {
		return cmp.Or(err, errNoEndpoint)
	}
	return nil
}

// Filter selects endpoints. But for Limit, a zero field selects all.
type Filter struct {
	Tenant     string
	ExternalID string
	Status     model.Status
	Health     model.HealthState
	Before     int64 // only endpoints of a lower Position
	Limit      int
}

// Endpoints lists endpoints that are not deleted, newest first.
func (r *Registry) Endpoints(ctx context.Context, f Filter) ([]Endpoint, error) {
	if !database.Storable(f.ExternalID) {
		return nil, nil
	}
	where, args := `WHERE status <> 'deleted'`, []any{f.Limit}
	narrow := func(given bool, test string, arg any) {
		if given {
			args = append(args, arg)
			where += fmt.Sprintf(` AND %s $%d`, test, len(args))
		}
	}
	narrow(f.Tenant != "", `tenant =`, f.Tenant)
	narrow(f.ExternalID != "", `external_id =`, f.ExternalID)
	narrow(f.Status != "", `status =`, f.Status)
	narrow(f.Health != "", `health =`, f.Health)
	narrow(f.Before != 0, `created_revision <`, f.Before)
	found, err := read(ctx, r, func(ctx context.Context, q querier) ([]Endpoint, error) {
		return selectEndpoints(ctx, q, where+` ORDER BY created_revision DESC LIMIT $1`, args...)
	})
	if err != nil {
		return nil, err
	}
	for i, e := range found {
		if found[i].Target, err = r.cfg.Sealer.OpenTarget(e.ID, e.sealed); err != nil {
			return nil, fmt.Errorf("%s: %w", e.ID, err)
		}
	}
	return found, nil
}

func (r *Registry) loadEndpoint(ctx context.Context, q querier, tenant, id string) (Endpoint, error) {
	if !database.Storable(id) {
		return Endpoint{}, errNoEndpoint
	}
	found, err := selectEndpoints(ctx, q, `WHERE id = $1 AND status <> 'deleted'`, id)
	if err != nil {
		return Endpoint{}, err
	}
	if len(found) == 0 || tenant != "" && found[0].Tenant != tenant {
		return Endpoint{}, errNoEndpoint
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
func selectEndpoints(ctx context.Context, q querier, clauses string, args ...any) ([]Endpoint, error) {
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
