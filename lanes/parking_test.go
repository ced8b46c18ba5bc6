package lanes_test

import (
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestADeliveryThatSucceedsAtOnceIsNeverStored(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.offer(1)
	r.pass(99 * ms)
	equal(t, "stored", r.log.Waiting(), 0)
	same(t, "settled while in flight", r.settled)
	r.pass(ms)
	same(t, "settled", r.settled, 0)
	equal(t, "trigger", e.outcomes[0].Trigger, model.TriggerEvent)
}

func TestALaneParksWhatIsOverItsQueueLimit(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.offer(2003)
	r.pass(0)
	equal(t, "parked", e.parked(), 3)
	same(t, "settled", r.settled, 2000, 2001, 2002)
	r.pass(10 * second)
	equal(t, "delivered", e.delivered(), 2003)
	equal(t, "left in the log", r.log.Waiting(), 0)
}

func TestALaneParksWhenItsOldestHasWaitedThirtySeconds(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(answersIn(200, 4*second))
	e.settings.Policy.MaxConcurrency = 1
	e.offer(20)
	r.pass(30*second - ms)
	equal(t, "parked early", e.parked(), 0)
	r.pass(ms)
	equal(t, "parked", e.parked(), 12)
	r.pass(minute)
	equal(t, "delivered", e.delivered(), 20)
	equal(t, "parkings reported in all", e.parked(), 12)
	equal(t, "settled", len(r.settled), 20)
}

func TestANodeOverItsByteBudgetParksTheLargestQueue(t *testing.T) {
	const budget = 1 << 20
	r := newRig(t, func(c *lanes.Config) { c.QueueBytes = budget })
	small, large := r.endpoint(replies(200)), r.endpoint(replies(200))
	small.body, large.body = make([]byte, 10<<10), make([]byte, 10<<10)
	small.offer(20)
	large.offer(200)
	r.pass(0)
	equal(t, "parked of the small queue", small.parked(), 0)
	equal(t, "parked of the large queue", large.parked(), 196)
	between(t, "queued bytes", r.Stats().QueuedBytes, 1, budget)
}

func TestReadingAheadKeepsWithinTheByteBudget(t *testing.T) {
	const budget = 1 << 20
	r := newRig(t, func(c *lanes.Config) { c.QueueBytes = budget })
	e := r.endpoint(replies(200))
	e.body = make([]byte, 10<<10)
	e.offer(200)
	r.until(10*second, func() bool {
		between(t, "queued bytes", r.Stats().QueuedBytes, 0, budget)
		return e.delivered() == 200
	})
	equal(t, "queued bytes at the end", r.Stats().QueuedBytes, 0)
}

func TestAPausedEndpointCollectsWhileDeadlinesRun(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.revise(model.StatusPaused)
	e.trickle(2, 36*hour+second)
	same(t, "dead letters", e.reasons(), model.ReasonExpired)
	same(t, "sent while paused", e.offsetsSent())
	e.renew()
	r.pass(0)
	same(t, "sent on resuming", e.offsetsSent(), 1)
}

func TestANodeBehindOnConfigWaitsForTheRevision(t *testing.T) {
	for name, known := range map[string]lanes.Settings{
		"unknown":  {},
		"enabled":  {Revision: 1, Status: model.StatusEnabled},
		"disabled": {Revision: 1, Status: model.StatusDisabled},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(replies(200))
			e.settings.Revision = 2
			run, current := e.newRun(), e.settings
			e.settings = known
			r.Offer(r.now, run)
			r.pass(4 * minute)
			equal(t, "requests and dead letters", len(e.sent)+len(e.dead), 0)
			same(t, "settled by parking", r.settled, 0)
			e.settings = current
			r.Refresh(r.now, e.id)
			r.pass(second)
			equal(t, "delivered", e.delivered(), 1)
		})
	}
}

func TestIdleLanesAreForgottenUnlessTheyKnowSomething(t *testing.T) {
	r := newRig(t)
	healthy, paused, failing := r.endpoint(replies(200)), r.endpoint(replies(200)), r.endpoint(nil)
	failing.settings.Policy.Schedule = waits()
	failing.fail(5)
	paused.revise(model.StatusPaused)
	paused.offer(1)
	healthy.offer(1)
	r.pass(minute)
	equal(t, "healthy lanes", r.Stats().Lanes[model.Healthy], 2)
	r.pass(2 * hour)
	equal(t, "healthy lanes after two hours", r.Stats().Lanes[model.Healthy], 1)
	equal(t, "failing lanes", r.Stats().Lanes[model.Failing], 1)

	failing.revise(model.StatusDeleted)
	paused.renew()
	healthy.offer(1)
	r.pass(minute)
	equal(t, "delivered", healthy.delivered()+paused.delivered(), 3)
	r.crash(0)
	equal(t, "failing lanes once deleted", r.Stats().Lanes[model.Failing], 0)
}

func TestQueuesThatStopTogetherAreParkedBitByBit(t *testing.T) {
	r := newRig(t)
	for range 40 {
		e := r.endpoint(answersIn(200, hour))
		e.body = make([]byte, 10<<10)
		e.offer(54)
	}
	r.pass(30 * second)
	between(t, "parked at once", int(r.log.Waiting()), 50, 300)
	r.pass(3 * second)
	equal(t, "parked in the end", r.log.Waiting(), 40*50)
}
