package intake

import (
	"context"
	"time"
	"unsafe"

	"hooklane/dataplane/catalog"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/stream"
	"hooklane/internal/trace"
	"hooklane/internal/window"
)

// expansion is an event on its way to its tenant's endpoints. The work can stop before any endpoint, and go on later.
type expansion struct {
	record      *stream.Record
	event       event.Event    // points into record
	typ         *contract.Type // nil if the catalog lacks it
	fingerprint fingerprint
	span        *trace.Intake // nil unless it is sampled

	// payloads makes the event's payload formats. It is created when needed, and points into its router's buffer.
	payloads *contract.Event
	// unpaid is the time that decoding and validating have taken, until its tenant is charged for that.
	unpaid time.Duration

	endpoints []*catalog.Endpoint // the endpoints that are still to be considered
	matched   bool
	filtered  bool   // an endpoint's filter left it out
	disabled  bool   // an endpoint that subscribes to it is disabled
	paced     bool   // some of its deliveries were beyond its tenant's allowance
	result    string // what became of it; empty until that is settled
}

func (x *expansion) finished() bool { return x.result != "" }

func (x *expansion) whyUnmatched() (model.Routing, model.Reason) {
	switch {
	case x.filtered:
		return model.RoutingFiltered, ""
	case x.disabled:
		return model.RoutingUnmatched, model.ReasonDisabled
	default:
		return model.RoutingUnmatched, ""
	}
}

// bytes returns the size of the event, which for a decoded one is not that of its record.
func (x *expansion) bytes() int { return max(len(x.record.Value), x.event.Bytes()) }

// forgetEvent lets go of the record and of all that was made from it, until reopen.
func (x *expansion) forgetEvent() { x.record, x.event, x.payloads = nil, event.Event{}, nil }

// reopen reads the event again, from a copy of its record. It fails only if ctx ends, since the same bytes were read before.
func (rt *router) reopen(ctx context.Context, x *expansion, copied *stream.Record) error {
	x.record = copied
	return rt.parse(ctx, x)
}

// selects reports whether an endpoint subscribes to the event.
func (x *expansion) selects(to *catalog.Endpoint) bool {
	e := routing.Event{Endpoint: x.event.Endpoint, Type: x.event.Type, Channels: x.event.Channels}
	return routing.Selects(e, to.ID, to.Events, to.Channels)
}

// expand makes deliveries until the event is finished, or the budget is spent.
func (rt *router) expand(ctx context.Context, x *expansion, b *budget) (done bool, err error) {
	if x.finished() {
		return true, rt.submitIfFull(ctx)
	}
	r, e := x.record, &x.event
	d := routing.NewDelivery(model.OriginEvent, e, model.MillisOf(r.Time), rt.now, rt.cfg.RetryWindow)
	cost := window.Cost(x.bytes())
	for ; len(x.endpoints) > 0; x.endpoints = x.endpoints[1:] {
		to := x.endpoints[0]
		if !x.selects(to) {
			continue
		}
		if !to.Status.Collects() {
			x.disabled = true
			continue
		}
		if !b.permits(cost) {
			return false, nil
		}
		routing.Address(&d, to.ID, to.Revision, to.Placement.Moves, &to.Policy, e.OrderingKey)
		if !rt.fill(&d, x, to, b) {
			rt.filtered.Inc()
			x.filtered = true
			continue
		}
		rt.add(&d, to.Placement.Partition, x, b)
		if err := rt.submitIfFull(ctx); err != nil {
			return false, err
		}
	}
	if !x.matched {
		rt.finish(x, rt.unmatched)
		routed, reason := x.whyUnmatched()
		rt.reportUnrouted(x, routed, reason)
		return true, rt.submitIfFull(ctx)
	}
	rt.finish(x, rt.routed)
	// The event is remembered only now. Otherwise an event that is interrupted and read again would count as a repeat.
	if rt.repeats.add(rt.now, x.fingerprint, !x.paced) {
		rt.evictions.Inc()
	}
	return true, nil
}

// fill gives d the body in an endpoint's payload format, and reports whether the endpoint's filter takes the event.
func (rt *router) fill(d *model.Delivery, x *expansion, to *catalog.Endpoint, b *budget) (taken bool) {
	e := &x.event
	// A raw event needs a spare envelope, which Fill must cut down unless the envelope is bare already.
	asWritten := x.payloads == nil && x.typ == nil && to.CompiledFormat == nil && (e.Wrapped() || e.Bare())
	if asWritten {
		if d.Body == nil {
			rt.fillAsWritten(d, x.record, e)
		}
		return true
	}
	began := time.Now()
	taken = rt.payloadsOf(x).Fill(d, to.CompiledFormat)
	b.payForTime(time.Since(began))
	return taken
}

func (rt *router) add(d *model.Delivery, partition int32, x *expansion, b *budget) {
	d.Trace = x.span.Delivery()
	if d.Sequence != "" {
		rt.batch.ordered = append(rt.batch.ordered, orderedDelivery{len(rt.batch.out.Records()), d.Endpoint, d.Moves})
	}
	rt.batch.out.AddTo(rt.cfg.Names.Deliveries, partition, d.Endpoint, d.Append)
	rt.deliveries.Inc()
	x.matched = true
	if cost := window.Cost(len(d.Body)); b.payForDelivery(cost) {
		x.paced = true
		rt.cfg.Window.Pace(&rt.batch.paced, rt.batch.out.Records(), cost)
	}
}

// payloadsOf uses the router's one buffer, so the result is valid until the router's next event.
func (rt *router) payloadsOf(x *expansion) *contract.Event {
	if x.payloads == nil {
		content := x.event.Content(rt.body, x.record.Time)
		rt.body = content.Envelope
		x.payloads = contract.NewEvent(x.typ, content, rt.cfg.MaxEventBytes)
	}
	return x.payloads
}

// fillAsWritten is contract.Event.Fill with no allocation, for an event that no event type or payload format changes.
func (rt *router) fillAsWritten(d *model.Delivery, r *stream.Record, e *event.Event) {
	if e.Wrapped() {
		rt.body = e.AppendBody(rt.body[:0], r.Time)
		d.Body = rt.body
		return
	}
	content := e.Content(rt.body, r.Time)
	rt.body, d.Body = content.Envelope, content.Payload
	d.Envelope = unsafe.String(unsafe.SliceData(rt.body), len(rt.body)) // d is encoded before the buffer is used again
}
