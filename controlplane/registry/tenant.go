package registry

import (
	"context"
	"database/sql"

	"hooklane/internal/model"
)

// DefaultMaxEndpoints limits a tenant that has no MaxEndpoints of its own.
const DefaultMaxEndpoints = 20

// Tenant holds a tenant's settings. Zero values mean the defaults.
type Tenant struct {
	ID string
	model.Tenant
	MaxEndpoints int

	revision int64
}

func (t Tenant) config() model.Config {
	return model.Config{Kind: model.ConfigTenant, ID: t.ID, Revision: t.revision, Tenant: &t.Tenant}
}

// Tenant returns a tenant's settings. Every tenant exists, with defaults at first.
func (r *Registry) Tenant(ctx context.Context, id string) (Tenant, error) {
	return read(ctx, r, func(ctx context.Context, q querier) (Tenant, error) { return loadTenant(ctx, q, id) })
}

// UpdateTenant saves what edit makes of a tenant's settings.
func (r *Registry) UpdateTenant(ctx context.Context, id string, edit func(*Tenant)) (t Tenant, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := loadTenant(ctx, tx, id)
		if err != nil {
			return err
		}
		t = old
		if edit(&t); t == old {
			return nil
		}
		t.revision = tx.nextRevision()
		if _, err := tx.ExecContext(ctx, `
			INSERT INTO tenants (id, weight, ceiling, max_endpoints, deliver_from_ms, revision) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (id) DO UPDATE SET weight = $2, ceiling = $3, max_endpoints = $4, deliver_from_ms = $5, revision = $6`,
			id, t.Weight, t.Ceiling, t.MaxEndpoints, t.DeliverFrom, t.revision); err != nil {
			return err
		}
		return tx.enqueue(ctx, t.config(), old.revision)
	})
	return t, err
}

func loadTenant(ctx context.Context, q querier, id string) (Tenant, error) {
	found, err := selectTenants(ctx, q, `WHERE id = $1`, id)
	if len(found) == 0 {
		return Tenant{ID: id}, err
	}
	return found[0], err
}

func selectTenants(ctx context.Context, q querier, clauses string, args ...any) ([]Tenant, error) {
	return collect(ctx, q, func(rows *sql.Rows, t *Tenant) error {
		return rows.Scan(&t.ID, &t.Weight, &t.Ceiling, &t.MaxEndpoints, &t.DeliverFrom, &t.revision)
	}, `SELECT id, weight, ceiling, max_endpoints, deliver_from_ms, revision FROM tenants `+clauses, args...)
}
