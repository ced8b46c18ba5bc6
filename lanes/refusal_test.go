package lanes_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// handles answers 200 to some event types, and code to all others.
func handles(code int, types ...string) receiver {
	return func(a *lanes.Attempt) model.Result {
		if slices.Contains(types, a.Run.EventType) {
			return replies(200)(a)
		}
		return replies(code)(a)
	}
}

// offerType offers n runs of an event type. If the endpoint is ordered, each has a key of its own.
func (e *endpoint) offerType(eventType string, n int) {
	for range n {
		run := e.newRun()
		run.EventType = eventType
		if e.settings.Policy.Ordered {
			run.Sequence = model.SequenceOf(run.EventID)
		}
		e.rig.Offer(e.rig.now, run)
	}
}

func (e *endpoint) awaitDelivered(n int, within time.Duration) {
	e.rig.t.Helper()
	e.rig.until(within, func() bool { return e.delivered() >= n })
}

func (e *endpoint) timesFailing() (n int) {
	for _, o := range e.reported(model.OutcomeHealth) {
		if o.Health == model.Failing {
			n++
		}
	}
	return n
}

func TestRefusedTypesDoNotHoldBackOneThatIsAccepted(t *testing.T) {
	for _, code := range []int{302, 400, 403, 404, 415, 422, 500, 501} {
		for _, ordered := range []bool{false, true} {
			t.Run(fmt.Sprint(code, " ordered=", ordered), func(t *testing.T) {
				r := newRig(t)
				e := r.endpoint(handles(code, "paid"))
				e.settings.Policy.Ordered = ordered
				e.offerType("viewed", 30)
				e.await(model.Failing, minute)
				e.offerType("viewed", 500)
				e.offerType("paid", 1)
				e.offerType("viewed", 500)
				e.awaitDelivered(1, 3*second)
			})
		}
	}
}

func TestAnAcceptedTypeOvertakesABacklogOfRefusedOnes(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(handles(400, "paid"))
	e.offerType("viewed", 30)
	e.await(model.Failing, minute)
	e.offerType("viewed", 10_000)
	r.pass(minute)
	e.offerType("paid", 3)
	e.awaitDelivered(3, second)
	e.offerType("paid", 1)
	e.awaitDelivered(4, second)
}

func TestAnAcceptedTypeIsFoundInTheMiddleOfWhatAnOutageParked(t *testing.T) {
	for name, c := range map[string]struct{ before, after int }{"untried": {3000, 3000}, "tried": {2, 3000}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(replies(502))
			e.offerType("viewed", c.before)
			e.offerType("paid", 1)
			e.offerType("viewed", c.after)
			e.await(model.Failing, minute)
			r.pass(10 * minute)
			e.receiver = handles(400, "paid")
			e.awaitDelivered(1, 80*second) // the next probe shows that the server is back
		})
	}
}

func TestARestartDoesNotHoldBackAnAcceptedType(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(handles(400, "paid"))
	e.offerType("viewed", 30)
	r.pass(3 * hour)
	r.crash(second)
	e.offerType("paid", 1)
	e.awaitDelivered(1, second)
}

func TestRefusedEventsDoNotHoldBackOthersOfTheirType(t *testing.T) {
	for _, code := range []int{422, 500} {
		r := newRig(t)
		e := r.endpoint(func(a *lanes.Attempt) model.Result {
			if a.Run.Offset%50 == 49 {
				return replies(200)(a)
			}
			return replies(code)(a)
		})
		for i := range 200 {
			e.trickle(1, 20*second)
			equal(t, "delivered", e.delivered(), (i+1)/50)
		}
	}
}

func TestEveryEventOfARefusedBurstGetsAnAttempt(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(422))
	e.offer(5)
	e.await(model.Failing, minute)
	e.offer(300)
	r.pass(5 * minute)
	sent := e.offsetsSent()
	slices.Sort(sent)
	equal(t, "events that were tried", len(slices.Compact(sent)), 305)
}

func TestAnEndpointThatAcceptsSomeTypesIsNotFailing(t *testing.T) {
	for _, code := range []int{400, 500} {
		r := newRig(t)
		e := r.endpoint(handles(code, "paid"))
		for round := range 5 {
			e.offerType("paid", 1)
			e.awaitDelivered(round+1, second)
			e.offerType("viewed", 100)
			r.pass(30 * minute)
		}
		equal(t, "times failing", e.timesFailing(), 0)
	}
}

func TestOneEventThatIsAlwaysRefusedDoesNotMakeItsEndpointFailing(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(refuses(1))
	e.trickle(3, second)
	r.pass(72 * hour)
	equal(t, "times failing", e.timesFailing(), 0)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
}

func TestATypeThatIsNoLongerAcceptedMakesItsEndpointFailingOnce(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(handles(400, "paid", "viewed"))
	e.offerType("viewed", 1)
	r.pass(second)
	e.receiver = handles(400, "paid")
	for range 5 {
		e.offerType("paid", 1)
		e.offerType("viewed", 20)
		r.pass(30 * minute)
	}
	equal(t, "delivered", e.delivered(), 6)
	equal(t, "times failing", e.timesFailing(), 1)
}

func TestAnEndpointThatAcceptsARareTypeIsNotDisabled(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(handles(400, "paid"))
	e.settings.Policy.Schedule = waits(minute)
	e.offerType("paid", 1)
	refuseForDays := func(days int) {
		for range days {
			e.offerType("viewed", 3)
			r.pass(24 * hour)
			r.crash(second)
		}
	}
	refuseForDays(7)
	same(t, "judged after a week", e.judged(model.ReasonFailing))
	e.offerType("paid", 1)
	e.awaitDelivered(2, second)
}

func TestAReceiverThatRefusesEverythingGetsNoStorm(t *testing.T) {
	for _, c := range []struct{ code, types int }{{401, 1}, {400, 5}, {500, 5}, {404, 1 << 30}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(answersIn(c.code, 10*ms))
			offerFor := func(seconds int) {
				for range seconds {
					for range 20 {
						e.offerType(strconv.Itoa(int(r.offset)%c.types), 1)
					}
					r.pass(second)
				}
			}
			offerFor(11)
			equal(t, "health", e.health(), model.Failing)
			e.sent = nil
			const minutes = 5
			offerFor(60 * minutes)
			probes, shared, ofTypes := 2*minutes, 10+60*minutes, min(c.types, 128)*(3+minutes)
			between(t, "requests for 6,000 events", len(e.sent), minutes, probes+shared+ofTypes)
			retries := slices.DeleteFunc(e.sent, func(q request) bool { return q.number == 1 })
			between(t, "of them retries", len(retries), 0, probes+min(c.types, 128))
		})
	}
}

func TestAReceiverThatStopsAcceptingAnythingIsFailingAndThenDisabled(t *testing.T) {
	for name, c := range map[string]struct {
		code      int
		eventType string
		within    time.Duration
	}{
		"a type that it accepted": {400, "paid", 11 * second},
		"401 to another type":     {401, "viewed", 11 * second},
		"400 to another type":     {400, "viewed", 11 * minute},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(first(1, replies(200), replies(c.code)))
			e.offerType("paid", 1)
			r.pass(second)
			e.offerType(c.eventType, 1000)
			e.await(model.Failing, c.within)
			for days := 0; e.judged(model.ReasonFailing) == nil; days++ {
				if days > 35 {
					t.Fatal("it is never disabled")
				}
				e.offerType(c.eventType, 1)
				r.pass(24 * hour)
			}
		})
	}
}
