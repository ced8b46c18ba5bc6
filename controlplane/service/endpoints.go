package service

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// repeatCreateWindow is how long a repeated create is answered, secret and all.
const repeatCreateWindow = 24 * time.Hour

// Endpoints manages endpoints.
type Endpoints subject

// Create makes an endpoint, and pings it. If the ping fails, the endpoint is saved as pending.
func (s Endpoints) Create(ctx context.Context, by auth.Caller, change EndpointChange) (Endpoint, error) {
	return run(ctx, s.core, by, OpCreateEndpoint, change, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := draftEndpoint(ctx, c, &change)
		if err != nil {
			return Endpoint{}, err
		}
		var ping *Attempt
		var pendingReason string
		err = c.Registry.CheckCreate(ctx, e) // first, so that a create that is bound to fail pings nobody
		if err == nil && e.Status.Collects() && wantsPing(change.Verify) {
			ping, pendingReason, err = pingNewEndpoint(ctx, c, e)
		}
		if pendingReason != "" {
			e.Status = model.StatusPending
			pendingReason += "; POST /v1/webhook_endpoints/" + e.ID + "/enable pings again"
		}
		if err == nil {
			err = c.Registry.CreateEndpoint(ctx, e)
		}
		if errors.Is(err, registry.ErrIDTaken) {
			return repeatCreate(ctx, c, &change, e)
		}
		shown := showWithWarnings(c, e)
		shown.Secret, shown.Ping, shown.PendingReason = sharedSecret(e.Target.Signing), ping, pendingReason
		return shown, err
	})
}

// draftEndpoint returns the endpoint that a create asks for.
func draftEndpoint(ctx context.Context, c *call, change *EndpointChange) (*registry.Endpoint, error) {
	tenant, err := c.chooseValidTenant(change.Tenant)
	if err := cmp.Or(err, change.checkAllowed(ctx, c)); err != nil {
		return nil, err
	}
	e := &registry.Endpoint{Tenant: tenant, Status: model.StatusEnabled}
	if e.ID, err = newEndpointID(ctx, c, tenant); err != nil {
		return nil, err
	}
	if err := applyChange(c.urls, change, e); err != nil {
		return nil, err
	}
	return e, cmp.Or(checkRotationRate(c, 0, e.RotateEvery), checkCeiling(ctx, c, tenant, change.MaxConcurrency))
}

// newEndpointID derives the id from the call's idempotency key, if it has one, so that a retry after a crash cannot
// create a second endpoint. A tenant that reuses a deleted tenant's id gets other ids, since the old ones stay taken.
func newEndpointID(ctx context.Context, c *call, tenant string) (string, error) {
	i := idempotencyOf(ctx)
	if i == nil {
		return model.NewID(model.EndpointPrefix, time.Now()), nil
	}
	erasures, err := c.Registry.TenantErasures(ctx, []string{tenant})
	parts := []string{tenant, i.Key}
	if deleted := erasures[tenant].Time(); deleted != 0 {
		parts = append(parts, strconv.FormatInt(int64(deleted), 10))
	}
	return model.DeriveID(model.EndpointPrefix, parts...), err
}

// pingNewEndpoint returns an error only if the create must fail: the tenant is over a limit, or the caller has gone.
func pingNewEndpoint(ctx context.Context, c *call, e *registry.Endpoint) (_ *Attempt, pendingReason string, _ error) {
	ping, err := sendPing(ctx, c, e, pingType)
	if ping.Failed() {
		return ping, pingFailure(ping), nil
	}
	if err == nil {
		return ping, "", nil
	}
	if cause := c.explain(err); cause.Kind != KindRateLimited {
		return nil, cause.Message, ctx.Err()
	}
	return nil, "", err
}

