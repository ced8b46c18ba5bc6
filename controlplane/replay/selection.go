package replay

import (
	"context"
	"slices"

	"hooklane/controlplane/history"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/routing"
)

const (
	// What one step may look at.
	batchRows      = 250
	batchesPerStep = 8
)

// statusesOf returns the statuses of the deliveries that a job sends, apart from delivered. They
// are in the order that a delivery goes through, so a delivery that moves on during a read is still seen.
func statusesOf(r store.ReplayRequest) []model.DeliveryStatus {
	if r.Undoes != "" {
		return []model.DeliveryStatus{model.DeliveryCancelled}
	}
	return []model.DeliveryStatus{model.DeliveryPending, model.DeliveryFailed, model.DeliveryCancelled}
}

// candidate is an event in a job's window, and its delivery so far. Either may be zero.
type candidate struct {
	place     model.Place
	event     history.Event
	delivery  history.Delivery
	wanted    bool
	cancelled bool // it would be wanted but for that
}

// selection picks the events of one job. It goes through two lists side by side, in the order of time.
//
// The endpoint's deliveries give what failed or waits. A delivery is in the window if it is filed there, or if
// its record's timestamp is. So that list is read on past the window, up to when the job began to send.
//
// The tenant's events give what was missed, which has no delivery to find. They also lead to
// the deliveries that were first attempted so late that they are filed after the window.
type selection struct {
	store.ReplayRequest
	picker
	reach
	history     *history.History
	deliverFrom model.Millis        // the tenant's
	sentAhead   model.Place         // the deliveries up to here are left out; see ahead.go
	lacksEvents bool                // the history is behind; likewise
	undone      *model.Cancellation // that the request Undoes, or nil
}

// reach is how far past its window a job looks. It is stored.
type reach struct {
	// Began is when the history had caught up with the job. What the job itself adds is filed later.
	Began model.Millis `json:"began,omitempty"`
	// UpToNow marks a window that ends when the job was made. It also takes the events that a
	// recorder filed under its own clock while it caught up.
	UpToNow bool `json:"up_to_now,omitempty"`
}

func spanOf(from, to model.Millis) model.Span {
	return model.Span{Low: model.Place{At: from.Micros()}, High: model.Place{At: to.Micros()}, Rising: true, Limit: batchRows}
}

// span returns all that a job may look at.
func (r reach) span(request store.ReplayRequest) model.Span {
	return spanOf(request.From, max(request.To, r.Began))
}

// readsEvents reports whether a job needs more than the deliveries that failed or wait.
func readsEvents(r store.ReplayRequest) bool { return r.IncludeMissing || !r.OnlyFailed }

func (sel *selection) inWindow(at model.Millis) bool { return at >= sel.From && at < sel.To }

// coversDelivery reports whether the list of deliveries gives one that is in the window.
func (sel *selection) coversDelivery(d *history.Delivery) bool {
	if d.Status == model.DeliveryDelivered {
		return !sel.OnlyFailed && sel.inWindow(d.Filed())
	}
	return d.Filed() >= sel.From && (sel.inWindow(d.Filed()) || sel.inWindow(d.Timestamp()))
}

// takesByEvent reports whether a job sends a delivery of which only the event is in the window.
func (sel *selection) takesByEvent(d *history.Delivery) bool {
	wanted := !sel.OnlyFailed || d.Status != model.DeliveryDelivered
	return wanted && d.Filed() < sel.Began && !routing.TooEarly(d.Timestamp(), sel.deliverFrom)
}

// find returns the next candidates, with at most quota that are wanted, and where
// it stopped, which is nil at the job's end.
func (sel *selection) find(
	ctx context.Context, after model.Place, quota int,
) (found []candidate, through *model.Place, err error) {
	rest := sel.span(sel.ReplayRequest).Past(after)
	for range batchesPerStep {
		var some []candidate
		if some, through, err = sel.next(ctx, rest); err != nil {
			return nil, nil, err
		}
		for _, c := range some {
			if c.wanted {
				quota--
			}
			if quota < 0 {
				return found, &found[len(found)-1].place, nil
			}
			found = append(found, c)
		}
		if through == nil {
			break
		}
		rest = rest.Past(*through)
	}
	return found, through, nil
}

