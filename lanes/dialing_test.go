package lanes_test

import (
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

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
	r.pass(500 * ms) // until they count as silent
	for _, e := range silent {
		e.offer(10)
	}
	r.pass(second)
	between(t, "in flight while each gets a second connection", r.Stats().MainSlots, 200+100, 200+145)
	r.pass(4 * second) // the second connections take two seconds in all, and then come ten a second for three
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

func TestAnEndpointThatAnswersDoesNotWaitBehindManyThatHaveJustFallenSilent(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	healthy := r.endpoint(answersIn(200, 300*ms))
	healthy.offer(1)
	for range 1500 {
		r.endpoint(hangs()).offer(10) // fifteen seconds of the queue
	}
	r.pass(second)
	healthy.offer(4)
	r.pass(400 * ms)
	equal(t, "delivered side by side", healthy.delivered(), 1+4)
}

func TestOneTenantsSilentEndpointsDoNotHoldUpAnothersMishap(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DialRate = 100 })
	for range 1500 {
		e := r.endpoint(hangs())
		e.settings.TenantID = "large"
		e.offer(10)
	}
	unlucky := r.endpoint(first(1, hangs(), replies(200)))
	unlucky.offer(1)
	r.pass(second)
	unlucky.offer(1)
	r.pass(200 * ms)
	equal(t, "delivered beside the request that hangs", unlucky.delivered(), 1)
}

// backlogged adds lanes that have a backlog, but get no new runs.
func backlogged(r *rig, count int) {
	for range count {
		r.endpoint(answersIn(200, 100*ms)).offer(1900)
	}
}

func TestANodeThatIsShortOfCPUOpensFewConnectionsForABacklog(t *testing.T) {
	inFlight := func(spareCPU float64) int {
		r := newRig(t, noSlowStart, func(c *lanes.Config) { c.DialRate = 10 })
		r.SetLoad(r.now, lanes.Load{SpareCPU: spareCPU})
		backlogged(r, 50)
		r.pass(15 * second) // the offers no longer count as a rate
		before := r.Stats().MainSlots
		r.pass(10 * second) // past the longest wait for a connection
		return r.Stats().MainSlots - before
	}
	between(t, "more in flight with CPU to spare", inFlight(1), 150, 300)
	between(t, "more in flight without", inFlight(0), 0, 12)
}

func TestANodeThatIsShortOfCPUOpensTheConnectionsThatLatencyRequires(t *testing.T) {
	r := newRig(t, noSlowStart, func(c *lanes.Config) { c.DialRate = 10 })
	r.SetLoad(r.now, lanes.Load{})
	backlogged(r, 50)
	r.pass(15 * second)
	busy := r.endpoint(answersIn(200, 300*ms))
	for range 200 { // 100 a second take 30 connections
		busy.offer(10)
		r.pass(100 * ms)
	}
	between(t, "delivered of 2,000", busy.delivered(), 1800, 2000)
}

func TestANodeIsStarvedOnlyWhenShortOfCPUAndManyTenantsWait(t *testing.T) {
	r := newRig(t, noSlowStart, func(c *lanes.Config) { c.DialRate = 1 })
	r.SetLoad(r.now, lanes.Load{})
	backlogged(r, 10)
	r.pass(150 * ms)
	equal(t, "starved by a few tenants", r.Starved(), false)
	backlogged(r, 30)
	r.pass(150 * ms)
	equal(t, "starved by many", r.Starved(), true)
	r.SetLoad(r.now, lanes.Load{SpareCPU: 1})
	equal(t, "starved with CPU to spare", r.Starved(), false)
}

func TestALastingShortageOfCPUSlowsTheQueueAndTheLimitStopsIt(t *testing.T) {
	inFlight := func(shortFor time.Duration, open float64) int {
		r := newRig(t, noSlowStart, func(c *lanes.Config) { c.DialRate = 10 })
		r.SetLoad(r.now, lanes.Load{})
		r.pass(shortFor)
		r.SetLoad(r.now, lanes.Load{OpenConnections: open})
		busy := r.endpoint(answersIn(200, 300*ms))
		for range 40 {
			busy.offer(30)
			r.pass(100 * ms)
		}
		return r.Stats().MainSlots
	}
	between(t, "in flight in a short shortage", inFlight(0, 0), 40, 50)
	between(t, "in flight in a lasting one", inFlight(minute, 0), 2, 10)
	between(t, "in flight near the limit", inFlight(0, 0.95), 1, 6)
}
