package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// DefaultMaxEndpoints limits a tenant that has no MaxEndpoints of its own.
const DefaultMaxEndpoints = 20

// ErrNoRegionToKeep refuses a tenant that is held to its region, but has none.
var ErrNoRegionToKeep = errors.New("region_only needs a region: give one, or set region_only to false")

// Tenant holds a tenant's settings. Zero values mean the defaults.
type Tenant struct {
	ID string
	model.Tenant
	MaxEndpoints int
	Emails       []string // where notices go; no address holds a line feed
	Name         string
	Metadata     map[string]string

	revision        int64
	erasureRevision int64  // the last revision that was published with its Erasure
	erasureTopics   string // a hash of the topics that were measured for its Erasure
}

func (t Tenant) config() model.Config {
	return model.Config{Kind: model.ConfigTenant, ID: t.ID, Revision: t.revision, Tenant: &t.Tenant}
}

// Tenant returns a tenant's settings. Every tenant exists, with defaults at first.
func (r *Registry) Tenant(ctx context.Context, id string) (Tenant, error) {
	return loadTenant(ctx, r.ready, id)
}

// UpdateTenant saves what edit makes of a tenant's settings. Other changes wait for edit, so it must only assign.
func (r *Registry) UpdateTenant(ctx context.Context, id string, edit func(*Tenant)) (t Tenant, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := loadTenant(ctx, tx, id)
		if err != nil {
			return err
		}
		t = old
		edit(&t)
		if t.RegionOnly && t.Region == "" {
			return ErrNoRegionToKeep
		}
		tx.Audit(ctx, id, id)
		if reflect.DeepEqual(t, old) {
			return nil
		}
		err = tx.saveTenant(ctx, &t, old.revision)
		tx.ensureApplication(ctx, id, t.revision)
		tx.Exec(ctx, `UPDATE applications SET updated_ms = $2 WHERE tenant = $1`, id, now())
		if err == nil && t.Region != old.Region && r.HasBrokers() {
			err = tx.changeRegion(ctx, id, old.Region, t.Region)
		}
		return err
	})
	return t, err
}

// saveTenant writes and publishes a tenant under a new revision.
func (tx *transaction) saveTenant(ctx context.Context, t *Tenant, supersedes int64) error {
	t.revision = tx.nextRevision()
	if t.Erasure != nil {
		t.erasureRevision = t.revision
	}
	tenantRows.Save(ctx, tx, t)
	return tx.enqueue(ctx, t.config(), supersedes)
}

// DeleteTenant deletes a tenant's endpoints, credentials and settings, destroys the
// key to its payloads, and publishes which records of events were its own. If it is
// cut short, call it again.
func (r *Registry) DeleteTenant(ctx context.Context, id string) error {
	// The keys go first, or they could publish past the ends that are measured next.
	if err := r.store.APIKeys.RevokeAll(ctx, id); err != nil {
		return err
	}
	ends, unmeasured := r.measureTopics(ctx)
	for done := false; !done; {
		err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
			found, err := endpointRows.Select(ctx, tx, `WHERE tenant = $1 AND status <> 'deleted' LIMIT $2`, id, rowsPerWrite)
			for i := 0; i < len(found) && err == nil; i++ {
				e := found[i]
				e.Status = model.StatusDeleted
				err = tx.replace(ctx, &found[i], &e)
			}
			if err != nil || len(found) == rowsPerWrite {
				return err
			}
			moreRules, err := tx.undoSomeRules(ctx, id)
			if err != nil || moreRules {
				return err
			}
			done = true
			return tx.eraseTenant(ctx, id, ends)
		})
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(r.awaitNames(ctx), r.db.Scrub(ctx)); err != nil || unmeasured == nil {
		return err
	}
	return fmt.Errorf("%w; delete the tenant again before its id is reused, "+
		"since a topic of events did not say where it ends: %w", ErrUnpublished, unmeasured)
}

func (tx *transaction) eraseTenant(ctx context.Context, id string, ends topicEnds) error {
	old, err := loadTenant(ctx, tx, id)
	if err != nil {
		return err
	}
	tx.Exec(ctx, `UPDATE endpoints SET target = '', description = '', external_id = '' WHERE tenant = $1`, id)
	tx.Exec(ctx, `DELETE FROM applications WHERE tenant = $1`, id)
	tx.voidNames(ctx)
	at, err := tx.EraseTenant(ctx, id)
	if err != nil {
		return err
	}
	// A cut-over time stays, or a rewind would send what the platform had sent itself.
	kept := model.Tenant{DeliverFrom: old.DeliverFrom, Erasure: ends.extend(model.Erasure{At: at})}
	err = tx.saveTenant(ctx, &Tenant{ID: id, Tenant: kept, erasureTopics: ends.hash()}, old.revision)
	if err == nil && old.Region != "" {
		err = tx.changeRegion(ctx, id, old.Region, "")
	}
	return err
}

func loadTenant(ctx context.Context, db database.Conn, id string) (Tenant, error) {
	return tenantRows.First(ctx, db, Tenant{ID: id}, `WHERE id = $1`, id)
}

var tenantRows = database.Table[Tenant]{
	Name: `tenants`, Key: `id`,
	Columns: `id, weight, ceiling, max_endpoints, deliver_from_ms, emails, revision,
		erasure, erasure_ms, erasure_topics, erasure_revision, name, metadata, rate_limit, region, region_only`,
	Fields: func(t *Tenant) []any {
		return []any{
			&t.ID, &t.Weight, &t.Ceiling, &t.MaxEndpoints, &t.DeliverFrom, database.Joined(&t.Emails, "\n"), &t.revision,
			t.erasureColumn(), new(t.Erasure.Time()), &t.erasureTopics, &t.erasureRevision,
			&t.Name, database.JSON{Of: &t.Metadata}, &t.RateLimit, &t.Region, &t.RegionOnly,
		}
	},
}

// erasureColumn holds JSON, or nothing if the tenant has no erasure.
func (t *Tenant) erasureColumn() database.Text {
	var encoded []byte
	if t.Erasure != nil {
		encoded, _ = json.Marshal(t.Erasure) // of strings and integers
	}
	return database.Text{Encoded: string(encoded), Decode: func(stored string) (err error) {
		t.Erasure, err = store.DecodeErasure(stored, 0)
		return err
	}}
}
