package lanes_test

import (
	"fmt"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// A limiter returns zero if it admits a request, and else how long until it would.
type limiter func(now model.Millis) time.Duration

// windows counts requests in periods. end says when the period that a request opens is over.
func windows(n int, end func(now model.Millis) model.Millis) limiter {
	var ends model.Millis
	var used int
	return func(now model.Millis) time.Duration {
		if now >= ends {
			ends, used = end(now), 0
		}
		if used++; used > n {
			return ends.Sub(now)
		}
		return 0
	}
}

func fixedWindow(n int, period time.Duration) limiter {
	return windows(n, func(now model.Millis) model.Millis { return now.Add(period - now.Sub(epoch)%period) })
}

func expiringCounter(n int, period time.Duration) limiter {
	return windows(n, func(now model.Millis) model.Millis { return now.Add(period) })
}

func slidingWindow(n int, period time.Duration) limiter {
	var admitted []model.Millis
	return func(now model.Millis) time.Duration {
		if len(admitted) >= n {
			if wait := admitted[len(admitted)-n].Add(period).Sub(now); wait > 0 {
				return wait
			}
		}
		admitted = append(admitted, now)
		return 0
	}
}

func tokenBucket(n int, period time.Duration) limiter {
	var full model.Millis
	each := period / time.Duration(n)
	return func(now model.Millis) time.Duration {
		full = max(full, now)
		if wait := full.Sub(now) + each - period; wait > 0 {
			return wait
		}
		full = full.Add(each)
		return 0
	}
}

var limiters = map[string]func(int, time.Duration) limiter{
	"fixed window": fixedWindow, "expiring counter": expiringCounter,
	"sliding window": slidingWindow, "token bucket": tokenBucket,
}

// Each of these makes a Retry-After of the time until the next request would be admitted.
func exactHeader(wait time.Duration) time.Duration { return (wait + second - 1).Truncate(second) }
func constantHeader(time.Duration) time.Duration   { return 3 * second }
func noHeader(time.Duration) time.Duration         { return 0 }

func (r *rig) limited(admit limiter, code int, header func(time.Duration) time.Duration, takes time.Duration) receiver {
	return func(*lanes.Attempt) model.Result {
		if wait := admit(r.now); wait > 0 {
			return model.Result{StatusCode: code, RetryAfter: header(wait), Duration: takes}
		}
		return model.Result{StatusCode: 200, Duration: takes}
	}
}

func TestALaneFindsItsReceiversPace(t *testing.T) {
	for class, newLimiter := range limiters {
		for name, c := range map[string]struct {
			code   int
			header func(time.Duration) time.Duration
		}{
			"429": {429, exactHeader}, "503": {503, exactHeader}, "constant": {429, constantHeader}, "no header": {429, noHeader},
		} {
			for _, takes := range []time.Duration{ms, 300 * ms} {
				t.Run(fmt.Sprint(class, " ", name, " ", takes), func(t *testing.T) {
					r := newRig(t)
					e := r.endpoint(r.limited(newLimiter(5, 3*second), c.code, c.header, takes))
					e.settings.Policy.Schedule = waits() // a delivery that used a step would be a dead letter
					e.offer(100)
					r.pass(3*second - ms)
					between(t, "refused in the first window", len(e.sent)-e.delivered(), 1, 19)
					e.awaitDelivered(100, 87*second)
					between(t, "refused in all", len(e.sent)-100, 1, 25)
					equal(t, "times failing", e.timesFailing(), 0)
					t.Logf("%v, %d refused", r.now.Sub(epoch), len(e.sent)-100)
				})
			}
		}
	}
}

func TestALaneComesNearOtherLimitsToo(t *testing.T) {
	for class, newLimiter := range limiters {
		for _, c := range []struct {
			n       int
			period  time.Duration
			ordered bool
		}{{200, second, false}, {1, 10 * second, false}, {60, minute, false}, {5, 3 * second, true}} {
			for name, header := range map[string]func(time.Duration) time.Duration{"header": exactHeader, "no header": noHeader} {
				t.Run(fmt.Sprint(class, " ", c, " ", name), func(t *testing.T) {
					r := newRig(t)
					e := r.endpoint(r.limited(newLimiter(c.n, c.period), 429, header, 50*ms))
					const periods = 15
					if c.ordered {
						e.offerKeys(make([]string, periods*c.n)...)
					} else {
						e.offer(periods * c.n)
					}
					e.awaitDelivered(periods*c.n, 2*periods*c.period)
					equal(t, "times failing", e.timesFailing(), 0)
					t.Logf("%v, %d refused", r.now.Sub(epoch), len(e.sent)-periods*c.n)
				})
			}
		}
	}
}

func TestALaneSendsNothingDuringRetryAfter(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){"running": func(*rig) {}, "crash": func(r *rig) { r.crash(0) }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(first(1, asksToWait(45*second), replies(200)))
			e.trickle(1, second)
			meanwhile(r)
			e.trickle(44, second)
			equal(t, "requests", len(e.sent), 1)
			e.awaitDelivered(45, 15*second)
		})
	}
}