// repeatCreate answers a create whose first try saved the endpoint but not the result, if it asks for the endpoint
// as it stands. It goes through an update that changes nothing, to wait for the broker as the first try did.
func repeatCreate(ctx context.Context, c *call, change *EndpointChange, want *registry.Endpoint) (Endpoint, error) {
	conflict := NewError(KindConflict, CodeIdempotencyKeyReused, "this Idempotency-Key already created "+want.ID+
		", which differs from this request, is deleted or is over a day old").at(IdempotencyField)
	e, err := c.Registry.UpdateEndpoint(ctx, tenancy.Only(want.Tenant), want.ID, func(e *registry.Endpoint) error {
		if !change.Secret.HasValue() {
			want.Target.Secret = e.Target.Secret
		}
		if !e.SameAs(want) || time.Since(e.Created.Time()) > repeatCreateWindow {
			return conflict
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		err = conflict
	}
	shown := showEndpoint(&e)
	shown.Secret = sharedSecret(e.Target.Signing)
	return shown, err
}

// Get returns an endpoint.
func (s Endpoints) Get(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return run(ctx, s.core, by, OpGetEndpoint, nil, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err != nil {
			return Endpoint{}, err
		}
		shown := showWithWarnings(c, &e)
		shown.LastSuccessAt = lastSuccess(ctx, c, e.ID)
		shown.HeldBy, err = holdOf(ctx, c, e)
		return shown, err
	})
}

// GetSettings is Get without what takes further queries: its warnings, its hold and its last success.
func (s Endpoints) GetSettings(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return run(ctx, s.core, by, OpGetEndpoint, nil, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		return showEndpoint(&e), err
	})
}

// lastSuccess returns nil if the history does not say soon, since endpoints must be readable without it.
func lastSuccess(ctx context.Context, c *call, endpointID string) *time.Time {
	const patience = 500 * time.Millisecond
	if c.History == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := c.History.Attempts(ctx, endpointID, history.Succeeded, model.Everything(1))
	if err != nil || len(found.Rows) == 0 {
		return nil
	}
	return new(timeOf(found.Rows[0].At))
}

// EndpointQuery selects endpoints.
type EndpointQuery struct {
	PageQuery
	Status     string `query:"status" choices:"pending,enabled,paused,disabled"`
	Health     string `query:"health" choices:"healthy,degraded,failing,recovering"`
	ExternalID string `query:"external_id"`
}

// List returns endpoints, newest first.
func (s Endpoints) List(ctx context.Context, by auth.Caller, q EndpointQuery) (Page[Endpoint], error) {
	return run(ctx, s.core, by, OpListEndpoints, q, func(ctx context.Context, c *call) (Page[Endpoint], error) {
		found, err := q.find(ctx, c)
		if err != nil {
			return Page[Endpoint]{}, err
		}
		page := showPage(found, showEndpoint)
		holds, err := holdsOf(ctx, c, found.Rows...)
		for i, hold := range holds {
			page.Data[i].HeldBy = hold
		}
		return page, err
	})
}

// Scan returns endpoints in the order of their creation.
func (s Endpoints) Scan(ctx context.Context, by auth.Caller, q Scan) (Part[Endpoint], error) {
	return run(ctx, s.core, by, OpListEndpoints, q, func(ctx context.Context, c *call) (Part[Endpoint], error) {
		past, err := decodeCursor[int64](q.Past)
		if err != nil {
			return Part[Endpoint]{}, err
		}
		found, err := c.Registry.Endpoints(ctx, registry.EndpointFilter{Scope: by.Scope(), Past: past, Rising: q.Rising, Limit: q.Limit})
		return showPart(found, func(e *registry.Endpoint) int64 { return e.Position }, showEndpoint), err
	})
}

func (q EndpointQuery) find(ctx context.Context, c *call) (none paging.Page[registry.Endpoint, int64], _ error) {
	externalID := strings.TrimSpace(q.ExternalID)
	if externalID == "" && q.ExternalID != "" { // a blank id would otherwise select every endpoint
		return none, invalidf("external_id", "must have a value")
	}
	status, badStatus := parseStatus(q.Status)
	health, badHealth := choice("health", q.Health, model.Healthy, model.Degraded, model.Failing, model.Recovering)
	before, badPosition := decodeCursor[int64](q.Cursor)
	if err := cmp.Or(badStatus, badHealth, badPosition); err != nil {
		return none, err
	}
	return c.Registry.Endpoints(ctx, registry.EndpointFilter{
		Scope: c.caller.Scope(), Status: status, Health: health, ExternalID: externalID, Past: before, Limit: q.rows(),
	})
}

