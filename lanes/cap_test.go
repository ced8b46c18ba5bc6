package lanes_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestSlowStartAddsOnePerSuccess(t *testing.T) {
	e := newRig(t).endpoint(replies(200))
	e.offer(500)
	same(t, "in flight in each round", e.watch(6, 100*ms), 4, 8, 16, 32, 50, 50)
}

func TestCapGrowsOnlyWhileItIsTheLimit(t *testing.T) {
	e := newRig(t).endpoint(replies(200))
	e.trickle(30, second)
	e.offer(100)
	same(t, "in flight", e.watch(1, 0), 4)
}

func TestCapHalvesWhenOverATenthPushBack(t *testing.T) {
	for _, c := range []struct {
		name      string
		bad       receiver
		of50, cap int
	}{
		{"429", answersIn(429, second), 6, 25},
		{"503", answersIn(503, second), 6, 25},
		{"timeout", always(model.Result{Fault: model.FaultTimeout, Duration: second}), 6, 25},
		{"just a tenth", answersIn(429, second), 5, 50},
		{"500 is no push-back", answersIn(500, second), 6, 50},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := newRig(t, noSlowStart).endpoint(first(c.of50, c.bad, answersIn(200, second)))
			e.offer(500)
			same(t, "in flight each second", e.watch(3, second), 50, 50, c.cap)
		})
	}
}

func TestRareHangsHoldUpNoOtherDelivery(t *testing.T) {
	requests := 0
	e := newRig(t).endpoint(func(a *lanes.Attempt) model.Result {
		if requests++; requests%40 == 0 {
			return hangs()(a)
		}
		return answersIn(200, 300*ms)(a)
	})
	for i := range 300 {
		e.trickle(1, 2*second)
		if !slices.ContainsFunc(e.sent, func(q request) bool { return q.offset == int64(i) }) {
			t.Fatalf("delivery %d still waits after 2 s", i)
		}
	}
}

func TestTimeoutsInARowHalveTheCapOfAQuietLane(t *testing.T) {
	e := newRig(t, neverFailing).endpoint(first(2, hangs(), answersIn(200, minute)))
	e.trickle(2, 5*second)
	e.rig.pass(12 * second)
	e.offer(10)
	same(t, "in flight", e.watch(2, second), 2, 2)
}

func TestAfterPushBackCapGrowsByOneOrATwentiethEachSecond(t *testing.T) {
	for _, want := range [][]int{{20, 20, 10, 11, 12}, {200, 200, 100, 105, 110}} {
		r := newRig(t, noSlowStart, func(c *lanes.Config) { c.MaxConcurrency = want[0] })
		e := r.endpoint(first(want[0]/8+1, answersIn(429, second), answersIn(200, second)))
		e.offer(1500)
		same(t, "in flight each second", e.watch(5, second), want...)
	}
}

func TestCapIsTheEndpointsOwnUnderItsTenantsCeiling(t *testing.T) {
	for _, c := range []struct{ own, ceiling, want int }{
		{0, 0, 50}, {7, 0, 7}, {200, 0, 50}, {200, 120, 120}, {200, 500, 200}, {0, 500, 50}, {0, 10, 10}, {1, 0, 1},
	} {
		e := newRig(t).endpoint(replies(200))
		e.settings.Policy.MaxConcurrency, e.settings.Tenant.Ceiling = c.own, c.ceiling
		e.offer(1500)
		equal(t, fmt.Sprintf("most in flight with %+v", c), slices.Max(e.watch(9, 100*ms)), c.want)
	}
}

func TestLoweredCapAppliesToWhatIsQueued(t *testing.T) {
	r := newRig(t, noSlowStart)
	e := r.endpoint(replies(200))
	e.offer(200)
	r.pass(0)
	e.settings.Policy.MaxConcurrency = 3
	e.revise(model.StatusEnabled)
	same(t, "in flight in each round", e.watch(3, 100*ms), 50, 3, 3)
}

func TestRateLimitHoldsInEverySecondAndIsNearlyReached(t *testing.T) {
	for _, rate := range []int{1, 10, 300} {
		r := newRig(t)
		e := r.endpoint(answersIn(200, 10*ms))
		e.settings.Policy.RateLimit = float64(rate)
		r.pass(minute) // idle time earns no burst
		e.offer(6 * rate)
		r.pass(6200 * ms)
		equal(t, "delivered", e.delivered(), 6*rate)
		for i := rate; i < len(e.sent); i++ {
			if span := e.sent[i].at.Sub(e.sent[i-rate].at); span < second {
				t.Fatalf("%d requests in %v at a limit of %d", rate+1, span, rate)
			}
		}
	}
}

func TestATenantsRateLimitIsForEndpointsWithoutTheirOwn(t *testing.T) {
	for own, want := range map[float64]int{0: 2, 5: 5} {
		r := newRig(t)
		e := r.endpoint(answersIn(200, 10*ms))
		e.settings.Tenant.RateLimit, e.settings.Policy.RateLimit = 2, own
		r.pass(time.Second)
		e.offer(20)
		r.pass(950 * ms)
		equal(t, "sent in the first second", len(e.sent), want)
	}
}

func TestRateLimitBelowOneASecondOutlastsParking(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Policy.RateLimit = 0.01
	e.offer(4)
	r.pass(7 * minute)
	equal(t, "delivered", e.delivered(), 4)
	between(t, "shortest gap", slices.Min(e.gaps()), 100*second, 103*second)
}