// next reads a batch of both lists, and stops where the first of them does.
func (sel *selection) next(ctx context.Context, rest model.Span) (found []candidate, through *model.Place, err error) {
	stopAt := func(p model.Place) {
		if p.Compare(rest.High) < 0 {
			rest.High, through = p, &p
		}
	}
	statuses := statusesOf(sel.ReplayRequest)
	if end := (model.Place{At: sel.To.Micros()}); !sel.OnlyFailed && rest.Low.Compare(end) < 0 {
		statuses = nil // past the window, those that were delivered are too many to go through
		stopAt(end)
	}
	events, err := sel.nextEvents(ctx, rest)
	if err != nil {
		return nil, nil, err
	}
	if len(events) == batchRows {
		stopAt(events[batchRows-1].Place)
	}
	var page paging.Page[history.Delivery, model.Place]
	if !sel.OnlyMissing {
		if page, err = sel.history.DeliveriesIn(ctx, sel.to.ID, statuses, rest); err != nil {
			return nil, nil, err
		}
	}
	if page.Next != nil {
		stopAt(*page.Next)
	}
	events = slices.DeleteFunc(events, func(e history.Event) bool {
		return e.Compare(rest.High) > 0 || !sel.coversEvent(&e) || !sel.takesType(e.Type)
	})
	if found, err = sel.ofDeliveries(ctx, page.Rows); err != nil {
		return nil, nil, err
	}
	others, err := sel.ofEvents(ctx, events)
	found = append(found, others...)
	slices.SortFunc(found, func(a, b candidate) int { return a.place.Compare(b.place) })
	for i := range found {
		c := &found[i]
		c.wanted = c.wanted && sel.takesLabels(&c.event)
		if c.wanted && c.event.ID != "" && sel.checkNotCancelled(&c.event, &c.delivery) != nil {
			c.wanted, c.cancelled = false, true
		}
	}
	return found, through, err
}

// undoes is true for every delivery, unless the job undoes a cancellation that cannot have covered it.
func (sel *selection) undoes(d *history.Delivery) bool {
	if sel.undone == nil {
		return true
	}
	s := d.Sendable()
	if !s.Stamp.IsRealTime() { // a node went by when it was queued, which a resend changes, and the history does not have
		s.Seen = sel.undone.To - 1
	}
	return sel.undone.Covers(s)
}

func (sel *selection) takesType(eventType string) bool {
	return sel.Types == nil || model.Matches(sel.Types, eventType)
}

func (sel *selection) takesLabels(e *history.Event) bool {
	return (sel.Channel == "" || slices.Contains(e.Channels(), sel.Channel)) && (sel.Tag == "" || slices.Contains(e.Tags(), sel.Tag))
}

// missesFrom returns the time from which an event with no delivery counts as missed.
func (sel *selection) missesFrom() model.Millis {
	if sel.OnlyMissing {
		return 0
	}
	return sel.to.Created
}

func (sel *selection) nextEvents(ctx context.Context, rest model.Span) ([]history.Event, error) {
	if !readsEvents(sel.ReplayRequest) {
		return nil, nil
	}
	if end := (model.Place{At: sel.To.Micros()}); !sel.UpToNow && end.Compare(rest.High) < 0 {
		rest.High = end
	}
	return sel.tenant.ByRecord(ctx, rest.Since(max(sel.missesFrom(), sel.deliverFrom).Micros()))
}

func (sel *selection) coversEvent(e *history.Event) bool {
	return sel.inWindow(e.Filed()) || sel.UpToNow && e.Filed() < sel.Began && e.Filed() != e.Timestamp()
}

