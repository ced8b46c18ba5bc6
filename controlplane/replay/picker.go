package replay

import (
	"context"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/internal/cancellation"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/routing"
)

// maxTried bounds the copies of an id whose payloads are read to find a copy that matches its schema.
const maxTried = 8

// picker decides which of the events that share an id an endpoint is sent. Every way of sending
// again goes through it, so that none hands an endpoint a body that was meant for another.
// Its methods return a zero event if the history has no event that fits.
type picker struct {
	tenant   history.Tenant
	to       *registry.Endpoint
	types    contract.Catalog
	rules    *cancellation.Index
	maxBytes int
}

func (s *Service) newPicker(ctx context.Context, t history.Tenant, to *registry.Endpoint) (picker, error) {
	types, err := s.cfg.Registry.Catalog(ctx)
	if err != nil {
		return picker{}, err
	}
	rules, err := s.cfg.Registry.Cancellations(ctx)
	return picker{tenant: t, to: to, types: types, rules: rules, maxBytes: s.cfg.MaxEventBytes}, err
}

// checkNotCancelled refuses an event that the nodes would not send to the endpoint. The delivery may be zero.
// It counts too, since a node and a recorder each date a record that has no timestamp by their own clock.
func (p *picker) checkNotCancelled(e *history.Event, d *history.Delivery) error {
	sendable := e.Sendable()
	sendable.Endpoint = p.to.ID
	rule := p.rules.Match(sendable)
	if rule == nil && d.ID != "" {
		rule = p.rules.Match(d.Sendable())
	}
	return ErrorOf(rule)
}

// isRouted reports whether intake would route an event to the endpoint as it is now.
func (p *picker) isRouted(e *history.Event) bool {
	addressed := routing.Event{Endpoint: e.Endpoint, Type: e.Type, Channels: e.Channels()}
	return routing.Selects(addressed, p.to.ID, p.to.Events, p.to.Channels)
}

// ofDelivery returns the event that a delivery was made from.
func (p *picker) ofDelivery(ctx context.Context, copies history.Copies, d *history.Delivery) (history.Event, error) {
	found, err := copies.For(ctx, d)
	if err != nil {
		return history.Event{}, err
	}
	return p.firstValid(ctx, found)
}

// first returns the first event under an id that accept takes. Intake refuses a different event that follows it.
func (p *picker) first(
	ctx context.Context, copies history.Copies, id string, accept func(*history.Event) bool,
) (history.Event, error) {
	found, err := copies.Select(ctx, id, 0, accept)
	if err != nil {
		return history.Event{}, err
	}
	return p.firstValid(ctx, found)
}

// firstValid skips events that break their schema, as intake does, if a valid event follows.
func (p *picker) firstValid(ctx context.Context, events []history.Event) (history.Event, error) {
	if len(events) == 0 {
		return history.Event{}, nil
	}
	for i, e := range events[:min(len(events), maxTried)] {
		if t := p.types.Type(e.Type); len(events) == 1 || t == nil || !t.Validate {
			return e, nil
		}
		contents, err := p.tenant.Contents(ctx, events[i:i+1], 1)
		if err != nil || contents[0].Envelope == nil || p.renderer(&e, contents[0]).Validate() == nil {
			return e, err
		}
	}
	return events[0], nil
}

func (p *picker) renderer(e *history.Event, c event.Content) *contract.Event {
	return contract.NewEvent(p.types.Type(e.Type), c, p.maxBytes)
}