func TestANewURLEndsTheWait(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, asksToWait(minute), replies(200)))
	e.trickle(2, second)
	e.renew()
	e.awaitDelivered(1, second)
}

func TestThePaceRecoversWhenTheLimitGoesAway(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(r.limited(fixedWindow(5, 3*second), 429, exactHeader, 100*ms))
	e.offer(12_000)
	r.pass(2 * minute)
	e.receiver = replies(200)
	r.until(90*second, func() bool { return e.inFlight() == 50 }) // the cap, too, has to grow again
}

func TestARare429DoesNotSlowABusyEndpoint(t *testing.T) {
	for _, wait := range []time.Duration{0, second, minute, 24 * hour} {
		r, requests := newRig(t), 0
		e := r.endpoint(func(a *lanes.Attempt) model.Result {
			if requests++; requests%100 == 0 {
				return asksToWait(wait)(a)
			}
			return replies(200)(a)
		})
		for range 100 {
			e.offer(30)
			r.pass(100 * ms)
		}
		between(t, fmt.Sprint("delivered of 3,000 when asked for ", wait), e.delivered(), 2900, 3000)
	}
}

func TestAskingToWaitForOneEventDoesNotStallTheOthers(t *testing.T) {
	for wait, longest := range map[time.Duration]time.Duration{24 * hour: 5 * second, 30 * second: 70 * second} {
		r := newRig(t)
		e := r.endpoint(func(a *lanes.Attempt) model.Result {
			if a.Run.Offset == 0 {
				return asksToWait(wait)(a)
			}
			return replies(200)(a)
		})
		e.trickle(1, second)
		e.offer(10)
		e.awaitDelivered(10, longest)
		for i := range 60 {
			e.offer(1)
			e.awaitDelivered(11+i, longest)
			r.pass(5 * second)
		}
		equal(t, "times failing", e.timesFailing(), 0)
	}
}

func TestAReceiverThatAlwaysAsksToWaitEndsInVisibleFailure(t *testing.T) {
	for wait, within := range map[time.Duration]time.Duration{0: 3 * minute, second: 3 * minute, minute: 8 * minute, 24 * hour: 9 * minute} {
		r := newRig(t)
		e := r.endpoint(asksToWait(wait))
		e.offer(100)
		e.await(model.Failing, within)
		between(t, "requests until it is failing", len(e.sent), 8, 20)
		e.trickle(74, hour)
		between(t, "dead letters", len(e.dead), 100, 174)
		same(t, "judged", e.judged(model.ReasonFailing), 1)
	}
}

func TestOneDeliveryThatIsAlwaysAskedToWaitUsesUpItsSchedule(t *testing.T) {
	r := newRig(t, neverFailing)
	e := r.endpoint(asksToWait(second))
	e.settings.Policy.Schedule = waits(second, second)
	e.offer(1)
	r.pass(2 * minute)
	equal(t, "requests: six that use no step, and the schedule's three", len(e.sent), 9)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
}

func TestATypeThatIsAlwaysTurnedAwayHoldsTheLaneOnlyOnce(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(func(a *lanes.Attempt) model.Result {
		if a.Run.EventType == "viewed" {
			return asksToWait(30 * second)(a)
		}
		return replies(200)(a)
	})
	for n := range 300 {
		if n%6 == 0 {
			e.offerType("viewed", 1)
		}
		e.offerType("paid", 1)
		r.pass(second)
		if n > 40 && e.delivered() < n {
			t.Fatalf("%d delivered after %d s", e.delivered(), n+1)
		}
	}
}

func TestALimitOnAllTypesIsNotTakenForALimitOnOne(t *testing.T) {
	for class, newLimiter := range limiters {
		for _, inARow := range []int{1, 5, 10} {
			t.Run(fmt.Sprint(class, " ", inARow), func(t *testing.T) {
				r := newRig(t)
				e := r.endpoint(r.limited(newLimiter(5, 3*second), 429, exactHeader, 100*ms))
				for n := range 100 / inARow {
					e.offerType(fmt.Sprint("type.", n), inARow)
				}
				e.awaitDelivered(100, 90*second)
				between(t, "requests turned away", len(e.sent)-100, 1, 25)
			})
		}
	}
}
