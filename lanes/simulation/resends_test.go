package simulation

import (
	"slices"
	"strconv"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// resent is what the checks remember of a delivery for the sake of its resends.
type resent struct {
	of *delivery // set if this is the record of a resend

	// As the history has them.
	recorded         bool
	recordedAttempts int

	attempts     int
	lastAnswer   model.Millis // of the receiver, or the time of a dead letter
	deliveredBy  int          // the number of the latest attempt that was reported as a success
	lastDeadline model.Millis // of the latest resend
	wanted       bool         // someone asked for it who may have known of its success
	byHand       bool
	again        bool // a run of it has begun after it ended
	interrupted  bool // a node has stopped since it was made
}

// deliveryOf returns the delivery that a run is of, whichever record made the run.
func (w *world) deliveryOf(run *backlog.Run) *delivery {
	offset, _ := strconv.Atoi(run.EventID)
	return w.topic[run.Partition][offset]
}

// planResends has some deliveries asked for again: while in flight, while waiting, or long after.
func (w *world) planResends(d *delivery) {
	if !w.oneIn(6) {
		return
	}
	wait := w.upTo(pick(w, time.Second, 20*time.Second, time.Hour, 30*time.Hour))
	for range pick(w, 1, 1, 2, 3) {
		w.after(wait+w.upTo(pick(w, 10*time.Millisecond, time.Minute)), func() { w.resend(d) })
	}
}

// resend reads the history, and writes its record a little later.
func (w *world) resend(d *delivery) {
	e := d.to
	if !d.recorded || !e.terms.Status.Collects() || w.now > epoch.Add(threeDays) {
		return
	}
	record := &delivery{Delivery: d.Delivery, to: e, resent: resent{of: d}}
	record.Origin, record.Sequence, record.Prior = pick(w, model.OriginResend, model.OriginReplay), "", d.recordedAttempts
	record.Revision, record.Made, record.Deadline = e.terms.Revision, w.now, w.now.Add(e.window)
	d.byHand = d.byHand || record.Origin == model.OriginResend
	d.wanted = d.wanted || d.byHand || d.deliveredBy > 0
	d.lastDeadline = record.Deadline
	w.after(w.upTo(pick(w, 10*time.Millisecond, 5*time.Second)), func() {
		record.offset = len(w.topic[e.partition])
		w.topic[e.partition] = append(w.topic[e.partition], record)
	})
}

// noteOffer excuses the copies that a record can cause when it is read a second time.
func (w *world) noteOffer(n *node, record *delivery) {
	if d := record.of; d != nil {
		d.repeated = d.repeated || record.offered
		d.to.wakes++
	} else {
		record.repeated = record.offered && (n.mirror != nil || record.lastDeadline != 0)
	}
	record.offered = true
}

func (w *world) noteOutcome(d *delivery, o *model.Outcome) {
	d.recorded, d.recordedAttempts = true, max(d.recordedAttempts, o.Attempts)
	if o.Status == model.DeliveryDelivered {
		d.deliveredBy = o.Attempts
	}
	if o.Kind == model.OutcomeDead {
		d.lastAnswer = max(d.lastAnswer, o.Time)
	}
}

// checkOneRun would notice a second run of a delivery by its numbers, or by its leaving the sequence.
func (w *world) checkOneRun(d *delivery, a *lanes.Attempt) {
	run := a.Run
	newRun := run.Origin != model.OriginEvent && !run.Original
	d.again = d.again || newRun
	w.count("run again", newRun)
	w.count("brought forward", run.Original)
	w.count("brought forward in order", run.Original && run.Sequence != "" && d.place > 0)
	switch {
	case newRun && !d.ended && !d.repeated:
		w.fatalf("%s of %s has a second run beside its first", d.EventID, d.to.id)
	case d.interrupted:
	case a.Number != d.attempts+1:
		w.fatalf("%s of %s has attempt %d after %d", d.EventID, d.to.id, a.Number, d.attempts)
	case d.accepted && !d.wanted:
		w.fatalf("%s got %s again, from a replay that had not seen its success", d.to.id, d.EventID)
	}
}

// takesItsPlace reports whether a batch stores another run of the same event.
func takesItsPlace(b *lanes.Batch, run *backlog.Run) bool {
	return slices.ContainsFunc(b.Changes, func(c backlog.Change) bool {
		return c.Op == backlog.OpPut && c.Run.Endpoint == run.Endpoint && c.Run.EventID == run.EventID && !c.Run.Unmatched()
	})
}

// checkAnswered runs at the end, when no resend may have come to nothing.
func (w *world) checkAnswered(record *delivery) {
	d := record.of
	switch {
	case d.lastAnswer >= record.Made:
	case d.accepted && d.attempts > record.Prior:
		w.seen["overtaken"]++
	default:
		w.fatalf("the resend of %s to %s at offset %d came to nothing", d.EventID, d.to.id, record.offset)
	}
}
