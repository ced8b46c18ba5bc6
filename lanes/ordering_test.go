package lanes_test

import (
	"testing"

	"hooklane/internal/model"
)

func TestAKeySendsOneAtATimeInOrder(t *testing.T) {
	e := newRig(t).endpoint(replies(200))
	e.offerKeys("a", "a", "b", "a", "b")
	same(t, "in flight in each round", e.watch(4, 100*ms), 2, 2, 1, 0)
	same(t, "sent", e.offsetsSent(), 0, 2, 1, 4, 3)
}

func TestAStuckKeyHoldsOnlyItselfUntilItsDeadLetter(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(refuses(0))
	e.settings.Policy.Schedule = waits(minute)
	e.offerKeys("stuck", "stuck", "free", "free")
	r.pass(minute)
	same(t, "sent", e.offsetsSent(), 0, 2, 3)
	r.pass(second)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
	same(t, "sent", e.offsetsSent(), 0, 2, 3, 0, 1)
}

func TestOrderHoldsAcrossACrash(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.offerKeys("", "", "")
	r.pass(150 * ms)
	r.crash(second)
	e.offerKeys("")
	r.pass(second)
	same(t, "sent", e.offsetsSent(), 0, 1, 1, 2, 3)
}

func TestProbesAreAmongTheHeadsOfKeys(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(replies(500))
	e.offerKeys("a", "b", "c", "d", "e", "e", "a")
	e.fail(0)
	r.pass(4 * minute)
	same(t, "probes", e.offsetsSent(), 0, 4, 0, 4)
}

func TestAKeyExpiresUpToItsFirstLiveRun(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.revise(model.StatusPaused)
	e.offerKeys("a", "a", "a")
	r.pass(hour)
	e.offerKeys("a", "a")
	r.pass(71*hour + minute)
	equal(t, "dead letters", len(e.dead), 3)
	e.renew()
	r.pass(second)
	same(t, "sent", e.offsetsSent(), 3, 4)
}
