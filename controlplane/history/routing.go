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

// Routing returns what became of an event. A delivery outranks all else, even one that a resend made,
// unless it was cancelled.
func (t Tenant) Routing(ctx context.Context, e *Event) (Routing, error) {
	var found Routing
	deliveries, err := t.DeliveriesOf(ctx, e.ID)
	for _, d := range deliveries {
		if d.Status != model.DeliveryCancelled {
			return Routing{Result: model.RoutingRouted}, err
		}
		found.Result = model.RoutingCancelled
	}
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

// unusableCopies returns the timestamps of the events under some ids that intake could not use.
func (t Tenant) unusableCopies(ctx context.Context, ids []string) (map[stampedID]bool, error) {
	unusable := map[stampedID]bool{}
	return unusable, lookUp(ctx, t.h, routingsByEvent, since(t.since), []any{t.id}, ids, func(r *Routing) bool {
		if r.Result == model.RoutingUnusable {
			unusable[stampedID{r.ID, r.stamp}] = true
		}
		return true
	})
}

type stampedID struct {
	id    string
	stamp model.Millis
}
