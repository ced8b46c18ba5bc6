package service

import (
	"cmp"
	"context"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/internal/model"
)

// ResendOptions names the endpoint of a resend.
type ResendOptions struct {
	Endpoint string `json:"endpoint" minLength:"1" doc:"Any endpoint of the event's tenant, unless the event names another."`
}

// AcceptedDelivery names a delivery that is to be sent again.
type AcceptedDelivery struct {
	ID         string `json:"id" doc:"Of the delivery."`
	EventID    string `json:"event_id"`
	EndpointID string `json:"endpoint_id"`
	HeldBy     *Hold  `json:"held_by" choices:"endpoint_paused,sending_paused,region_down,endpoint_failing" doc:"Why it does not go at once."`
}

// ResendEvent sends an event to an endpoint again.
func (s Replays) ResendEvent(ctx context.Context, by auth.Caller, eventID string, o ResendOptions) (AcceptedDelivery, error) {
	return run(ctx, s.core, by, OpResendEvent, o, func(ctx context.Context, c *call) (AcceptedDelivery, error) {
		return resend(ctx, c, eventID, strings.TrimSpace(o.Endpoint))
	})
}

// RetryDelivery sends a delivery again now.
func (s Replays) RetryDelivery(ctx context.Context, by auth.Caller, id string) (AcceptedDelivery, error) {
	return run(ctx, s.core, by, OpRetryDelivery, nil, func(ctx context.Context, c *call) (AcceptedDelivery, error) {
		d, err := findDelivery(ctx, c, id)
		if err != nil {
			return AcceptedDelivery{}, err
		}
		return resend(ctx, c, d.EventID, d.Endpoint)
	})
}

func resend(ctx context.Context, c *call, eventID, endpointID string) (none AcceptedDelivery, _ error) {
	to, err := c.Registry.Endpoint(ctx, c.caller.Scope(), endpointID)
	if err != nil {
		return none, err
	}
	t, e, err := findEvent(ctx, c, to.Tenant, eventID)
	if err := cmp.Or(err, checkCollects(&to)); err != nil {
		return none, err
	}
	if err := c.audit(ctx, to.Tenant, e.ID, to.ID); err != nil {
		return none, err
	}
	hold, err := holdOf(ctx, c, to)
	if err != nil {
		return none, err
	}
	accepted := AcceptedDelivery{model.DeliveryID(to.Tenant, e.ID, to.ID), e.ID, to.ID, orNull(hold)}
	return accepted, c.Replays.Resend(ctx, t, e, &to)
}
