package lanes_test

import (
	"slices"
	"testing"

	"hooklane/lanes"
)

// pools gives the main and the slow pool this many slots each.
func pools(slots int, reserve float64) func(*lanes.Config) {
	return func(c *lanes.Config) {
		c.MaxInFlight, c.SlowShare, c.Reserve = 2*slots, 0.5, reserve
		c.MaxConcurrency, c.StartConcurrency = 1000, 1000
	}
}

func (r *rig) slots() []int { return []int{r.Stats().MainSlots, r.Stats().SlowSlots} }

func TestTenantsTakeTurnsByWeightAndTheirLanesInRotation(t *testing.T) {
	r := newRig(t, pools(200, 0))
	heavy := r.endpoint(replies(200))
	heavy.settings.Tenant.Weight = 3
	heavy.offer(2000)
	var light [3]*endpoint
	for i := range light {
		light[i] = r.endpoint(replies(200))
		light[i].settings.TenantID = "light"
		light[i].offer(1000)
	}
	r.pass(900 * ms) // ten rounds of 200
	between(t, "turns of the tenant with weight 3", len(heavy.sent), 1470, 1530)
	for _, e := range light {
		between(t, "turns of one of the other tenant's three lanes", len(e.sent), 160, 175)
	}
}

func TestFreshAndDueShareTheCap(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(first(3, replies(500), replies(200)))
	e.settings.Policy.MaxConcurrency = 1
	e.offer(3)
	r.pass(second)
	e.receiver = first(1, answersIn(200, 15*second), replies(200)) // meanwhile the retries fall due
	e.offer(4)
	equal(t, "most in flight", slices.Max(e.watch(170, 100*ms)), 1)
	same(t, "sent", e.offsetsSent(), 0, 1, 2, 3, 0, 4, 1, 5, 2, 6)
}

func TestAHangMovesItsLaneToTheSlowPoolAfterTwoSeconds(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, answersIn(200, 3*second), replies(200)))
	e.offer(1)
	r.pass(2*second - ms)
	same(t, "main and slow slots", r.slots(), 1, 0)
	r.pass(ms)
	same(t, "main and slow slots", r.slots(), 0, 1)
	r.pass(second)
	e.trickle(1, second)
	e.trickle(1, 0)
	same(t, "main and slow slots once it answers quickly", r.slots(), 1, 0)
}

func TestDegradedLanesGetOnlyTheSlowPool(t *testing.T) {
	r := newRig(t, pools(10, 0))
	degraded, healthy := r.endpoint(first(2, replies(500), replies(200))), r.endpoint(replies(200))
	degraded.trickle(5, second)
	degraded.offer(100)
	r.pass(0)
	same(t, "main and slow slots", r.slots(), 0, 10)
	healthy.offer(100)
	same(t, "the healthy lane's attempts in flight", healthy.watch(1, 0), 10)
}

func TestTheReserveIsForLanesWithNothingInFlight(t *testing.T) {
	r := newRig(t, pools(10, 0.2))
	hog := r.endpoint(hangs())
	hog.offer(100)
	same(t, "the busy lane's attempts in flight", hog.watch(1, 0), 8)
	for _, want := range []int{1, 1, 0} {
		e := r.endpoint(replies(200))
		e.offer(5)
		same(t, "a newcomer's attempts in flight", e.watch(1, 0), want)
	}
}

func TestHangingLanesDoNotDelayAHealthyOne(t *testing.T) {
	r := newRig(t, pools(20, 0.2))
	for range 8 {
		r.endpoint(hangs()).offer(500)
	}
	healthy := r.endpoint(replies(200))
	for i := range 120 {
		healthy.trickle(1, 0)
		if len(healthy.sent) != i+1 {
			t.Fatalf("the run offered in second %d had to wait", i)
		}
		r.pass(second)
	}
}

func TestAnOverdrawnSlowPoolStillServesLanesThatAnswer(t *testing.T) {
	r := newRig(t, noSlowStart, func(c *lanes.Config) { c.MaxInFlight = 300 })
	stumbler := r.endpoint(first(1, answersIn(200, 14*second), replies(200)))
	for range 3 {
		r.endpoint(answersIn(200, 14*second)).offer(50)
	}
	stumbler.trickle(50, 200*ms)
	r.pass(second)
	between(t, "slow slots", r.Stats().SlowSlots, 150, 152)
	equal(t, "delivered beside its own slow request", stumbler.delivered(), 49)
}

func TestTurnsAreChargedBySize(t *testing.T) {
	r := newRig(t, noSlowStart, func(c *lanes.Config) { c.MaxInFlight = 45 })
	small, large := r.endpoint(replies(200)), r.endpoint(replies(200))
	large.body = make([]byte, 64<<10) // five turns
	small.offer(1500)
	large.offer(1000)
	r.pass(5 * second)
	between(t, "small requests for each large one", float64(len(small.sent))/float64(len(large.sent)), 4, 6)
}
