package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// replayWindow is how long a repeated create is answered, secret and all.
const replayWindow = 24 * time.Hour

type createRequest struct {
	Tenant         string `header:"Hooklane-Tenant"`
	IdempotencyKey string `header:"Idempotency-Key"`
	Body           EndpointChange
}

func (s *Server) createEndpoint(ctx context.Context, in *createRequest) (*reply[Endpoint], error) {
	e, err := s.draft(ctx, in)
	if err != nil {
		return nil, err
	}
	var ping *Attempt
	var pendingReason string
	// Checked first, so that a create that is bound to fail pings nobody.
	if err = s.cfg.Registry.CheckCreate(ctx, e); err == nil && wantsPing(in.Body.Verify) {
		if ping, err = s.pinger.ping(ctx, e, pingType); err == nil {
			pendingReason = ping.failure
		} else if p := s.explain(err); p.status != http.StatusTooManyRequests {
			pendingReason, err = p.Error(), ctx.Err()
		}
		if pendingReason != "" {
			e.Status = model.StatusPending
			pendingReason += "; POST /v1/webhook_endpoints/" + e.ID + "/enable pings again"
		}
	}
	if err == nil {
		err = s.cfg.Registry.CreateEndpoint(ctx, e)
	}
	if errors.Is(err, registry.ErrIDTaken) {
		return s.replayCreate(ctx, &in.Body, e)
	}
	if err != nil {
		return nil, err
	}
	shown := s.showWithWarnings(e)
	shown.Secret, shown.Ping, shown.PendingReason = sharedSecret(e.Target.Signing), ping, pendingReason
	return &reply[Endpoint]{shown}, nil
}

// draft returns the endpoint that a create asks for.
func (s *Server) draft(ctx context.Context, in *createRequest) (*registry.Endpoint, error) {
	tenant, err := tenantOfNew(in.Tenant, in.Body.Tenant)
	if err = cmp.Or(err, mayVerify(ctx, in.Body.Verify)); err != nil {
		return nil, err
	}
	e := &registry.Endpoint{ID: model.NewID(model.EndpointPrefix, time.Now()), Tenant: tenant, Status: model.StatusEnabled}
	if in.IdempotencyKey != "" {
		if e.ID, err = s.endpointIDOfKey(ctx, tenant, in.IdempotencyKey); err != nil {
			return nil, err
		}
	}
	if err := s.apply(&in.Body, e); err != nil {
		return nil, err
	}
	return e, s.checkCeiling(ctx, tenant, in.Body.MaxConcurrency)
}

// replayCreate answers a create whose first try saved the endpoint but no answer,
// if it asks for the endpoint as it stands. It goes through an update, which changes
// nothing, to wait for the broker as the first call did.
func (s *Server) replayCreate(ctx context.Context, c *EndpointChange, want *registry.Endpoint) (*reply[Endpoint], error) {
	conflict := refuse(http.StatusConflict, "idempotency_key_reused",
		"this Idempotency-Key already created "+want.ID+", which differs from this request, is deleted or is over a day old").at(idempotencyHeader)
	e, err := s.cfg.Registry.UpdateEndpoint(ctx, tenancy.Only(want.Tenant), want.ID, func(e *registry.Endpoint) error {
		if !c.Secret.HasValue() {
			want.Target.Secret = e.Target.Secret
		}
		if !e.SameAs(want) || time.Since(e.Created.Time()) > replayWindow {
			return conflict
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		err = conflict
	}
	if err != nil {
		return nil, err
	}
	shown := showEndpoint(&e)
	shown.Secret = sharedSecret(e.Target.Signing)
	return &reply[Endpoint]{shown}, nil
}

func (s *Server) getEndpoint(ctx context.Context, in *objectRequest) (*reply[Endpoint], error) {
	e, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), in.ID)
	return &reply[Endpoint]{s.showWithWarnings(&e)}, err
}

func (s *Server) updateEndpoint(ctx context.Context, in *objectCall[EndpointChange]) (*reply[Endpoint], error) {
	c := &in.Body
	ping, err := s.vetUpdate(ctx, in)
	if err != nil {
		return nil, err
	}
	// The change is applied again, to whatever the endpoint became during the ping.
	e, err := s.cfg.Registry.UpdateEndpoint(changing(ctx, c), scopeOf(in.Tenant), in.ID, func(e *registry.Endpoint) error {
		old := e.Target
		if err := s.apply(c, e); err != nil {
			return err
		}
		if moved(&old, &e.Target) && !e.Status.Collects() && e.DisabledReason != registry.DisabledByAdmin && e.DisabledReason != registry.DisabledByOwner {
			e.Status = model.StatusEnabled
		}
		return nil
	})
	shown := s.showWithWarnings(&e)
	shown.Ping = ping
	if c.Secret.HasValue() {
		shown.Secret = sharedSecret(e.Target.Signing)
	}
	return &reply[Endpoint]{shown}, err
}

// vetUpdate tries a change on a copy, and pings a new URL or destination with the new settings.
// A secret that it has to make becomes part of the change.
func (s *Server) vetUpdate(ctx context.Context, in *objectCall[EndpointChange]) (*Attempt, error) {
	c := &in.Body
	e, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), in.ID)
	if err = cmp.Or(err, mayVerify(ctx, c.Verify)); err != nil {
		return nil, err
	}
	if tenant := strings.TrimSpace(c.Tenant); tenant != "" && tenant != e.Tenant {
		return nil, invalid("tenant_mismatch", "tenant", "cannot be changed")
	}
	if c.Secret.Null {
		return nil, invalid("secret_invalid", "secret", "cannot be removed: give a new one, or leave the field out")
	}
	old := e.Target
	if err := s.apply(c, &e); err != nil {
		return nil, err
	}
	if e.Target.Secret != old.Secret {
		c.Secret = Optional[string]{Given: true, Value: e.Target.Secret}
	}
	if err := s.checkCeiling(ctx, e.Tenant, c.MaxConcurrency); err != nil || !moved(&old, &e.Target) || !wantsPing(c.Verify) {
		return nil, err
	}
	e.Revision = 0 // the ping says nothing about the saved endpoint
	ping, err := s.pinger.ping(ctx, &e, pingType)
	if err != nil {
		return nil, err
	}
	return ping, ping.refusal(&e.Target, "nothing was changed")
}

func (s *Server) deleteEndpoint(ctx context.Context, in *objectRequest) (*struct{}, error) {
	_, err := s.cfg.Registry.UpdateEndpoint(ctx, scopeOf(in.Tenant), in.ID, func(e *registry.Endpoint) error {
		e.Status = model.StatusDeleted
		return nil
	})
	return nil, err
}
