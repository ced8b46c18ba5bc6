package lanes_test

import (
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// taking gives each of a receiver's answers after d.
func taking(d time.Duration, answer receiver) receiver {
	return func(a *lanes.Attempt) model.Result {
		r := answer(a)
		r.Duration = d
		return r
	}
}

// limiting puts a rate limit in front of a receiver.
func (r *rig) limiting(limit limiter, answer receiver) receiver {
	return func(a *lanes.Attempt) model.Result {
		if wait := limit(r.now); wait > 0 {
			return asksToWait(exactHeader(wait))(a)
		}
		return answer(a)
	}
}

func TestARateLimitDoesNotHideAnAcceptedType(t *testing.T) {
	for name, limiter := range limiters {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(r.limiting(limiter(5, 3*second), handles(400, "paid")))
			e.offerType("viewed", 700)
			e.offerType("paid", 1)
			e.offerType("viewed", 300)
			e.awaitDelivered(1, 30*second)
		})
	}
}

func TestSlowRefusalsDoNotHideAnAcceptedType(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(taking(2*second, handles(400, "paid")))
	e.offerType("viewed", 30)
	e.await(model.Failing, minute)
	e.offerType("viewed", 700)
	e.offerType("paid", 1)
	e.offerType("viewed", 300)
	e.awaitDelivered(1, 15*second)
}

func TestAFlowOfSlowRefusalsDoesNotHideAParkedType(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(700)
	e.offerType("paid", 1)
	e.offerType("viewed", 300)
	e.receiver = taking(2*second, handles(400, "paid"))
	for range 1200 {
		e.offerType("viewed", 1)
		r.pass(100 * ms)
	}
	equal(t, "delivered", e.delivered(), 1)
}

func TestATypeThatWasAboutToBeTriedIsFoundAgainAfterAMishap(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(100)
	e.offerType("paid", 1)
	e.offerType("viewed", 100)
	e.receiver = first(1, replies(400), first(1, replies(502), handles(400, "paid")))
	e.awaitDelivered(1, 150*second) // two probes
}

func TestARefusingReceiverThatAsksToWaitGetsNothingMeanwhile(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(400))
	e.offerType("viewed", 1000)
	e.await(model.Failing, minute)
	r.pass(5 * second)
	e.receiver, e.sent = asksToWait(30*second), nil
	r.pass(10 * minute)
	for _, gap := range e.gaps() {
		between(t, "the time between two requests", gap, 30*second, hour)
	}
}
