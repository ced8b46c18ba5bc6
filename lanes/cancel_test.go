package lanes_test

import (
	"cmp"
	"slices"
	"strconv"
	"testing"

	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

// operator makes and undoes cancellations for all the endpoints of a rig.
type operator struct {
	rig   *rig
	index cancellation.Index
}

// cancel covers some events, or all if it is given none.
func (o *operator) cancel(events ...int) cancellation.Rule {
	c := &model.Cancellation{To: model.Never, Created: o.rig.now, Expires: model.Never}
	for _, event := range events {
		c.EventIDs = append(c.EventIDs, strconv.Itoa(event))
	}
	slices.Sort(c.EventIDs)
	return o.put("", c)
}

func (o *operator) undo(rule cancellation.Rule) {
	undone := *rule.Cancellation
	undone.Undone = o.rig.now
	o.put(rule.ID, &undone)
}

func (o *operator) put(id string, c *model.Cancellation) cancellation.Rule {
	revision := o.index.Revision() + 1
	rule := cancellation.Rule{ID: cmp.Or(id, strconv.FormatInt(revision, 10)), Revision: revision, Cancellation: c}
	o.index.Put(rule)
	for i := range len(o.rig.endpoints) {
		e := o.rig.endpoints["we_"+strconv.Itoa(i)]
		e.settings.CancelledAt, e.settings.Cancellations = o.index.Latest(e.settings.TenantID), &o.index
		o.rig.Refresh(o.rig.now, e.id)
	}
	return rule
}

func newOperator(t *testing.T, answer receiver) (*rig, *endpoint, *operator) {
	r := newRig(t, noJitter)
	return r, r.endpoint(answer), &operator{rig: r}
}

func (e *endpoint) eventsCancelled() (events []string) {
	for _, o := range e.reported(model.OutcomeCancelled) {
		events = append(events, o.EventID)
	}
	slices.Sort(events)
	return events
}

func TestACoveredRunEndsWhenItIsOffered(t *testing.T) {
	r, e, op := newOperator(t, replies(200))
	op.cancel(0)
	op.put("", &model.Cancellation{EventIDs: []string{"1"}, To: model.Never, Erases: true})
	e.offer(3)
	e.resend(0, model.OriginResend, 0)
	r.pass(second)
	same(t, "sent", e.offsetsSent(), 2)
	same(t, "cancelled", e.eventsCancelled(), "0", "0", "1")
	cancelled := e.reported(model.OutcomeCancelled)
	same(t, "why", []model.Reason{cancelled[0].Reason, cancelled[1].Reason}, model.ReasonCancelled, model.ReasonErased)
	equal(t, "records settled", len(r.settled), 4)
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestACancellationEmptiesTheQueuesButLetsRequestsFinish(t *testing.T) {
	for code, cancelled := range map[int]int{200: 6, 500: 10, 410: 10} {
		r, e, op := newOperator(t, replies(code))
		e.offer(10)
		r.pass(0)
		op.cancel()
		r.pass(hour)
		same(t, "sent", e.offsetsSent(), 0, 1, 2, 3)
		equal(t, "cancelled", len(e.eventsCancelled()), cancelled)
		equal(t, "dead letters", len(e.dead), 0)
		equal(t, "records settled", len(r.settled), 10)
	}
}

func TestABatchLeavesOutWhatWasCancelledWhileItGathered(t *testing.T) {
	r, e, op := newOperator(t, replies(200))
	e.settings.Policy.Batch.MaxEvents, e.settings.Policy.Batch.MaxWait = 10, model.Duration(second)
	e.offer(4)
	r.pass(500 * ms)
	op.cancel(0, 2)
	r.pass(minute)
	same(t, "delivered", e.eventsDelivered(), "1", "3")
}

func TestALaneGoesOnAfterTheRunThatWaitedForBytesIsCancelled(t *testing.T) {
	r, e, op := newOperator(t, answersIn(200, second))
	e.body = make([]byte, 20<<20)
	e.offer(4)
	r.pass(0)
	sent := len(e.sent)
	between(t, "large bodies in flight", sent, 1, 3)
	op.cancel(0, 1, 2, 3)
	r.pass(minute)
	e.body = []byte(`{}`)
	e.offer(1)
	r.pass(0)
	same(t, "sent afterwards", e.offsetsSent()[sent:], 4)
}

func TestASearchEndsTheRunsThatWait(t *testing.T) {
	for name, events := range map[string][]int{"some events": {7, 299}, "all events": nil} {
		t.Run(name, func(t *testing.T) {
			r, e, op := newOperator(t, replies(200))
			e.settings.Status, e.body = model.StatusPaused, make([]byte, 10_000)
			e.offer(300)
			r.pass(minute)
			op.cancel(events...)
			r.pass(second)
			want := cmp.Or(len(events), 300)
			equal(t, "cancelled", len(e.eventsCancelled()), want)
			equal(t, "waiting", int(r.log.Waiting()), 300-want)
			e.renew()
			r.pass(hour)
			equal(t, "delivered", e.delivered(), 300-want)
		})
	}
}

func TestManyLanesShareThePaceOfTheirSearches(t *testing.T) {
	const count, runs = 20, 500 // about 12 MB to read
	r, _, op := newOperator(t, nil)
	for range count {
		e := r.endpoint(nil)
		e.settings.Status, e.body = model.StatusPaused, make([]byte, 200)
		e.offer(runs)
	}
	r.pass(minute)
	op.cancel()
	replies, err := r.log.Exchange(&r.Ready(r.now).Exchange)
	r.must(err)
	readBytes := 0
	for i := range replies {
		readBytes += replies[i].Found.ReadBytes
	}
	between(t, "bytes that one exchange reads", readBytes, 1, 5<<20)
	r.Advance(r.now, replies)
	r.pass(2 * second)
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestTheFollowersOfACancelledRunKeepTheirOrder(t *testing.T) {
	r, e, op := newOperator(t, refuses(0))
	e.settings.Policy.Schedule = waits(hour)
	e.offerKeys("a", "a", "a", "a", "a")
	r.pass(second)
	op.cancel(2)
	r.pass(second)
	same(t, "sent while the first waits", e.offsetsSent(), 0)
	op.cancel(0, 4)
	r.pass(second)
	same(t, "sent", e.offsetsSent(), 0, 1, 3)
	same(t, "cancelled", e.eventsCancelled(), "0", "2", "4")
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestNoCancelledRunIsAProbe(t *testing.T) {
	r, e, op := newOperator(t, nil)
	e.fail(6)
	op.cancel(0, 1, 2, 4, 5)
	r.pass(5 * minute)
	same(t, "probes", slices.Compact(e.offsetsSent()), 3)
	equal(t, "health", e.health(), model.Failing)
}

func TestACancellationMadeWhileTheNodeWasDownHolds(t *testing.T) {
	r, e, op := newOperator(t, first(3, replies(500), replies(200)))
	e.offer(3)
	r.pass(second)
	r.Hold(r.now, func(int32) bool { return true })
	op.cancel(0, 2)
	r.crash(hour)
	r.pass(minute)
	same(t, "sent", e.offsetsSent(), 0, 1, 2, 1)
	same(t, "cancelled", e.eventsCancelled(), "0", "2")
}

func TestAResendDoesNotBringACancelledRunForward(t *testing.T) {
	r, e, op := newOperator(t, replies(500))
	e.offer(1)
	r.pass(second)
	e.resend(0, model.OriginResend, 1)
	op.cancel(0)
	r.pass(hour)
	same(t, "attempts", e.numbersSent(), 1)
	equal(t, "the last status", e.outcomes[len(e.outcomes)-1].Status, model.DeliveryCancelled)
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestAnUndoKeepsTheRunsThatASearchHasBorrowed(t *testing.T) {
	r, e, op := newOperator(t, replies(200))
	e.settings.Status = model.StatusPaused
	e.offerKeys("a", "a", "a")
	r.pass(second)
	rule := op.cancel()
	lent, err := r.log.Exchange(&r.Ready(r.now).Exchange)
	r.must(err)
	equal(t, "borrowed", len(lent[0].Found.Runs), 3)
	op.undo(rule)
	r.Advance(r.now, lent)
	e.renew()
	r.pass(minute)
	same(t, "sent", e.offsetsSent(), 0, 1, 2)
	same(t, "cancelled", e.eventsCancelled())
}

func TestAnUndoLeavesAnOverlappingCancellationInForce(t *testing.T) {
	r, e, op := newOperator(t, replies(200))
	op.cancel(1)
	all := op.cancel()
	e.offer(2)
	op.undo(all)
	e.resend(0, model.OriginReplay, 0)
	e.resend(1, model.OriginReplay, 0)
	r.pass(minute)
	same(t, "delivered", e.eventsDelivered(), "0")
}
