package lanes_test

import (
	"testing"

	"hooklane/internal/model"
)

func (e *endpoint) offerAgain(n int, origin model.Origin, prior int) {
	for range n {
		run := e.newRun()
		run.Origin, run.Prior = origin, prior
		e.rig.Offer(e.rig.now, run)
	}
}

func TestLiveTrafficNeverWaitsForAReplay(t *testing.T) {
	r := newRig(t, noSlowStart)
	e := r.endpoint(answersIn(200, second))
	e.offerAgain(1500, model.OriginReplay, 0)
	r.pass(10 * ms)
	for range 600 { // for longer than replays may stay in memory
		e.offer(1)
		r.pass(0)
		equal(t, "the latest request", e.sent[len(e.sent)-1].offset, r.offset-1)
		r.pass(100 * ms)
	}
	r.pass(minute)
	equal(t, "delivered", e.delivered(), 2100)
}

func TestAFurtherRunCountsOnFromTheLast(t *testing.T) {
	for origin, trigger := range map[model.Origin]model.Trigger{model.OriginResend: model.TriggerResend, model.OriginReplay: model.TriggerReplay} {
		r := newRig(t)
		e := r.endpoint(first(1, replies(500), replies(200)))
		e.offerAgain(1, origin, 7)
		r.pass(second)
		r.restart(minute)
		r.pass(second)
		attempts := e.reported(model.OutcomeAttempt)
		same(t, "numbers", []int{e.sent[0].number, e.sent[1].number}, 8, 9)
		same(t, "triggers", []model.Trigger{attempts[0].Trigger, attempts[1].Trigger}, trigger, model.TriggerRetry)
	}
}
