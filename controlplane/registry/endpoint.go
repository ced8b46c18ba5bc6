package registry

import (
	"cmp"
	"context"
	"reflect"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// The values of DisabledReason for an endpoint that no node disabled.
const (
	DisabledByAdmin model.Reason = "admin"
	DisabledByOwner model.Reason = "owner"
)

// Endpoint is an endpoint as its owner sees it.
type Endpoint struct {
	ID     string
	Tenant string

	ExternalID  string // unique in its tenant, unless empty
	Description string
	Target      model.Target
	Settings
	Status         model.Status
	DisabledReason model.Reason // kept only while Status is disabled

	// The registry sets the rest.
	Health   model.HealthState
	Created  model.Millis
	Position int64 // rises with each endpoint created
	Revision int64

	sealed  []byte // Target
	renewed int64
	judged  model.Millis // reports of health from before it are void
}

// Settings says what an endpoint is sent, and how.
type Settings struct {
	Events  []string     `json:"events"`
	Policy  model.Policy `json:"policy,omitzero"`
	Backoff *Backoff     `json:"backoff,omitempty"` // set if Policy.Schedule was made from it
	Form    *model.Form  `json:"form,omitempty"`
}

// Backoff is a retry schedule written as a formula.
type Backoff struct {
	MaxRetries   int            `json:"max_retries"`
	InitialDelay model.Duration `json:"initial_delay"`
	Factor       float64        `json:"factor"`
}

// SameAs reports whether two endpoints agree in all that their owner chooses.
func (e *Endpoint) SameAs(other *Endpoint) bool {
	return e.ExternalID == other.ExternalID && e.Description == other.Description &&
		e.Target.Equal(other.Target) && reflect.DeepEqual(e.Settings, other.Settings)
}

func (e *Endpoint) config() model.Config {
	view := model.Endpoint{Tenant: e.Tenant, Status: e.Status}
	if e.Status != model.StatusDeleted {
		view.Events, view.Target, view.Policy, view.Form, view.Renewed = e.Events, e.sealed, e.Policy, e.Form, e.renewed
	}
	return model.Config{Kind: model.ConfigEndpoint, ID: e.ID, Revision: e.Revision, Endpoint: &view}
}

// CheckCreate returns the error that CreateEndpoint would refuse e with now.
func (r *Registry) CheckCreate(ctx context.Context, e *Endpoint) (err error) {
	sealed := *e
	if sealed.sealed, err = r.cfg.Sealer.SealTarget(e.ID, e.Target); err != nil {
		return err
	}
	if err := sealed.checkSize(int(r.db.recordLimit.Load())); err != nil {
		return err
	}
	_, err = database.Query(ctx, r.ready, func(ctx context.Context, q database.Querier) (struct{}, error) {
		return struct{}{}, checkCreate(ctx, q, e)
	})
	return err
}

// CreateEndpoint saves e, and sets the fields that are the registry's.
func (r *Registry) CreateEndpoint(ctx context.Context, e *Endpoint) error {
	err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
		if err := checkCreate(ctx, tx, e); err != nil {
			return err
		}
		if err := tx.Audit(ctx, e.Tenant, e.ID); err != nil {
			return err
		}
		e.Created = now()
		return tx.create(ctx, e)
	})
	if err == nil {
		_, err = r.noteIfDisabledForSize(ctx, e)
	}
	return err
}

func (tx *transaction) create(ctx context.Context, e *Endpoint) (err error) {
	if e.sealed, err = tx.sealer.SealTarget(e.ID, e.Target); err != nil {
		return err
	}
	e.Health, e.Revision = model.Healthy, tx.nextRevision()
	e.Position, e.renewed = e.Revision, e.Revision
	if err := e.checkSize(tx.recordLimit); err != nil {
		return err
	}
	if err := tx.saveEndpoint(ctx, e); err != nil {
		return err
	}
	return tx.enqueue(ctx, e.config(), 0)
}

// UpdateEndpoint saves what edit makes of an endpoint, unless edit fails. Other
// changes wait for edit, so it must not block. It must leave ID, Tenant and the
// registry's fields alone, and replace a slice rather than write into it.
// Deleting is setting StatusDeleted.
func (r *Registry) UpdateEndpoint(ctx context.Context, scope tenancy.Scope, id string, edit func(*Endpoint) error) (e Endpoint, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := r.loadEndpoint(ctx, tx, scope, id)
		if err != nil {
			return err
		}
		e = old
		if err := edit(&e); err != nil {
			return err
		}
		if e.ExternalID != old.ExternalID {
			if err := checkExternalID(ctx, tx, &e); err != nil {
				return err
			}
		}
		if err := tx.Audit(ctx, e.Tenant, e.ID); err != nil {
			return err
		}
		return tx.replace(ctx, &old, &e)
	})
	if err != nil {
		return e, err
	}
	disabled, err := r.noteIfDisabledForSize(ctx, &e)
	if disabled {
		return e, ErrDisabledForSize
	}
	return e, err
}

// replace saves e in place of old. Only a change that nodes can see takes a
// revision, so that a new description does not void a node's decision to disable.
func (tx *transaction) replace(ctx context.Context, old, e *Endpoint) (err error) {
	if e.Status == model.StatusDeleted {
		e.Target = model.Target{URL: e.Target.URL} // no credential is needed again
	}
	if e.Status != model.StatusDisabled {
		e.DisabledReason = ""
	}
	if e.Status.Collects() && !old.Status.Collects() {
		e.Health, e.judged = model.Healthy, now()
	}
	retargeted := !e.Target.Equal(old.Target)
	if retargeted {
		if e.sealed, err = tx.sealer.SealTarget(e.ID, e.Target); err != nil {
			return err
		}
	}
	if e.Status != model.StatusDeleted && (retargeted || !reflect.DeepEqual(e.Settings, old.Settings)) {
		if err := e.checkSize(tx.recordLimit); err != nil {
			return err
		}
	}
	if !reflect.DeepEqual(e.config(), old.config()) {
		e.Revision = tx.nextRevision()
		if retargeted || e.Status == model.StatusEnabled && old.Status != model.StatusEnabled {
			e.renewed = e.Revision
		}
		if err := tx.enqueue(ctx, e.config(), old.Revision); err != nil {
			return err
		}
	}
	return tx.saveEndpoint(ctx, e)
}

func checkCreate(ctx context.Context, q database.Querier, e *Endpoint) error {
	t, err := loadTenant(ctx, q, e.Tenant)
	if err != nil {
		return err
	}
	var taken bool
	var count int
	if err := q.QueryRowContext(ctx, `
		SELECT EXISTS (SELECT 1 FROM endpoints WHERE id = $1), count(*)
		FROM endpoints WHERE tenant = $2 AND status <> 'deleted'`, e.ID, e.Tenant).Scan(&taken, &count); err != nil {
		return err
	}
	if taken {
		return ErrIDTaken
	}
	if limit := cmp.Or(t.MaxEndpoints, DefaultMaxEndpoints); count >= limit {
		return &TenantFullError{limit}
	}
	return checkExternalID(ctx, q, e)
}

const byExternalID = `WHERE tenant = $1 AND external_id = $2 AND external_id <> '' AND status <> 'deleted'`

func checkExternalID(ctx context.Context, q database.Querier, e *Endpoint) error {
	if e.ExternalID == "" {
		return nil
	}
	others, err := selectEndpoints(ctx, q, byExternalID, e.Tenant, e.ExternalID)
	if len(others) > 0 {
		return &ExternalIDTakenError{others[0].ID}
	}
	return err
}
