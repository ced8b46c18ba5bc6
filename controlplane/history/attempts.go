package history

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hooklane/internal/model"
)

// Attempts lists an endpoint's attempts. An empty status stands for any.
func (h *History) Attempts(ctx context.Context, endpoint string, status AttemptStatus, s model.Span) (Page[Attempt], error) {
	return list[Attempt]{
		placeOf: placeOf[Attempt],
		fetch: merged(oneOrAll(status, Succeeded, Failed), placeOf[Attempt], func(status AttemptStatus, s model.Span) ([]Attempt, error) {
			return scan[Attempt](ctx, h, attemptsByEndpoint, s, endpoint, status)
		}),
	}.page(s)
}

// EventAttempts lists the attempts of an event that keep accepts.
func (t Tenant) EventAttempts(ctx context.Context, eventID string, keep func(*Attempt) bool, s model.Span) (Page[Attempt], error) {
	found, err := lookUp[Attempt](ctx, t.h, attemptsByEvent, t.since, []any{t.id}, eventID)
	if err != nil {
		return Page[Attempt]{}, err
	}
	return inMemory(slices.DeleteFunc(found, func(a Attempt) bool { return !keep(&a) }), placeOf[Attempt], s)
}

// Deliveries lists an endpoint's deliveries. An empty status stands for any.
func (h *History) Deliveries(ctx context.Context, endpoint string, status model.DeliveryStatus, s model.Span) (Page[Delivery], error) {
	statuses := oneOrAll(status, model.DeliveryPending, model.DeliveryDelivered, model.DeliveryFailed)
	return list[Delivery]{
		placeOf: placeOf[Delivery],
		fetch: merged(statuses, placeOf[Delivery], func(status model.DeliveryStatus, s model.Span) ([]Delivery, error) {
			return scan[Delivery](ctx, h, deliveriesByEndpoint, s, endpoint, status)
		}),
		sift: func(listed []Delivery) (func(*Delivery) bool, error) {
			current, err := h.DeliveriesByID(ctx, idsOf(listed)...)
			return func(d *Delivery) bool {
				now := d.merge(current[d.ID])
				if now.At != d.At || !slices.Contains(statuses, now.Status) {
					return false
				}
				*d = now
				return true
			}, err
		},
	}.page(s)
}

// Delivery returns a delivery of any tenant.
func (h *History) Delivery(ctx context.Context, id string) (Delivery, error) {
	found, err := h.DeliveriesByID(ctx, id)
	if err == nil && len(found) == 0 {
		err = ErrNoDelivery
	}
	return found[id], err
}

// DeliveriesByID is Delivery for several, and leaves out those that are not found.
func (h *History) DeliveriesByID(ctx context.Context, ids ...string) (map[string]Delivery, error) {
	states, err := lookUp[Delivery](ctx, h, deliveriesByID, 0, nil, ids...)
	return mergeAll(states), err
}

// ErrNoDelivery is the ErrNotFound of a delivery.
var ErrNoDelivery = fmt.Errorf("%w delivery; one is listed a moment after it is first attempted or parked", ErrNotFound)

// deliveriesOf returns the deliveries of some events, by id.
func (t Tenant) deliveriesOf(ctx context.Context, eventIDs ...string) (map[string]Delivery, error) {
	states, err := lookUp[Delivery](ctx, t.h, deliveriesByEvent, t.since, []any{t.id}, eventIDs...)
	return mergeAll(states), err
}

// EventDeliveries lists the deliveries of an event. An empty status stands for any.
func (t Tenant) EventDeliveries(ctx context.Context, eventID string, status model.DeliveryStatus, s model.Span) (Page[Delivery], error) {
	found, err := t.deliveriesOf(ctx, eventID)
	if err != nil {
		return Page[Delivery]{}, err
	}
	maps.DeleteFunc(found, func(_ string, d Delivery) bool { return status != "" && d.Status != status })
	return inMemory(slices.Collect(maps.Values(found)), placeOf[Delivery], s)
}

func oneOrAll[S ~string](one S, all ...S) []S {
	if one != "" {
		return []S{one}
	}
	return all
}
