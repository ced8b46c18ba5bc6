package service

// Asking for the status that an endpoint already has succeeds, so each of these calls can be repeated.

import (
	"cmp"
	"context"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// edit runs a change that takes no options and needs no ping.
func (s Endpoints) edit(
	ctx context.Context, by auth.Caller, op Operation, id string, change func(*registry.Endpoint) error,
) (Endpoint, error) {
	return run(ctx, s.core, by, op, nil, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := c.Registry.UpdateEndpoint(ctx, by.Scope(), id, change)
		return showEndpoint(&e), err
	})
}

// Disable stops an endpoint from collecting events, and fails its waiting deliveries.
// If the operator disables an endpoint, only the operator can enable it again.
func (s Endpoints) Disable(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return s.edit(ctx, by, OpDisableEndpoint, id, func(e *registry.Endpoint) error {
		if by.IsOperator() {
			e.DisabledReason = model.ReasonAdmin
		}
		e.Status, e.DisabledReason = model.StatusDisabled, cmp.Or(e.DisabledReason, model.ReasonOwner)
		return nil
	})
}

// Pause stops sending to an endpoint, which goes on collecting events.
func (s Endpoints) Pause(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return s.edit(ctx, by, OpPauseEndpoint, id, func(e *registry.Endpoint) error {
		if !e.Status.Collects() {
			return wrongStatus(e, ActionEnable, "there is nothing to pause until /enable succeeds")
		}
		e.Status = model.StatusPaused
		return nil
	})
}

// Resume sends to an endpoint again after a pause.
func (s Endpoints) Resume(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return s.edit(ctx, by, OpResumeEndpoint, id, func(e *registry.Endpoint) error {
		if !e.Status.Collects() {
			return wrongStatus(e, ActionEnable, "use /enable")
		}
		e.Status = model.StatusEnabled
		return nil
	})
}

// EnableOptions says how to enable an endpoint.
type EnableOptions struct {
	Verify Optional[bool] `json:"verify,omitzero" doc:"False skips the ping, and is for the operator only."`
}

// Enable pings a pending or disabled endpoint, and enables it if the ping succeeds.
func (s Endpoints) Enable(ctx context.Context, by auth.Caller, id string, o EnableOptions) (Endpoint, error) {
	enable := func(e *registry.Endpoint) error {
		switch {
		case e.Status == model.StatusPaused:
			return wrongStatus(e, ActionResume, "use /resume")
		case e.DisabledReason == model.ReasonAdmin && !by.IsOperator():
			return forbidden("the operator disabled this endpoint, and only the admin key or an operator key can enable it")
		}
		e.Status = model.StatusEnabled
		return nil
	}
	return run(ctx, s.core, by, OpEnableEndpoint, o, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		trial := e // so that a call that is bound to fail pings nobody
		if err := cmp.Or(err, checkMaySkipPing(c, o.Verify), enable(&trial)); err != nil {
			return Endpoint{}, err
		}
		var ping *Attempt
		if !e.Status.Collects() && wantsPing(o.Verify) {
			ping, err = sendPing(ctx, c, &e, pingType)
			if err := cmp.Or(err, checkPing(ping, &e.Target, "the endpoint stays "+string(e.Status))); err != nil {
				return Endpoint{}, err
			}
		}
		e, err = c.Registry.UpdateEndpoint(ctx, by.Scope(), id, enable)
		shown := showEndpoint(&e)
		shown.Ping = ping
		return shown, err
	})
}

// TestOptions says what a test sends.
type TestOptions struct {
	Type string `json:"type,omitempty" doc:"The event type to send; webhook.test by default."`
}

// Test sends a test webhook, and returns the attempt whether or not that succeeded.
func (s Endpoints) Test(ctx context.Context, by auth.Caller, id string, o TestOptions) (*Attempt, error) {
	return run(ctx, s.core, by, OpTestEndpoint, o, func(ctx context.Context, c *call) (*Attempt, error) {
		eventType, err := model.ParseEventType(cmp.Or(o.Type, testType))
		if err != nil {
			return nil, invalidf("type", "%v", err)
		}
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err != nil {
			return nil, err
		}
		if err := c.audit(ctx, e.Tenant, e.ID, eventType); err != nil {
			return nil, err
		}
		return sendPing(ctx, c, &e, eventType)
	})
}

// checkCollects refuses to send to an endpoint that is pending or disabled.
func checkCollects(e *registry.Endpoint) error {
	if !e.Status.Collects() {
		return wrongStatus(e, ActionEnable, "use /enable first")
	}
	return nil
}

func wrongStatus(e *registry.Endpoint, needed Action, advice string) *Error {
	conflict := NewError(KindConflict, CodeStatusConflict, "the endpoint is "+string(e.Status)+": "+advice)
	conflict.EndpointStatus, conflict.NeededAction = e.Status, needed
	return conflict
}
