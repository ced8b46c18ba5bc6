package service

import (
	"cmp"
	"context"
	"net/http"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// Asking for the status that an endpoint has succeeds, so each call can be repeated.

func enable(by caller, e *registry.Endpoint) error {
	switch {
	case e.Status == model.StatusPaused:
		return wrongStatus(e, "use /resume")
	case e.DisabledReason == registry.DisabledByAdmin && !by.isOperator():
		return forbidden("the admin disabled this endpoint, and only the admin key can enable it")
	}
	e.Status = model.StatusEnabled
	return nil
}

func disable(by caller, e *registry.Endpoint) error {
	if by.isOperator() {
		e.DisabledReason = registry.DisabledByAdmin
	}
	e.Status, e.DisabledReason = model.StatusDisabled, cmp.Or(e.DisabledReason, registry.DisabledByOwner)
	return nil
}

func pause(_ caller, e *registry.Endpoint) error {
	if !e.Status.Collects() {
		return wrongStatus(e, "there is nothing to pause until /enable succeeds")
	}
	e.Status = model.StatusPaused
	return nil
}

func resume(_ caller, e *registry.Endpoint) error {
	if !e.Status.Collects() {
		return wrongStatus(e, "use /enable")
	}
	e.Status = model.StatusEnabled
	return nil
}

func wrongStatus(e *registry.Endpoint, advice string) *problem {
	return refuse(http.StatusConflict, "status_conflict", "the endpoint is "+string(e.Status)+": "+advice)
}

type noOptions struct{}

// transition returns the handler of a change that takes no options and needs no ping.
func (s *Server) transition(move func(caller, *registry.Endpoint) error) func(context.Context, *objectCall[*noOptions]) (*reply[Endpoint], error) {
	return func(ctx context.Context, in *objectCall[*noOptions]) (*reply[Endpoint], error) {
		e, err := s.cfg.Registry.UpdateEndpoint(ctx, scopeOf(in.Tenant), in.ID, func(e *registry.Endpoint) error { return move(callerOf(ctx), e) })
		return &reply[Endpoint]{showEndpoint(&e)}, err
	}
}

type enableOptions struct {
	Verify Optional[bool] `json:"verify,omitzero" doc:"False skips the ping, and takes the admin key."`
}

func (s *Server) enableEndpoint(ctx context.Context, in *objectCall[*enableOptions]) (*reply[Endpoint], error) {
	verify := cmp.Or(in.Body, new(enableOptions)).Verify
	edit := func(e *registry.Endpoint) error { return enable(callerOf(ctx), e) }
	e, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), in.ID)
	if err = cmp.Or(err, mayVerify(ctx, verify), edit(new(e))); err != nil {
		return nil, err
	}
	var ping *Attempt
	if !e.Status.Collects() && wantsPing(verify) {
		if ping, err = s.pinger.ping(ctx, &e, pingType); err != nil {
			return nil, err
		}
		if err := ping.refusal(&e.Target, "the endpoint stays "+string(e.Status)); err != nil {
			return nil, err
		}
	}
	e, err = s.cfg.Registry.UpdateEndpoint(ctx, scopeOf(in.Tenant), in.ID, edit)
	shown := showEndpoint(&e)
	shown.Ping = ping
	return &reply[Endpoint]{shown}, err
}

type testOptions struct {
	Type string `json:"type,omitempty" doc:"The event type to send; webhook.test by default."`
}

func (s *Server) testEndpoint(ctx context.Context, in *objectCall[*testOptions]) (*reply[*Attempt], error) {
	eventType, err := model.ParseEventType(cmp.Or(cmp.Or(in.Body, new(testOptions)).Type, testType))
	if err != nil {
		return nil, invalidf("type", "%v", err)
	}
	e, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), in.ID)
	if err != nil {
		return nil, err
	}
	if err := s.cfg.Store.Audit.Record(ctx, e.Tenant, e.ID, eventType); err != nil {
		return nil, err
	}
	result, err := s.pinger.ping(ctx, &e, eventType)
	return &reply[*Attempt]{result}, err
}
