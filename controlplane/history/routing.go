package history

import (
	"context"

	"hooklane/internal/model"
)

// Routing says whether an event has deliveries, and if not, why. A row is stored only for an event that
// made none. Its Place has the event's id, and the time at which a node routed the event.
type Routing struct {
	model.Place
	tenant string
	Result model.Routing // empty if it is not known, as for an event that version 1 recorded
	Reason model.Reason
	stamp  model.Millis // of the event's record, as stampColumn returns it
}

func (r *Routing) place() *model.Place { return &r.Place }
func (r *Routing) appendFields(to []any) []any {
	return append(to, &r.At, &r.ID, &r.tenant, &r.Result, &r.Reason, &r.stamp)
}

// Routing returns what became of an event. A delivery outranks all else, even one that a resend made.
func (t Tenant) Routing(ctx context.Context, e *Event) (Routing, error) {
	var found Routing
	err := lookUp(ctx, t.h, deliveriesByEvent, since(t.since), []any{t.id}, []string{e.ID}, func(*Delivery) bool {
		found.Result = model.RoutingRouted
		return false
	})
	if err != nil || found.Result != "" {
		return found, err
	}
	// Other events may share the id. Of those that share the timestamp too, the first was routed first.
	err = lookUp(ctx, t.h, routingsByEvent, since(t.since), []any{t.id}, []string{e.ID}, func(r *Routing) bool {
		if r.stamp == e.Stamp && (found.Result == "" || r.At < found.At) {
			found = *r
		}
		return true
	})
	if found.Result == "" && e.Stamp != 0 {
		found.Result = model.RoutingPending
	}
	return found, err
}
