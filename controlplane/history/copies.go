package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/routing"
)

// maxCopies of one id are held at a time. It is all that one millisecond has room for.
const maxCopies = slotsPerMilli

// ErrNoEvent is the store.ErrNotFound of an event.
var ErrNoEvent = fmt.Errorf("%w event; one is listed a moment after it is published, and until it expires", store.ErrNotFound)

// Copies holds the events that were published under some ids.
//
// The copies of an id need not be alike. A client may have sent one event again, or sent
// several under one id: to different endpoints, with different types, or by mistake.
// There may be any number, so only the earliest are held, and the rest are read on demand.
type Copies struct {
	tenant   Tenant
	earliest map[string][]Event // by id, in the order published
	more     map[string]int64   // by id, if there may be more: the time that those begin at
	unusable map[stampedID]bool // only of the ids that have several copies
}

// Copies reads the earliest copies of each id.
func (t Tenant) Copies(ctx context.Context, ids ...string) (_ Copies, err error) {
	c := Copies{tenant: t, earliest: map[string][]Event{}, more: map[string]int64{}}
	ids = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return !isKey(id) })
	if err := c.load(ctx, ids); err != nil {
		return c, err
	}
	var repeated []string
	for id, found := range c.earliest {
		if len(found) > 1 {
			repeated = append(repeated, id)
		}
		slices.SortFunc(found, func(a, b Event) int { return a.Compare(b.Place) })
		if len(found) >= maxCopies {
			found = found[:maxCopies]
			c.more[id] = found[maxCopies-1].At + 1
		}
		c.earliest[id] = inPublishedOrder(t.dropWithheld(found))
	}
	c.unusable, err = t.unusableCopies(ctx, repeated)
	return c, err
}

// load reads all the ids at once. If they have too many copies for that, it tries each half of them.
func (c Copies) load(ctx context.Context, ids []string) (err error) {
	t := c.tenant
	if len(ids) == 1 {
		c.earliest[ids[0]], err = t.copiesSince(ctx, ids[0], 0)
		return err
	}
	var found []Event
	limit := maxCopies + 2*len(ids)
	err = lookUp(ctx, t.h, eventsByID, since(t.since), []any{t.id}, ids, func(e *Event) bool {
		found = append(found, *e)
		return len(found) <= limit
	})
	if err == nil && len(found) > limit {
		if err := c.load(ctx, ids[:len(ids)/2]); err != nil {
			return err
		}
		return c.load(ctx, ids[len(ids)/2:])
	}
	for _, e := range found {
		c.earliest[e.ID] = append(c.earliest[e.ID], e)
	}
	return err
}

// copiesSince returns the first maxCopies of an id that are filed at a time or later.
func (t Tenant) copiesSince(ctx context.Context, id string, at int64) ([]Event, error) {
	span := model.Everything(maxCopies).Since(max(at, t.since))
	span.Rising = true
	return scan[Event](ctx, t.h, eventsByID, span, t.id, id)
}

// inPublishedOrder takes copies in the order of their times. The copies from one partition change
// places so that their offsets rise, which is how intake met them, whatever their timestamps say.
func inPublishedOrder(copies []Event) []Event {
	if len(copies) < 2 {
		return copies
	}
	bySource := map[int64][]Event{}
	for _, e := range copies {
		bySource[e.Source] = append(bySource[e.Source], e)
	}
	for _, of := range bySource {
		slices.SortStableFunc(of, func(a, b Event) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	for i, e := range copies {
		copies[i], bySource[e.Source] = bySource[e.Source][0], bySource[e.Source][1:]
	}
	return copies
}

// First returns the copy of an id that the API shows: the first that
// was published, unless that became a dead letter and a correction has followed.
func (c Copies) First(id string) (e Event, found bool) {
	if len(c.earliest[id]) == 0 {
		return e, false
	}
	usable := slices.IndexFunc(c.earliest[id], func(e Event) bool { return !c.unusable[stampedID{id, e.Stamp}] })
	return c.earliest[id][max(usable, 0)], true
}

// Earliest returns the earliest copies of all the ids, in no order.
func (c Copies) Earliest() []Event { return slices.Concat(slices.Collect(maps.Values(c.earliest))...) }

// Select returns the first copies of an id that accept takes, in the order published, among those
// that are filed at a time or later. It returns at least one if there is any, but need not return all.
func (c Copies) Select(ctx context.Context, id string, since int64, accept func(*Event) bool) ([]Event, error) {
	refused := func(e Event) bool { return e.At < since || !accept(&e) }
	found := slices.DeleteFunc(slices.Clone(c.earliest[id]), refused)
	for next, more := c.more[id]; more && len(found) == 0; {
		some, err := c.tenant.copiesSince(ctx, id, max(next, since))
		if err != nil || len(some) == 0 {
			return nil, err
		}
		next, more = some[len(some)-1].At+1, len(some) == maxCopies
		found = inPublishedOrder(slices.DeleteFunc(c.tenant.dropWithheld(some), refused))
	}
	return found, nil
}

// For returns the copies that a delivery may have been made from, the likeliest first. If the
// history lacks its copy, it returns none: another under the id may hold another endpoint's data.
func (c Copies) For(ctx context.Context, d *Delivery) (found []Event, err error) {
	// Nearly every event is filed under its timestamp, so that is where to look first.
	for _, since := range []int64{d.Timestamp().Micros(), 0} {
		found, err = c.Select(ctx, d.EventID, since, d.mayBeOf)
		if err != nil || len(found) > 0 {
			break
		}
	}
	// A copy that names the endpoint has certainly gone there. The endpoint may not subscribe to the others.
	slices.SortStableFunc(found, func(a, b Event) int { return cmp.Compare(len(b.Endpoint), len(a.Endpoint)) })
	return found, err
}

// mayBeOf reports whether a delivery agrees with a copy of its event in all that outcomes tell.
func (d *Delivery) mayBeOf(e *Event) bool {
	if !routing.Allows(e.Endpoint, d.Endpoint) || d.EventType != "" && d.EventType != e.Type {
		return false
	}
	// The API of version 1 gives a resend the time that its event is filed under.
	return d.Timestamp() == e.Timestamp() || d.Timestamp() == e.Filed() ||
		timestampLost(d.Stamp, d.At) || timestampLost(e.Stamp, e.At)
}

// Event returns an event. Of several with one id, it returns the first.
func (t Tenant) Event(ctx context.Context, id string) (Event, error) {
	copies, err := t.Copies(ctx, id)
	e, found := copies.First(id)
	if err != nil || !found {
		return Event{}, cmp.Or(err, ErrNoEvent)
	}
	return e, nil
}

// EventOf returns the event that a delivery was made from.
func (t Tenant) EventOf(ctx context.Context, d *Delivery) (Event, error) {
	copies, err := t.Copies(ctx, d.EventID)
	if err != nil {
		return Event{}, err
	}
	found, err := copies.For(ctx, d)
	if err != nil || len(found) == 0 {
		return Event{}, cmp.Or(err, ErrNoEvent)
	}
	return found[0], nil
}
