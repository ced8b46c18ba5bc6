package simulation

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// checkRequest judges a request as its receiver sees it.
func (w *world) checkRequest(n *node, e *endpoint, events int) {
	cfg := &w.machine.cfg
	limit := min(cmp.Or(e.terms.Policy.MaxConcurrency, cfg.MaxConcurrency), cmp.Or(e.terms.Tenant.Ceiling, cfg.MaxConcurrency))
	switch {
	case e.flying >= limit:
		w.fatalf("%s got more than its cap of %d", e.id, limit)
	case n.flying >= cfg.MaxInFlight:
		w.fatalf("the node has more than %d in flight", cfg.MaxInFlight)
	case events > max(1, e.terms.Policy.Batch.MaxEvents):
		w.fatalf("%s got %d events at once", e.id, events)
	}
	w.count("at cap", e.flying+1 == limit && limit > 1)
	w.count("full node", n.flying+1 >= cfg.MaxInFlight*2/3)
	w.count("batch", events > 1)
	w.checkRate(e)
}

// checkAttempt judges one event of a request.
func (w *world) checkAttempt(d *delivery, a *lanes.Attempt) {
	e := d.to
	w.checkOneRun(d, a)
	w.trace = w.trace*31 + uint64(w.now) + uint64(d.offset)
	switch {
	case !bytes.Equal(a.Run.Body, d.Body) || a.Run.EventID != d.EventID:
		w.fatalf("%s got another body or id for %s", e.id, d.EventID)
	case d.flying && !d.repeated:
		w.fatalf("%s got %s twice at once", e.id, d.EventID)
	case e.known.Status != model.StatusEnabled:
		w.fatalf("%s got a request while %s", e.id, e.known.Status)
	case w.now > max(d.Deadline, d.lastDeadline):
		w.fatalf("%s got %s past its deadline", e.id, d.EventID)
	case w.now < d.notBefore && !d.repeated && !d.byHand && !d.again:
		w.fatalf("%s got %s %v before its Retry-After", e.id, d.EventID, d.notBefore.Sub(w.now))
	}
	w.count("retry after", d.notBefore > 0)
	w.checkNotHeldBack(d)
	if a.Run.Sequence != "" {
		w.checkOrder(d)
	}
}

func (w *world) count(what string, happened bool) {
	if happened {
		w.seen[what]++
	}
}

// checkNotHeldBack sees that the types which a picky receiver refuses do not delay the one that it wants.
func (w *world) checkNotHeldBack(d *delivery) {
	const longest = 5 * time.Minute // the node may be down for some of it
	e := d.to
	otherCause := e.terms.Revision > 1 || e.terms.Policy.RateLimit > 0 || e.terms.Policy.Ordered || w.machine.cfg.MaxInFlight < 1000
	if e.kind != "picky" || d.EventType != wantedType || d.tried || otherCause {
		return
	}
	w.seen["wanted among refused"]++
	if waited := w.now.Sub(d.Made); waited > longest {
		w.fatalf("%s waited %v for its first attempt, though %s accepts its type", d.EventID, waited, e.id)
	}
}

func (w *world) checkRate(e *endpoint) {
	rate := e.terms.Policy.RateLimit
	if rate == 0 {
		return
	}
	period := time.Duration(float64(time.Second) * max(1, 1/rate))
	for len(e.starts) > 0 && w.now.Sub(e.starts[0]) >= period {
		e.starts = e.starts[1:]
	}
	e.starts = append(e.starts, w.now)
	if len(e.starts) > int(math.Ceil(rate)) {
		w.fatalf("%s got %d requests within %v, with a limit of %v a second", e.id, len(e.starts), period, rate)
	}
	w.count("at rate limit", len(e.starts) == int(rate))
}

// checkOrder allows duplicates. On one machine they must come before the next is tried.
func (w *world) checkOrder(d *delivery) {
	for place, other := range d.to.keys[d.Sequence] {
		if place < d.place && (!other.ended || other.flying && !other.repeated && !other.again) || place > d.place && other.tried && !d.repeated {
			w.fatalf("%s got %s out of order with %s", d.to.id, d.EventID, other.EventID)
		}
	}
	w.count("in order", d.place > 0)
}

// checkBounds runs when all that the scheduler has let go of is in a batch.
func (w *world) checkBounds(n *node) {
	cfg := &w.machine.cfg
	if queued := n.lanes.Stats().QueuedBytes; queued > cfg.QueueBytes || queued < 0 {
		w.fatalf("%d bytes are queued, with a budget of %d", queued, cfg.QueueBytes)
	}
	for _, e := range w.endpoints {
		if queued := e.inMemory - e.flyingRuns; queued > cfg.LaneQueue {
			w.fatalf("%s has %d queued, with a limit of %d", e.id, queued, cfg.LaneQueue)
		}
	}
}

