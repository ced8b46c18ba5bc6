package service

import (
	"context"
	"errors"
	"strings"

	"hooklane/controlplane/replay"
	"hooklane/internal/model"
)

type resendOptions struct {
	Endpoint string `json:"endpoint" minLength:"1" doc:"Any endpoint of the event's tenant, unless the event names another."`
}

type acceptedDelivery struct {
	ID         string `json:"id" doc:"Of the delivery."`
	EventID    string `json:"event_id"`
	EndpointID string `json:"endpoint_id"`
}

func (s *Server) resendEvent(ctx context.Context, in *objectCall[resendOptions]) (*reply[acceptedDelivery], error) {
	return s.resend(ctx, in.Tenant, in.ID, strings.TrimSpace(in.Body.Endpoint))
}

func (s *Server) retryDelivery(ctx context.Context, in *objectCall[*noOptions]) (*reply[acceptedDelivery], error) {
	d, err := s.findDelivery(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	return s.resend(ctx, d.Tenant, d.EventID, d.Endpoint)
}

func (s *Server) resend(ctx context.Context, tenant, eventID, endpointID string) (*reply[acceptedDelivery], error) {
	to, err := s.cfg.Registry.Endpoint(ctx, scopeOf(tenant), endpointID)
	if err != nil {
		return nil, err
	}
	t, e, err := s.findEvent(ctx, to.Tenant, eventID)
	if err != nil {
		return nil, err
	}
	if !to.Status.Collects() {
		return nil, wrongStatus(&to, "use /enable first")
	}
	if err := s.cfg.Store.Audit.Record(ctx, to.Tenant, e.ID, to.ID); err != nil {
		return nil, err
	}
	accepted := acceptedDelivery{ID: model.DeliveryID(to.Tenant, e.ID, to.ID), EventID: e.ID, EndpointID: to.ID}
	if err = s.cfg.Replays.Resend(ctx, t, e, &to); errors.Is(err, replay.ErrNotItsEvent) {
		err = cannotResend(err.Error())
	}
	return &reply[acceptedDelivery]{accepted}, err
}
