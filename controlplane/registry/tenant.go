package registry

import (
	"context"
	"database/sql"
	"reflect"
	"strings"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// DefaultMaxEndpoints limits a tenant that has no MaxEndpoints of its own.
const DefaultMaxEndpoints = 20

// Tenant holds a tenant's settings. Zero values mean the defaults.
type Tenant struct {
	ID string
	model.Tenant
	MaxEndpoints int
	Emails       []string // that notices go to; no address holds a line feed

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
		edit(&t)
		if err := tx.audit(ctx, id, id); err != nil {
			return err
		}
		return tx.replaceTenant(ctx, old, &t)
	})
	return t, err
}

func (tx *transaction) replaceTenant(ctx context.Context, old Tenant, t *Tenant) error {
	if reflect.DeepEqual(*t, old) {
		return nil
	}
	t.revision = tx.nextRevision()
	if err := tx.exec(ctx, `
		INSERT INTO tenants (id, weight, ceiling, max_endpoints, deliver_from_ms, emails, revision) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO UPDATE SET weight = $2, ceiling = $3, max_endpoints = $4, deliver_from_ms = $5, emails = $6, revision = $7`,
		t.ID, t.Weight, t.Ceiling, t.MaxEndpoints, t.DeliverFrom, strings.Join(t.Emails, "\n"), t.revision); err != nil {
		return err
	}
	return tx.enqueue(ctx, t.config(), old.revision)
}

// DeleteTenant deletes a tenant's endpoints, credentials and settings, and destroys
// the key to its payloads. If it is cut short, call it again.
func (r *Registry) DeleteTenant(ctx context.Context, id string) error {
	for done := false; !done; {
		err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
			found, err := selectEndpoints(ctx, tx, `WHERE tenant = $1 AND status <> 'deleted' LIMIT $2`, id, rowsPerWrite)
			for i := 0; i < len(found) && err == nil; i++ {
				e := found[i]
				e.Status = model.StatusDeleted
				err = tx.replace(ctx, &found[i], &e)
			}
			if done = len(found) < rowsPerWrite; err != nil || !done {
				return err
			}
			return tx.eraseTenant(ctx, id)
		})
		if err != nil {
			return err
		}
	}
	return r.db.Scrub(ctx)
}

func (tx *transaction) eraseTenant(ctx context.Context, id string) error {
	old, err := loadTenant(ctx, tx, id)
	if err != nil {
		return err
	}
	// A cut-over time stays, or a rewind would send what the platform had sent itself.
	t := Tenant{ID: id, Tenant: model.Tenant{DeliverFrom: old.DeliverFrom}, revision: old.revision}
	if err := tx.replaceTenant(ctx, old, &t); err != nil {
		return err
	}
	for _, statement := range []string{
		`UPDATE endpoints SET target = '', description = '', external_id = '' WHERE tenant = $1`,
		`DELETE FROM api_keys WHERE tenant = $1`, `DELETE FROM answers WHERE tenant = $1`,
		`DELETE FROM notices WHERE tenant = $1`, `DELETE FROM replays WHERE tenant = $1`,
	} {
		if err := tx.exec(ctx, statement, id); err != nil {
			return err
		}
	}
	if err := tx.audit(ctx, id, id); err != nil { // first, so that the id's next holder does not see it
		return err
	}
	return tx.destroyDataKey(ctx, id)
}

func loadTenant(ctx context.Context, q querier, id string) (Tenant, error) {
	found, err := selectTenants(ctx, q, `WHERE id = $1`, id)
	if len(found) == 0 {
		return Tenant{ID: id}, err
	}
	return found[0], err
}

func selectTenants(ctx context.Context, q querier, clauses string, args ...any) ([]Tenant, error) {
	return database.Collect(ctx, q, func(rows *sql.Rows, t *Tenant) error {
		var emails string
		err := rows.Scan(&t.ID, &t.Weight, &t.Ceiling, &t.MaxEndpoints, &t.DeliverFrom, &emails, &t.revision)
		if emails != "" {
			t.Emails = strings.Split(emails, "\n")
		}
		return err
	}, `SELECT id, weight, ceiling, max_endpoints, deliver_from_ms, emails, revision FROM tenants `+clauses, args...)
}