func parseStatus(text string) (model.Status, error) {
	return choice("status", text, model.StatusPending, model.StatusEnabled, model.StatusPaused, model.StatusDisabled)
}

// Update changes an endpoint. A new URL or destination is pinged first, and nothing changes if that ping fails.
func (s Endpoints) Update(ctx context.Context, by auth.Caller, id string, change EndpointChange) (Endpoint, error) {
	return s.Patch(ctx, by, id, EndpointPatch{EndpointChange: change})
}

// Patch is Update for a change that may hold all that Get shows.
func (s Endpoints) Patch(ctx context.Context, by auth.Caller, id string, patch EndpointPatch) (Endpoint, error) {
	change := patch.EndpointChange
	return run(ctx, s.core, by, OpUpdateEndpoint, change, func(ctx context.Context, c *call) (Endpoint, error) {
		stored, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err := cmp.Or(err, patch.checkUnchanged(&stored)); err != nil {
			return Endpoint{}, err
		}
		ping, err := tryUpdate(ctx, c, stored, &change)
		if err != nil {
			return Endpoint{}, err
		}
		// The change is applied again, to whatever the endpoint became during the ping.
		e, err := c.Registry.UpdateEndpoint(auditFields(ctx, &change), by.Scope(), stored.ID, func(e *registry.Endpoint) error {
			old := e.Target
			if err := applyChange(c.urls, &change, e); err != nil {
				return err
			}
			disabledOnPurpose := change.Disabled.Value || e.DisabledReason == model.ReasonAdmin || e.DisabledReason == model.ReasonOwner
			if moved(&old, &e.Target) && !e.Status.Collects() && !disabledOnPurpose {
				e.Status = model.StatusEnabled
			}
			return nil
		})
		shown := showWithWarnings(c, &e)
		shown.Ping = ping
		if change.Secret.HasValue() {
			shown.Secret = sharedSecret(e.Target.Signing)
		}
		return shown, err
	})
}

// tryUpdate tries a change on a copy of the endpoint, and pings a new URL or destination with the new settings.
// If it has to make a secret, it adds the secret to the change, so that the secret that was pinged is saved.
func tryUpdate(ctx context.Context, c *call, e registry.Endpoint, change *EndpointChange) (*Attempt, error) {
	if err := change.checkAllowed(ctx, c); err != nil {
		return nil, err
	}
	if tenant := strings.TrimSpace(change.Tenant); tenant != "" && tenant != e.Tenant {
		return nil, Invalid("tenant_mismatch", "tenant", "cannot be changed")
	}
	if change.Secret.Null {
		return nil, Invalid("secret_invalid", "secret", "cannot be removed: give a new one, or leave the field out")
	}
	old, before := e.Target, e.Settings
	if err := applyChange(c.urls, change, &e); err != nil {
		return nil, err
	}
	if e.Target.Secret != old.Secret {
		change.Secret = Set(e.Target.Secret)
	}
	err := checkRotationRate(c, before.RotateEvery, e.RotateEvery)
	if err == nil && e.Policy.MaxConcurrency != before.Policy.MaxConcurrency {
		err = checkCeiling(ctx, c, e.Tenant, change.MaxConcurrency)
	}
	if err != nil || !moved(&old, &e.Target) || !wantsPing(change.Verify) {
		return nil, err
	}
	e.Revision = 0 // the ping says nothing about the saved endpoint
	ping, err := sendPing(ctx, c, &e, pingType)
	return ping, cmp.Or(err, checkPing(ping, &e.Target, "nothing was changed"))
}

// Delete deletes an endpoint, and keeps its history.
func (s Endpoints) Delete(ctx context.Context, by auth.Caller, id string) error {
	return runDelete(ctx, s.core, by, OpDeleteEndpoint, func(ctx context.Context, c *call) error {
		_, err := c.Registry.UpdateEndpoint(ctx, by.Scope(), id, func(e *registry.Endpoint) error {
			e.Status = model.StatusDeleted
			return nil
		})
		return err
	})
}
