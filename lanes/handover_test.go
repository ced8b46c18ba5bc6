package lanes_test

import (
	"slices"
	"testing"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

func partitionOne(p int32) bool { return p == 1 }

func TestHoldParksTheQueuesOfItsPartitionsOnly(t *testing.T) {
	r := newRig(t)
	held, late, other := r.endpoint(replies(200)), r.endpoint(replies(200)), r.endpoint(replies(200))
	held.partition, late.partition = 1, 1
	held.offer(10)
	other.offer(10)
	r.pass(0)
	r.Hold(r.now, partitionOne)
	late.offer(1)
	equal(t, "held attempts in flight", r.HeldInFlight(), true)
	r.pass(100 * ms)
	equal(t, "held attempts in flight once answered", r.HeldInFlight(), false)
	r.pass(minute)
	same(t, "delivered", []int{held.delivered(), late.delivered(), other.delivered()}, 4, 0, 10)
	equal(t, "settled", len(r.settled), 21)

	r.Hold(r.now, nil)
	r.pass(second)
	same(t, "delivered after the hold", []int{held.delivered(), late.delivered()}, 10, 1)
}

func TestReleaseSettlesAttemptsInFlightAndIgnoresTheirResults(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(2, answersIn(200, 10*second), replies(200)))
	e.partition = 1
	e.trickle(2, ms)
	r.Hold(r.now, partitionOne)
	r.Release(r.now)
	r.pass(minute)
	same(t, "settled", r.settled, 0, 1)
	equal(t, "in the log", r.log.Waiting(), 2)
	equal(t, "delivered", e.delivered(), 0)
	equal(t, "slots", r.Stats().MainSlots+r.Stats().SlowSlots, 0)

	r.crash(0)
	r.pass(minute)
	equal(t, "requests", len(e.sent), 4)
	equal(t, "delivered by the next owner", e.delivered(), 2)
	equal(t, "left in the log", r.log.Waiting(), 0)
}

func TestAbandonWritesNothing(t *testing.T) {
	r := newRig(t)
	lost, kept := r.endpoint(answersIn(500, second)), r.endpoint(replies(200))
	lost.partition = 1
	lost.offer(10)
	kept.offer(10)
	r.pass(0)
	r.Abandon(partitionOne)
	r.pass(minute)
	same(t, "requests", []int{len(lost.sent), len(kept.sent)}, 4, 10)
	equal(t, "settled", len(r.settled), 10)
	equal(t, "in the log", r.log.Waiting(), 0)
	equal(t, "queued", r.Stats().QueuedBytes, 0)
}

func TestARetryKeepsItsTimeAndStepAcrossACrash(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(answersIn(500, second))
	e.trickle(1, 5*second)
	r.crash(second)
	r.pass(5 * minute)
	same(t, "gaps", e.gaps(), 16*second, 121*second)
	equal(t, "attempt number", e.sent[2].number, 3)
}

func TestTheLearnedCapSurvivesARestart(t *testing.T) {
	r := newRig(t, noSlowStart)
	e := r.endpoint(first(6, answersIn(429, second), answersIn(200, second)))
	e.offer(500)
	r.pass(2 * second)
	r.restart(second)
	same(t, "in flight", e.watch(3, second), 25, 25, 26)
}

func TestARestartDoesNotStormFailingEndpoints(t *testing.T) {
	r := newRig(t)
	for range 30 {
		r.endpoint(nil).fail(10)
	}
	for _, e := range r.endpoints {
		e.sent = nil
	}
	r.crash(10 * minute)
	r.pass(minute)
	perTenSeconds := make([]int, 7)
	for _, e := range r.endpoints {
		between(t, "requests in the first minute", len(e.sent), 1, 2)
		perTenSeconds[r.now.Sub(e.sent[0].at)/(10*second)]++
	}
	between(t, "most first probes in ten seconds", slices.Max(perTenSeconds), 5, 12)
}

func TestAFixMadeWhileTheNodeWasDownProbesAtOnce(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(5)
	e.settings.Revision, e.settings.Renewed, e.receiver = 2, 2, replies(200)
	r.crash(second)
	e.await(model.Recovering, 100*ms)
}

func TestALateStoredHealthKeepsTheClockOfDisabling(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(5)
	long := model.Health{State: model.Failing, FirstFailure: r.now.Add(-73 * hour), LastFailure: r.now, Renewed: 1}
	r.Restore(r.now, backlog.Contents{Health: []backlog.HealthUpdate{{Endpoint: e.id, Health: long}}})
	r.until(2*minute, func() bool {
		return slices.ContainsFunc(e.outcomes, func(o model.Outcome) bool { return o.Kind == model.OutcomeDisable })
	})
}

func TestARevisionThatNeverComesIsNotAwaitedForEver(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	r.Offer(r.now, &backlog.Run{Delivery: model.Delivery{Endpoint: e.id, Revision: 101, Made: r.now, Deadline: r.now.Add(hour)}})
	r.pass(4 * minute)
	equal(t, "requests while it may yet come", len(e.sent), 0)
	r.pass(2 * minute)
	equal(t, "delivered", e.delivered(), 1)
}
