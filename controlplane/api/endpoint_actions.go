package api

import (
	"cmp"
	"context"
	"net/http"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// Asking for the status that an endpoint has succeeds, so each call can be repeated.

func enable(e *registry.Endpoint) error {
	if e.Status == model.StatusPaused {
		return wrongStatus(e, "use /resume")
	}
	e.Status = model.StatusEnabled
	return nil
}

func disable(e *registry.Endpoint) error {
	e.Status, e.DisabledReason = model.StatusDisabled, registry.DisabledByAdmin
	return nil
}

func pause(e *registry.Endpoint) error {
	if !e.Status.Collects() {
		return wrongStatus(e, "there is nothing to pause until /enable succeeds")
	}
	e.Status = model.StatusPaused
	return nil
}

func resume(e *registry.Endpoint) error {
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

// transition returns the handler of a change of status that needs no ping.
func (s *Server) transition(move func(*registry.Endpoint) error) func(context.Context, *endpointCall[*noOptions]) (*reply[endpoint], error) {
	return func(ctx context.Context, in *endpointCall[*noOptions]) (*reply[endpoint], error) {
		e, err := s.cfg.Registry.UpdateEndpoint(ctx, in.Tenant, in.ID, move)
		return &reply[endpoint]{showEndpoint(&e)}, err
	}
}

type enableOptions struct {
	Verify optional[bool] `json:"verify,omitzero" doc:"False skips the ping."`
}

func (s *Server) enableEndpoint(ctx context.Context, in *endpointCall[*enableOptions]) (*reply[endpoint], error) {
	e, err := s.cfg.Registry.Endpoint(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	var ping *attempt
	if !e.Status.Collects() && (in.Body == nil || wantsPing(in.Body.Verify)) {
		if ping, err = s.pinger.ping(ctx, &e, pingType); err != nil {
			return nil, err
		}
		if err := ping.refusal("the endpoint stays " + string(e.Status)); err != nil {
			return nil, err
		}
	}
	e, err = s.cfg.Registry.UpdateEndpoint(ctx, in.Tenant, in.ID, enable)
	shown := showEndpoint(&e)
	shown.Ping = ping
	return &reply[endpoint]{shown}, err
}

type testOptions struct {
	Type string `json:"type,omitempty" doc:"The event type to send; webhook.test by default."`
}

func (s *Server) testEndpoint(ctx context.Context, in *endpointCall[*testOptions]) (*reply[*attempt], error) {
	eventType, err := model.ParseEventType(cmp.Or(cmp.Or(in.Body, new(testOptions)).Type, testType))
	if err != nil {
		return nil, invalidf("type", "%v", err)
	}
	e, err := s.cfg.Registry.Endpoint(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	result, err := s.pinger.ping(ctx, &e, eventType)
	return &reply[*attempt]{result}, err
}
