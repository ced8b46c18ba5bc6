package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

// Tenant is the history of one tenant, since it was last deleted.
type Tenant struct {
	h     *History
	id    string
	keys  Keys
	key   store.DataKey
	since int64
}

// Keys is where tenants' keys are kept.
type Keys interface {
	Get(ctx context.Context, tenant string) (store.DataKey, error)
	Ensure(ctx context.Context, tenants []string) (map[string]store.DataKey, error)
	Erased(ctx context.Context, tenant string, eventIDs []string) ([]string, error)
}

// Tenant returns a view that is good for one request.
func (h *History) Tenant(ctx context.Context, keys Keys, id string) (Tenant, error) {
	key, err := keys.Get(ctx, id)
	return Tenant{h: h, id: id, keys: keys, key: key, since: key.Since()}, err
}

// dropWithheld deletes the events that are withheld from the tenant.
func (t Tenant) dropWithheld(events []Event) []Event {
	withheld := t.h.cfg.Withheld
	return slices.DeleteFunc(events, func(e Event) bool { return withheld != nil && withheld(e.Source, e.Type) })
}

// EventFilter selects events. Its zero value selects all.
type EventFilter struct {
	Types     []string // as model.ParsePattern returns them
	Delivered *bool    // whether none of its deliveries is pending or failed, and one is delivered

	ResourceID, Tag string // as event.ParseLabel returns them

	Also func(*Event) bool // if set, a further condition

	Without *cancellation.Index // if set, the events that it covers are left out
}

// takes applies all that an event's own row can tell.
func (f EventFilter) takes(e *Event) bool {
	return (f.Types == nil || model.Matches(f.Types, e.Type)) &&
		(f.ResourceID == "" || e.ResourceID == f.ResourceID) &&
		(f.Tag == "" || slices.Contains(e.Tags(), f.Tag)) &&
		(f.Also == nil || f.Also(e)) &&
		(f.Without == nil || f.Without.Match(e.Sendable()) == nil)
}

// filter keeps the first copy of each event. A later copy that has the same place in the list is replaced by the first.
func (t Tenant) filter(
	ctx context.Context, f EventFilter, placeOf func(*Event) model.Place, listed []Event,
) (keep func(*Event) bool, err error) {
	// An event that was found by a label has only its id and its times so far.
	ids := idsOf(slices.DeleteFunc(slices.Clone(listed), func(e Event) bool { return e.Type != "" && !f.takes(&e) }))
	copies, err := t.Copies(ctx, ids...)
	delivered := map[string]bool{} // by event, if it has deliveries
	if err == nil && f.Delivered != nil {
		var found map[string]Delivery
		found, err = t.DeliveriesOf(ctx, ids...)
		for _, d := range found {
			if d.Status == model.DeliveryCancelled {
				continue
			}
			others, seen := delivered[d.EventID]
			delivered[d.EventID] = d.Status == model.DeliveryDelivered && (others || !seen)
		}
	}
	return func(e *Event) bool {
		first, found := copies.First(e.ID)
		if !found || placeOf(&first) != placeOf(e) {
			return false
		}
		*e = first
		all, routed := delivered[e.ID]
		return f.takes(e) && (f.Delivered == nil || routed && all == *f.Delivered)
	}, err
}

// ByCreation lists events by their own created_at.
func (t Tenant) ByCreation(ctx context.Context, f EventFilter, s model.Span) (paging.Page[Event, model.Place], error) {
	fetch := func(s model.Span) ([]Event, error) { return scan[Event](ctx, t.h, eventsByCreation, s, t.id) }
	if text := f.label(); text != "" {
		fetch = func(s model.Span) ([]Event, error) { return t.labelled(ctx, text, s) }
	}
	return list[Event]{
		placeOf: (*Event).CreationPlace,
		fetch:   fetch,
		filter: func(listed []Event) (func(*Event) bool, error) {
			return t.filter(ctx, f, (*Event).CreationPlace, listed)
		},
	}.page(s)
}

// CreationPlace returns where e stands in ByCreation.
func (e *Event) CreationPlace() model.Place { return model.Place{At: e.Created, ID: e.ID} }

// ByRecord returns the first events that are filed in a span. It leaves out none: an event that
// was published twice is there twice, and withheld events are there too. Take what is sent or shown from Copies.
func (t Tenant) ByRecord(ctx context.Context, s model.Span) ([]Event, error) {
	return scan[Event](ctx, t.h, eventsByTime, s.Since(t.since), t.id)
}

// FeedPosition is how far a feed has been read: the next offset of each source. Each
// source's events become visible in their order, so no clock is trusted.
type FeedPosition map[int64]int64

// Feed returns the next events in the order recorded, and moves at past them and past
// those that it leaves out. It may stop short of the end, even with fewer events than its limit.
func (t Tenant) Feed(
	ctx context.Context, f EventFilter, created model.Span, at FeedPosition,
) (found []Event, reachedEnd bool, err error) {
	var sources []int64
	err = lookUp(ctx, t.h, sourcesByTenant, always, nil, []string{t.id}, func(s *source) bool {
		sources = append(sources, s.source)
		return true
	})
	sources = slices.Compact(slices.Sorted(slices.Values(sources)))
	batchRows := created.Limit + 1
	for looked := 0; err == nil && looked < maxScannedRows; batchRows = max(batchRows, scanBatchRows) {
		next, err := t.nextInFeed(ctx, sources, at, batchRows)
		if err != nil {
			return found, false, err
		}
		keep, err := t.filter(ctx, f, (*Event).feedPlace, next)
		for i := 0; i < len(next) && err == nil; i++ {
			e := new(next[i])
			if e.Offset < at[e.Source] { // a record that was read twice may have two rows
				continue
			}
			if keep(e) && e.Created >= created.Low.At && e.Created < created.High.At {
				if len(found) == created.Limit {
					return found, false, nil
				}
				found = append(found, *e)
			}
			at.Pass(&next[i])
		}
		if err != nil || len(next) < batchRows {
			return found, err == nil, err
		}
		looked += batchRows
	}
	return found, false, err
}

// feedPlace names an event's record.
func (e *Event) feedPlace() model.Place {
	return model.Place{At: e.Offset, ID: strconv.FormatInt(e.Source, 36)}
}

// Pass moves p past an event.
func (p FeedPosition) Pass(e *Event) { p[e.Source] = e.Offset + 1 }

// nextInFeed interleaves the sources by time, and keeps the order of each.
func (t Tenant) nextInFeed(ctx context.Context, sources []int64, at FeedPosition, n int) (next []Event, err error) {
	var heads [][]Event
	for _, source := range sources {
		span := model.Everything(n).Since(at[source])
		span.Rising = true
		found, err := scan[Event](ctx, t.h, eventsByOffset, span, t.id, source)
		if err != nil {
			return nil, err
		}
		heads = append(heads, found)
	}
	for len(next) < n {
		heads = slices.DeleteFunc(heads, func(h []Event) bool { return len(h) == 0 })
		if len(heads) == 0 {
			break
		}
		slices.SortFunc(heads, func(a, b []Event) int { return cmp.Compare(a[0].At, b[0].At) })
		next, heads[0] = append(next, heads[0][0]), heads[0][1:]
	}
	return next, nil
}
