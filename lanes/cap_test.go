package lanes_test

import (
	"fmt"
	"slices"
	"testing"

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

func TestRateLimitBelowOneASecondOutlastsParking(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Policy.RateLimit = 0.01
	e.offer(4)
	r.pass(7 * minute)
	equal(t, "delivered", e.delivered(), 4)
	between(t, "shortest gap", slices.Min(e.gaps()), 100*second, 103*second)
}

func TestFurtherConnectionsAreSpreadOutButFirstOnesAreNot(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	var endpoints []*endpoint
	for range 200 {
		e := r.endpoint(answersIn(200, 1500*ms))
		e.offer(1)
		endpoints = append(endpoints, e)
	}
	r.pass(0)
	equal(t, "first connections", r.Stats().MainSlots, 200)
	r.pass(2 * second)
	for _, e := range endpoints {
		e.offer(10)
	}
	r.pass(second)
	between(t, "in flight, at half a turn for each connection", r.Stats().MainSlots, 200+2*120, 200+2*130)
	late := r.endpoint(replies(200))
	late.offer(5)
	r.pass(500 * ms)
	equal(t, "delivered over one connection while others wait for more", late.delivered(), 5)
}

func TestABusyEndpointGetsItsConnectionsOnAColdNode(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	busy := r.endpoint(answersIn(200, 300*ms))
	for range 1000 {
		r.endpoint(answersIn(200, 300*ms)).offer(2) // ten seconds of the line
	}
	busy.offer(1000)
	r.pass(4 * second)
	between(t, "delivered", busy.delivered(), 300, 1000)
}

func TestSilentEndpointsGetConnectionsSlowlyAndAfterThoseThatAnswer(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	var silent []*endpoint
	for range 200 {
		e := r.endpoint(hangs())
		e.offer(1)
		silent = append(silent, e)
	}
	r.pass(100 * ms)
	for _, e := range silent {
		e.offer(10)
	}
	r.pass(second)
	between(t, "in flight while each gets a second connection", r.Stats().MainSlots, 200+100, 200+145)
	r.pass(4 * second)
	between(t, "in flight with the few that have a third", r.Stats().MainSlots+r.Stats().SlowSlots, 400+25, 400+35)
	busy := r.endpoint(replies(200))
	busy.offer(4)
	r.pass(100 * ms)
	equal(t, "delivered side by side", busy.delivered(), 4)
}

func TestEndpointsThatTimeOutTogetherDoNotDialTogether(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate, c.StartConcurrency = 100, 1 })
	for range 200 {
		r.endpoint(hangs()).offer(2)
	}
	inFlight := func() int { return r.Stats().MainSlots + r.Stats().SlowSlots }
	r.pass(16 * second)
	between(t, "in flight a second after the timeouts", inFlight(), 100, 130)
	r.pass(second)
	equal(t, "in flight after two", inFlight(), 200)
}

func TestConnectionsThatAreWastedArePacedButThoseThatDeliverAreNot(t *testing.T) {
	for result, paced := range map[model.Result]bool{
		{StatusCode: 500, CutOff: true}: true, {Fault: model.FaultProtocol}: true, {Fault: model.FaultTLS}: true,
		{StatusCode: 200, CutOff: true}: false, {StatusCode: 500}: false,
	} {
		r, requests := newRig(t, neverFailing, func(c *lanes.Config) { c.DialRate, c.StartConcurrency = 100, 1 }), 0
		for range 100 {
			r.endpoint(func(*lanes.Attempt) model.Result { requests++; result.Duration = ms; return result }).offer(5)
		}
		if r.pass(second); paced != (requests < 250) {
			t.Errorf("%+v: %d requests in a second", result, requests)
		}
	}
}

func TestAMishapWaitsBehindNoneThatHangForGood(t *testing.T) {
	r := newRig(t, neverFailing, func(c *lanes.Config) { c.DialRate = 100 })
	e := r.endpoint(replies(200))
	e.offer(4)
	for range 300 {
		r.endpoint(hangs()).offer(50)
	}
	r.pass(minute)
	e.receiver = first(2, hangs(), replies(200))
	e.offer(2)
	r.pass(15 * second)
	before := e.delivered()
	e.offer(1)
	r.pass(second)
	equal(t, "delivered within a second", e.delivered()-before, 1)
}

func TestABusyEndpointCatchesUpAmongManyThatAreBehind(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	busy := r.endpoint(answersIn(200, 300*ms))
	busy.offer(1500)
	for range 300 {
		r.endpoint(answersIn(200, 300*ms)).offer(100)
	}
	r.pass(12 * second)
	between(t, "delivered", busy.delivered(), 300, 1500)
}

func TestASmallEndpointGetsItsConnectionsAmongManyThatAreBehind(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 300 })
	for range 100 {
		r.endpoint(answersIn(200, 300*ms)).offer(1500)
	}
	r.pass(4 * second)
	small := r.endpoint(answersIn(200, 300*ms))
	for range 30 {
		small.offer(1)
		r.pass(100 * ms)
	}
	between(t, "delivered", small.delivered(), 24, 30)
}

func TestNoEndpointWaitsLongForAConnectionHoweverManyAreSilent(t *testing.T) {
	r := newRig(t, neverFailing, func(c *lanes.Config) { c.DialRate, c.StartConcurrency = 10, 1 })
	var all []*endpoint
	for range 200 {
		e := r.endpoint(first(2, hangs(), replies(200)))
		e.offer(3)
		all = append(all, e)
	}
	r.pass(15*second + 20*second + 15*second + 21*second) // two hangs, and a wait after each
	for _, e := range all {
		between(t, "delivered", e.delivered(), 1, 3)
	}
}
