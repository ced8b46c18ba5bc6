package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Endpoint is an endpoint as its owner sees it.
type Endpoint struct {
	ID     string
	Tenant string

	// The owner's fields. A new field belongs in Settings, which is stored, compared and copied as a whole.
	ExternalID  string // unique in its tenant, unless empty
	SvixID      string // the id that it had in Svix; likewise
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
	RotateAt model.Millis // when RotateEvery next replaces the secret, or zero

	// Each of these is zero until it first happens, and is never cleared.
	LastOutage    model.Millis // when it last stopped getting events: its first failure, or else its disabling
	LastDisabled  model.Millis
	TargetChanged model.Millis // also zero if version 1 did it
	Updated       model.Millis // when its owner's fields last changed

	SecretSetBy string // the credential; empty if no call set it, or that is not known
	SecretSetAt model.Millis

	sealed     []byte // Target, sealed
	renewed    int64
	healthTime model.Millis // reports of health from before this time are ignored

	// See moves.go.
	placement     *model.Placement // replaced on a change, never changed in place
	moveRevision  int64
	nextPartition *int32
}

// Settings says what an endpoint is sent, and how.
type Settings struct {
	Events  []string             `json:"events"`
	Policy  model.Policy         `json:"policy,omitzero"`
	Backoff *Backoff             `json:"backoff,omitempty"` // set if Policy.Schedule was made from it
	Format  *model.PayloadFormat `json:"form,omitempty"`

	Channels    []string          `json:"channels,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	RotateEvery model.Duration    `json:"rotate_every,omitempty"`
}

// Backoff is a retry schedule written as a formula.
type Backoff struct {
	MaxRetries   int            `json:"max_retries"`
	InitialDelay model.Duration `json:"initial_delay"`
	Factor       float64        `json:"factor"`
}

// SameAs reports whether two endpoints agree in all that their owner chooses.
func (e *Endpoint) SameAs(other *Endpoint) bool {
	return e.ExternalID == other.ExternalID && e.SvixID == other.SvixID && e.Description == other.Description &&
		e.Target.Equal(other.Target) && reflect.DeepEqual(e.Settings, other.Settings)
}

// sameWithStatus reports whether two endpoints agree in every field that an edit may change.
func (e *Endpoint) sameWithStatus(other *Endpoint) bool {
	return e.SameAs(other) && e.Status == other.Status && e.DisabledReason == other.DisabledReason
}

// edited returns what edit makes of a deep copy of e, so e stays as it was read.
func (e Endpoint) edited(edit func(*Endpoint) error) (Endpoint, error) {
	stored, err := json.Marshal([]any{e.Target, e.Settings})
	e.Target, e.Settings = model.Target{}, Settings{}
	if err := cmp.Or(err, json.Unmarshal(stored, &[]any{&e.Target, &e.Settings})); err != nil {
		return e, err
	}
	err = edit(&e)
	return e, err
}

// withEdits returns a copy of e that has the owner's fields of edited.
func (e Endpoint) withEdits(edited *Endpoint) Endpoint {
	e.ExternalID, e.SvixID, e.Description = edited.ExternalID, edited.SvixID, edited.Description
	e.Target, e.Settings = edited.Target, edited.Settings
	e.Status, e.DisabledReason = edited.Status, edited.DisabledReason
	return e
}

func (e *Endpoint) config() model.Config {
	view := model.Endpoint{Tenant: e.Tenant, Status: e.Status}
	if e.Status != model.StatusDeleted {
		view.Events, view.Target, view.Policy, view.Format, view.Renewed = e.Events, e.sealed, e.Policy, e.Format, e.renewed
		view.Channels, view.Placement = e.Channels, e.placement
	}
	return model.Config{Kind: model.ConfigEndpoint, ID: e.ID, Revision: e.Revision, Endpoint: &view}
}

// CheckCreate returns the error that CreateEndpoint would refuse e with now. It gives e its placement, for a ping.
func (r *Registry) CheckCreate(ctx context.Context, e *Endpoint) (err error) {
	l, err := loadLayout(ctx, r.ready)
	if err == nil {
		err = l.placeNew(ctx, r.ready, e)
	}
	if err != nil {
		return err
	}
	sealed := *e
	if sealed.sealed, err = r.cfg.Sealer.SealTarget(e.ID, e.Target); err != nil {
		return err
	}
	if err := sealed.checkSize(int(r.db.recordLimit.Load())); err != nil {
		return err
	}
	return checkCreate(ctx, r.ready, e)
}

// CreateEndpoint saves e, and sets the fields that are the registry's.
func (r *Registry) CreateEndpoint(ctx context.Context, e *Endpoint) error {
	err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
		if err := checkCreate(ctx, tx, e); err != nil {
			return err
		}
		tx.Audit(ctx, e.Tenant, e.ID)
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
	l, err := tx.layout(ctx)
	if err == nil {
		err = l.placeNew(ctx, tx, e)
	}
	if err != nil {
		return err
	}
	e.Health, e.Revision = model.Healthy, tx.nextRevision()
	e.Position, e.renewed, e.TargetChanged = e.Revision, e.Revision, e.Created
	e.scheduleRotation()
	if err := e.checkSize(tx.recordLimit); err != nil {
		return err
	}
	e.SecretSetBy, e.SecretSetAt = store.CredentialOf(ctx), now()
	endpointRows.Save(ctx, tx, e)
	tx.ensureApplication(ctx, e.Tenant, e.Revision)
	return tx.enqueue(ctx, e.config(), 0)
}

// maxUnlockedEdits is how many times UpdateEndpoint runs an edit outside the revision lock.
const maxUnlockedEdits = 4

// errStale rolls back an edit that was computed from a state that has changed since.
var errStale = errors.New("the endpoint changed while it was being edited")

// UpdateEndpoint saves what edit makes of an endpoint, unless edit fails. To delete, set StatusDeleted.
// Only edit's changes to the owner's fields are kept.
//
// edit runs outside the revision lock, so it may be slow, as compiling a filter is. If the endpoint changes
// meanwhile, edit runs again on the new state. The last try is under the lock, so that a tenant that keeps
// changing its endpoint cannot keep the operator from disabling it.
func (r *Registry) UpdateEndpoint(
	ctx context.Context, scope tenancy.Scope, id string, edit func(*Endpoint) error,
) (e Endpoint, err error) {
	for try := 1; try == 1 || errors.Is(err, errStale); try++ {
		e, err = r.tryUpdate(ctx, scope, id, edit, try == maxUnlockedEdits)
	}
	if err != nil {
		return e, err
	}
	disabled, err := r.noteIfDisabledForSize(ctx, &e)
	if disabled {
		return e, ErrDisabledForSize
	}
	return e, err
}

func (r *Registry) tryUpdate(
	ctx context.Context, scope tenancy.Scope, id string, edit func(*Endpoint) error, lastTry bool,
) (e Endpoint, err error) {
	before, err := r.loadEndpoint(ctx, r.ready, scope, id)
	if err != nil {
		return e, err
	}
	if e, err = before.edited(edit); err != nil {
		return e, err
	}
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := r.loadEndpoint(ctx, tx, scope, before.ID)
		if err == nil && !old.sameWithStatus(&before) {
			if !lastTry {
				return errStale
			}
			e, err = old.edited(edit)
		}
		if err == nil && e.ExternalID != old.ExternalID {
			err = checkExternalID(ctx, tx, &e)
		}
		if err != nil {
			return err
		}
		e = old.withEdits(&e)
		tx.Audit(ctx, e.Tenant, e.ID)
		return tx.replace(ctx, &old, &e)
	})
	return e, err
}

// replace saves e in place of old. Only a change that nodes can see takes a
// revision, so that a new description does not void a node's decision to disable.
func (tx *transaction) replace(ctx context.Context, old, e *Endpoint) (err error) {
	if e.Status == model.StatusDeleted {
		e.Target = model.Target{URL: e.Target.URL} // no credential is needed again
		e.Metadata, e.RotateEvery = nil, 0
		e.placement, e.moveRevision, e.nextPartition = nil, 0, nil
	}
	if e.RotateEvery != old.RotateEvery || e.Target.Secret != old.Target.Secret {
		e.scheduleRotation()
	}
	if e.Target.Secret != old.Target.Secret {
		e.SecretSetBy, e.SecretSetAt = store.CredentialOf(ctx), now()
	}
	if !e.sameWithStatus(old) {
		e.Updated = now()
	}
	if e.Status != model.StatusDisabled {
		e.DisabledReason = ""
	} else if old.Status != model.StatusDisabled {
		e.LastDisabled = now()
		if e.Health != model.Failing && e.LastOutage == old.LastOutage {
			e.LastOutage = e.LastDisabled
		}
	}
	if e.Status.Collects() && !old.Status.Collects() {
		e.Health, e.healthTime = model.Healthy, now()
	}
	retargeted := !e.Target.Equal(old.Target)
	if retargeted {
		e.TargetChanged = now()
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
		// A scheduled rotation is nobody's attempt at a fix, and must not keep a dead endpoint from being disabled.
		scheduled := e.Target.Scheduled && e.Target.Secret != old.Target.Secret
		if retargeted && !scheduled || e.Status == model.StatusEnabled && old.Status != model.StatusEnabled {
			e.renewed = e.Revision
		}
		if err := tx.enqueue(ctx, e.config(), old.Revision); err != nil {
			return err
		}
	}
	endpointRows.Save(ctx, tx, e)
	return nil
}

func checkCreate(ctx context.Context, db database.Conn, e *Endpoint) error {
	t, err := loadTenant(ctx, db, e.Tenant)
	if err != nil {
		return err
	}
	var taken bool
	var count int
	err = database.Row(ctx, db, []any{&taken, &count}, `
		SELECT EXISTS (SELECT 1 FROM endpoints WHERE id = $1), count(*)
		FROM endpoints WHERE tenant = $2 AND status <> 'deleted'`, e.ID, e.Tenant)
	if err != nil {
		return err
	}
	if taken {
		return ErrIDTaken
	}
	if limit := cmp.Or(t.MaxEndpoints, DefaultMaxEndpoints); count >= limit {
		return &TenantFullError{limit}
	}
	return checkExternalID(ctx, db, e)
}

const byExternalID = `WHERE tenant = $1 AND external_id = $2 AND external_id <> '' AND status <> 'deleted'`

const bySvixID = `WHERE tenant = $1 AND svix_id = $2 AND svix_id <> '' AND status <> 'deleted'`

func checkExternalID(ctx context.Context, db database.Conn, e *Endpoint) error {
	if e.ExternalID == "" {
		return nil
	}
	others, err := endpointRows.Select(ctx, db, byExternalID, e.Tenant, e.ExternalID)
	if len(others) > 0 {
		return &ExternalIDTakenError{others[0].ID}
	}
	return err
}

// Endpoint returns an endpoint that is not deleted. Within one tenant, id may be its SvixID or its
// ExternalID, here and below.
func (r *Registry) Endpoint(ctx context.Context, scope tenancy.Scope, id string) (Endpoint, error) {
	return r.loadEndpoint(ctx, r.ready, scope, id)
}

// OwnedID returns an endpoint's own id, if it is in a scope. A deleted endpoint counts, until its tenant is deleted.
func (r *Registry) OwnedID(ctx context.Context, scope tenancy.Scope, id string) (string, error) {
	found, err := database.Column[string](ctx, r.ready, `
		SELECT e.tenant FROM endpoints e LEFT JOIN data_keys k ON k.tenant = e.tenant
		WHERE e.id = $1 AND (e.status <> 'deleted' OR e.created_ms > coalesce(k.deleted_ms, 0))`, id)
	if err != nil || len(found) > 0 && scope.Includes(found[0]) {
		return id, err
	}
	e, err := findByExternalID(ctx, r.ready, scope, id)
	return e.ID, err
}

func findByExternalID(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (Endpoint, error) {
	switch {
	case model.IsEndpointID(id): // a deleted endpoint's id must not come to mean another endpoint
		return Endpoint{}, ErrNoEndpoint
	case scope.IsMany():
		return Endpoint{}, ErrNoEndpointWithoutTenant
	}
	e, err := findByAlias(ctx, db, scope.Tenant(), id)
	if e.ID == "" {
		return Endpoint{}, cmp.Or(err, ErrNoEndpoint)
	}
	return e, nil
}

// findByAlias returns a zero Endpoint if none has the id as its SvixID or its ExternalID.
func findByAlias(ctx context.Context, db database.Conn, tenant, id string) (e Endpoint, err error) {
	if model.IsSvixID(model.SvixEndpointPrefix, id) {
		e, err = endpointRows.First(ctx, db, e, bySvixID, tenant, id)
	}
	if e.ID != "" || err != nil {
		return e, err
	}
	return endpointRows.First(ctx, db, e, byExternalID, tenant, id)
}

// EndpointsByID returns those of a tenant's endpoints that have one of some ids, even if they are deleted.
func (r *Registry) EndpointsByID(ctx context.Context, tenant string, ids []string) (map[string]*Endpoint, error) {
	byID := map[string]*Endpoint{}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), rowsPerWrite) {
		var where database.Where
		where.And(`tenant = ? AND length(target) > 0`, tenant) // deleting a tenant leaves no target
		where.In(`id`, some)
		clauses, args := where.Clauses(`id`, len(some))
		found, err := endpointRows.Select(ctx, r.ready, clauses, args...)
		for i := 0; i < len(found) && err == nil; i++ {
			byID[found[i].ID], err = &found[i], r.openTarget(&found[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return byID, nil
}

// EndpointFilter selects a page of endpoints. Scope and Limit are required. Each other field narrows the list if set.
type EndpointFilter struct {
	Scope      tenancy.Scope
	ExternalID string
	Status     model.Status
	Health     model.HealthState
	Past       int64 // the Next of the page before
	Rising     bool  // oldest first
	Limit      int
}

// Endpoints lists endpoints that are not deleted, by default newest first.
func (r *Registry) Endpoints(ctx context.Context, f EndpointFilter) (paging.Page[Endpoint, int64], error) {
	var where database.Where
	where.And(`status <> 'deleted'`)
	where.Match(`external_id`, f.ExternalID)
	where.Match(`status`, string(f.Status))
	where.Match(`health`, string(f.Health))
	// These say nothing new, but let the database use the indexes that leave out most rows.
	for condition, applies := range map[string]bool{
		`status <> 'enabled'`: f.Status != "" && f.Status != model.StatusEnabled,
		`health <> 'healthy'`: f.Health != "" && f.Health != model.Healthy,
		`external_id <> ''`:   f.ExternalID != "",
	} {
		if applies {
			where.And(condition)
		}
	}
	clauses, args := where.ClausesOf(r.ready, database.LargePage{
		Table: endpointRows.Name, Column: `created_revision`, Scope: f.Scope, Past: f.Past, Rising: f.Rising, Limit: f.Limit + 1,
	})
	found, err := endpointRows.Select(ctx, r.ready, clauses, args...)
	for i := 0; i < len(found) && err == nil; i++ {
		err = r.openTarget(&found[i])
	}
	return paging.Cut(found, f.Limit, func(e *Endpoint) int64 { return e.Position }), err
}

func (r *Registry) loadEndpoint(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (Endpoint, error) {
	e, err := endpointRows.First(ctx, db, Endpoint{}, `WHERE id = $1 AND status <> 'deleted'`, id)
	if err == nil && (e.ID == "" || !scope.Includes(e.Tenant)) {
		e, err = findByExternalID(ctx, db, scope, id)
	}
	if err != nil {
		return Endpoint{}, err
	}
	err = r.openTarget(&e)
	return e, err
}

func (r *Registry) openTarget(e *Endpoint) (err error) {
	if e.Target, err = r.cfg.Sealer.OpenTarget(e.ID, e.sealed); err != nil {
		return fmt.Errorf("%s: %w", e.ID, err)
	}
	return nil
}

// endpointRows leaves the targets sealed.
var endpointRows = database.Table[Endpoint]{
	Name: `endpoints`, Key: `id`,
	Columns: `id, tenant, created_ms, created_revision, external_id, description, target, settings,
		status, disabled_reason, health, health_ms, renewed_revision, revision, rotate_ms, failing_ms, disabled_ms, target_ms,
		svix_id, updated_ms, secret_by, secret_ms, placement, move_revision, next_partition`,
	Fields: func(e *Endpoint) []any {
		return []any{
			&e.ID, &e.Tenant, &e.Created, &e.Position, &e.ExternalID, &e.Description, &e.sealed, database.JSON{Of: &e.Settings},
			&e.Status, &e.DisabledReason, &e.Health, &e.healthTime, &e.renewed, &e.Revision, &e.RotateAt,
			&e.LastOutage, &e.LastDisabled, &e.TargetChanged,
			&e.SvixID, &e.Updated, &e.SecretSetBy, &e.SecretSetAt, database.JSON{Of: &e.placement}, &e.moveRevision, &e.nextPartition,
		}
	},
}