// checkOutcomes judges what is published.
func (w *world) checkOutcomes(b *lanes.Batch) {
	dead := 0
	for i := range b.Outcomes {
		o := &b.Outcomes[i]
		w.record(o)
		for _, what := range []string{string(o.Kind), string(o.Health), string(o.Reason), string(o.Trigger)} {
			w.count(what, what != "")
		}
		e := w.byID[o.Endpoint]
		if o.Kind == model.OutcomeHealth {
			e.lastProbe = 0
		}
		if o.EventID == "" {
			continue
		}
		offset, _ := strconv.Atoi(o.EventID)
		d := w.topic[e.partition][offset]
		switch {
		case o.Status == model.DeliveryDelivered && !d.accepted:
			w.fatalf("%s is reported delivered, but %s never accepted it", d.EventID, e.id)
		case o.Kind == model.OutcomeDead:
			w.checkDead(d, o)
			dead++
		case o.Trigger == model.TriggerProbe:
			w.checkProbe(e, o)
		}
		w.noteOutcome(d, o)
		d.ended = d.ended || o.Kind == model.OutcomeDead || o.Status == model.DeliveryDelivered
	}
	if dead != len(b.Dead) {
		w.fatalf("%d deliveries failed, with %d dead letters", dead, len(b.Dead))
	}
}

func (w *world) checkDead(d *delivery, o *model.Outcome) {
	const (
		lastMargin = 12 * time.Minute // a last attempt is pulled in by this at most
		downtime   = 5 * time.Minute
	)
	switch {
	case d.to.kind == "healthy" || (d.to.kind == "slow" || d.to.kind == "metered") && d.to.terms.Revision == 1:
		w.fatalf("%s failed (%s), though %s accepts everything", d.EventID, o.Reason, d.to.id)
	case o.Time > max(d.Deadline, d.lastDeadline).Add(downtime) && !d.ended:
		w.fatalf("%s of %s failed %v after its deadline", d.EventID, d.to.id, o.Time.Sub(d.Deadline))
	case o.Reason == model.ReasonExpired && o.Time.Add(lastMargin) < d.Deadline && d.notBefore <= d.Deadline:
		w.fatalf("%s of %s expired %v before its deadline", d.EventID, d.to.id, d.Deadline.Sub(o.Time))
	}
}

func (w *world) checkProbe(e *endpoint, o *model.Outcome) {
	started := model.MillisOf(o.Result.StartedAt)
	if gap := started.Sub(e.lastProbe); e.lastProbe != 0 && e.terms.Renewed == 1 && gap < w.machine.cfg.ProbeInterval*8/10 {
		if e.wakes--; e.wakes < 0 {
			w.fatalf("%s got two probes within %v", e.id, gap)
		}
		w.seen["woken"]++
	}
	e.lastProbe = started
}

func (w *world) checkChanges(b *lanes.Batch) {
	for _, c := range b.Changes {
		d := w.deliveryOf(c.Run)
		switch {
		case c.Run.Unmatched():
		case c.Op == backlog.OpPut:
			d.storedNotBefore = c.Run.NotBefore
		case !d.ended && !takesItsPlace(b, c.Run):
			w.fatalf("%s of %s left the retry log before its last outcome was published", d.EventID, d.to.id)
		default:
			d.storedNotBefore = 0
		}
	}
}

// forgetNode excuses what a node cannot know once it has stopped.
func (w *world) forgetNode() {
	for _, e := range w.endpoints {
		e.flying, e.inMemory, e.lastProbe = 0, 0, 0
	}
	for _, records := range w.topic {
		for _, d := range records {
			if d != nil {
				d.flying, d.notBefore = false, d.storedNotBefore
				d.interrupted = true
			}
		}
	}
}

func (w *world) checkEnd() {
	n := w.machine.node
	w.commit(n)
	for p, records := range w.topic {
		for _, d := range records {
			if d != nil && d.of != nil {
				w.checkAnswered(d)
			} else if d != nil && !d.ended {
				w.fatalf("%s of %s (%s) was neither delivered nor failed", d.EventID, d.to.id, d.to.kind)
			}
		}
		if w.committed[p] != len(records) {
			w.fatalf("partition %d is committed to %d of %d", p, w.committed[p], len(records))
		}
	}
	if s := n.lanes.Stats(); n.log.Waiting() != 0 || s.QueuedBytes != 0 || s.MainSlots != 0 || s.SlowSlots != 0 {
		w.fatalf("all has ended, but the retry log holds %d and the scheduler %+v", n.log.Waiting(), s)
	}
}