func (sel *selection) ofDeliveries(ctx context.Context, deliveries []history.Delivery) (found []candidate, err error) {
	deliveries = slices.DeleteFunc(deliveries, func(d history.Delivery) bool {
		return !sel.coversDelivery(&d) || routing.TooEarly(d.Timestamp(), sel.deliverFrom) || d.Compare(sel.sentAhead) <= 0 ||
			!sel.takesType(d.EventType) || !sel.undoes(&d)
	})
	ids := make([]string, len(deliveries))
	for i := range deliveries {
		ids[i] = deliveries[i].EventID
	}
	copies, err := sel.tenant.Copies(ctx, ids...)
	for i := 0; i < len(deliveries) && err == nil; i++ {
		d := &deliveries[i]
		c := candidate{place: d.Place, delivery: *d, wanted: true}
		if sel.Fault != "" {
			c.wanted, err = sel.failedBy(ctx, d)
		}
		if c.wanted && err == nil { // with no event there is no body, which is counted
			c.event, err = sel.ofDelivery(ctx, copies, d)
		}
		found = append(found, c)
	}
	return found, err
}

func (sel *selection) failedBy(ctx context.Context, d *history.Delivery) (bool, error) {
	ofDelivery := func(a *history.Attempt) bool { return a.Endpoint == d.Endpoint }
	last, err := sel.tenant.EventAttempts(ctx, d.EventID, ofDelivery, model.Everything(1))
	return len(last.Rows) > 0 && last.Rows[0].Fault == sel.Fault, err
}

// ofEvents leaves out the events whose deliveries the other list gives.
func (sel *selection) ofEvents(ctx context.Context, events []history.Event) (found []candidate, err error) {
	eventIDs, deliveryIDs := make([]string, len(events)), make([]string, len(events))
	for i, e := range events {
		eventIDs[i], deliveryIDs[i] = e.ID, model.DeliveryID(sel.to.Tenant, e.ID, sel.to.ID)
	}
	deliveries, err := sel.history.DeliveriesByID(ctx, deliveryIDs...)
	if err != nil {
		return nil, err
	}
	copies, err := sel.tenant.Copies(ctx, eventIDs...)
	choices := map[string]choice{} // by id
	for i := 0; i < len(events) && err == nil; i++ {
		e := &events[i]
		d, routed := deliveries[deliveryIDs[i]]
		if routed && (sel.OnlyMissing || sel.coversDelivery(&d)) {
			continue
		}
		t, known := choices[e.ID]
		switch {
		case known:
		case routed && sel.takesByEvent(&d):
			t.event, err = sel.ofDelivery(ctx, copies, &d)
			t.at = t.event.At
			choices[e.ID] = t
		case !routed && sel.IncludeMissing && sel.missed(e):
			t, err = sel.chooseMissed(ctx, copies, e.ID)
			choices[e.ID] = t
		}
		found = append(found, candidate{place: e.Place, event: t.event, delivery: d, wanted: t.at == e.At})
	}
	return found, err
}

// choice says which event of an id a job sends, and when: once, as it comes to the copy that stands at this time.
type choice struct {
	event history.Event
	at    int64
}

// missed reports whether the endpoint should have had an event, given that it has no delivery.
func (sel *selection) missed(e *history.Event) bool {
	return sel.isRouted(e) && e.Filed() >= sel.missesFrom() && !routing.TooEarly(e.Timestamp(), sel.deliverFrom)
}

// chooseMissed sends the first event of an id even if only a later one is in the window.
func (sel *selection) chooseMissed(ctx context.Context, copies history.Copies, id string) (t choice, err error) {
	missedInWindow := func(e *history.Event) bool { return sel.missed(e) && sel.coversEvent(e) }
	covered, err := copies.Select(ctx, id, sel.From.Micros(), missedInWindow)
	if err != nil || len(covered) == 0 {
		return t, err
	}
	t.at = covered[0].At
	t.event, err = sel.first(ctx, copies, id, sel.missed)
	return t, err
}
