package history

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// Attempts lists an endpoint's attempts. An empty status stands for any.
func (h *History) Attempts(
	ctx context.Context, endpoint string, status AttemptStatus, s model.Span,
) (paging.Page[Attempt, model.Place], error) {
	return h.SiftAttempts(ctx, endpoint, status, s, nil)
}

// A Sieve is given each batch of rows that a list looks at, and says which of them belong.
type Sieve[R any] func(listed []R) (keep func(*R) bool, err error)

// SiftAttempts is Attempts with a sieve.
func (h *History) SiftAttempts(
	ctx context.Context, endpoint string, status AttemptStatus, s model.Span, sieve Sieve[Attempt],
) (paging.Page[Attempt, model.Place], error) {
	return list[Attempt]{
		placeOf: placeOf[Attempt],
		fetch:   byStatus[Attempt](ctx, h, attemptsByEndpoint, endpoint, oneOrAll(status, Succeeded, Failed)),
		filter:  sieve,
	}.page(s)
}

// EventAttempts lists the attempts of an event that keep accepts.
func (t Tenant) EventAttempts(
	ctx context.Context, eventID string, keep func(*Attempt) bool, s model.Span,
) (paging.Page[Attempt, model.Place], error) {
	// Only the first of the span are held, since there may be any number.
	first := s
	first.Limit++
	var found []Attempt
	trim := func() {
		slices.SortFunc(found, func(a, b Attempt) int { return a.Compare(b.Place) })
		found = slices.CompactFunc(found, func(a, b Attempt) bool { return a.Place == b.Place })
		found = firstOf(found, placeOf[Attempt], first)
	}
	err := lookUp(ctx, t.h, attemptsByEvent, since(t.since), []any{t.id}, []string{eventID}, func(a *Attempt) bool {
		if keep(a) {
			found = append(found, *a)
		}
		if len(found) > first.Limit+scanBatchRows {
			trim()
		}
		return true
	})
	trim()
	return inMemory(found, placeOf[Attempt], s), err
}

// LastAttempts returns the latest attempt of each delivery of some events, by the delivery's id.
func (t Tenant) LastAttempts(ctx context.Context, eventIDs ...string) (map[string]Attempt, error) {
	last := map[string]Attempt{}
	return last, lookUp(ctx, t.h, attemptsByEvent, since(t.since), []any{t.id}, eventIDs, func(a *Attempt) bool {
		if id := model.DeliveryID(a.Tenant, a.EventID, a.Endpoint); a.At > last[id].At {
			last[id] = *a
		}
		return true
	})
}

// Deliveries lists an endpoint's deliveries. An empty status stands for any.
func (h *History) Deliveries(
	ctx context.Context, endpoint string, status model.DeliveryStatus, s model.Span,
) (paging.Page[Delivery, model.Place], error) {
	return h.DeliveriesIn(ctx, endpoint, oneOrAll(status), s)
}

// DeliveriesIn lists an endpoint's deliveries that have one of some statuses. Nil stands for any.
func (h *History) DeliveriesIn(
	ctx context.Context, endpoint string, statuses []model.DeliveryStatus, s model.Span,
) (paging.Page[Delivery, model.Place], error) {
	return h.SiftDeliveries(ctx, endpoint, statuses, s, nil)
}

// SiftDeliveries is DeliveriesIn with a sieve.
func (h *History) SiftDeliveries(
	ctx context.Context, endpoint string, statuses []model.DeliveryStatus, s model.Span, sieve Sieve[Delivery],
) (paging.Page[Delivery, model.Place], error) {
	if statuses == nil {
		statuses = []model.DeliveryStatus{
			model.DeliveryPending, model.DeliveryFailed, model.DeliveryCancelled, model.DeliveryDelivered,
		}
	}
	return list[Delivery]{
		placeOf: placeOf[Delivery],
		fetch:   byStatus[Delivery](ctx, h, deliveriesByEndpoint, endpoint, statuses),
		filter: func(listed []Delivery) (func(*Delivery) bool, error) {
			current, err := h.DeliveriesByID(ctx, idsOf(listed)...)
			keep := func(*Delivery) bool { return true }
			if sieve != nil && err == nil {
				keep, err = sieve(listed)
			}
			return func(d *Delivery) bool {
				now := d.merge(current[d.ID])
				if now.At != d.At || !slices.Contains(statuses, now.Status) {
					return false
				}
				*d = now
				return keep(d)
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
	found := map[string]Delivery{}
	return found, lookUp(ctx, h, deliveriesByID, always, nil, ids, mergeInto(found))
}

// mergeInto returns a visit that adds up the states of deliveries, by id.
func mergeInto(merged map[string]Delivery) func(*Delivery) bool {
	return func(d *Delivery) bool {
		merged[d.ID] = d.merge(merged[d.ID])
		return true
	}
}

// ErrNoDelivery is the ErrNotFound of a delivery.
var ErrNoDelivery = fmt.Errorf("%w delivery; one is listed a moment after it is first attempted or parked", store.ErrNotFound)

// DeliveriesOf returns the deliveries of some events, by id.
func (t Tenant) DeliveriesOf(ctx context.Context, eventIDs ...string) (map[string]Delivery, error) {
	found := map[string]Delivery{}
	return found, lookUp(ctx, t.h, deliveriesByEvent, since(t.since), []any{t.id}, eventIDs, mergeInto(found))
}

// EventDeliveries lists the deliveries of an event. An empty status stands for any.
func (t Tenant) EventDeliveries(
	ctx context.Context, eventID string, status model.DeliveryStatus, s model.Span,
) (paging.Page[Delivery, model.Place], error) {
	found, err := t.DeliveriesOf(ctx, eventID)
	maps.DeleteFunc(found, func(_ string, d Delivery) bool { return status != "" && d.Status != status })
	return inMemory(slices.Collect(maps.Values(found)), placeOf[Delivery], s), err
}

func oneOrAll[S ~string](one S, all ...S) []S {
	if one != "" {
		return []S{one}
	}
	return all
}
