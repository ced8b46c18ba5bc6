package lanes_test

import (
	"strconv"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

const mib = 1 << 20

func inFlightBytes(n int) func(*lanes.Config) {
	return func(c *lanes.Config) { c.InFlightBytes = n }
}

// addHanging gives each of some tenants endpoints that hang, and one event for them.
func (r *rig) addHanging(tenants, endpoints int, body []byte) (all []*endpoint) {
	for n := range tenants * endpoints {
		e := r.endpoint(hangs())
		e.settings.TenantID, e.body = "hanging "+strconv.Itoa(n/endpoints), body
		e.offer(1)
		all = append(all, e)
	}
	return all
}

func TestATenantAloneGetsMostOfTheBytes(t *testing.T) {
	r := newRig(t, pools(1000, 0), inFlightBytes(200*mib))
	e := r.endpoint(replies(200))
	e.body = make([]byte, lanes.SlotBytes+mib)
	e.offer(100)
	same(t, "in flight, of the main pool's 100", e.watch(1, 0), 80)
	e.awaitDelivered(100, second)
	equal(t, "bytes at the end", r.Stats().InFlightBytes, 0)
}

func TestABodyLargerThanTheBudgetIsSent(t *testing.T) {
	r := newRig(t, inFlightBytes(mib))
	e := r.endpoint(replies(200))
	e.body = make([]byte, 3*mib)
	e.offer(3)
	same(t, "in flight", e.watch(1, 0), 1)
	e.awaitDelivered(3, second)
}

func TestLanesThatHangWithLargeBodiesKeepNeitherSlotsNorBytes(t *testing.T) {
	const budget = 6 * mib
	r := newRig(t, noSlowStart, inFlightBytes(budget))
	small, medium, large := r.endpoint(replies(200)), r.endpoint(replies(200)), r.endpoint(replies(200))
	medium.body, large.body = make([]byte, 32<<10), make([]byte, 512<<10)
	hanging := r.addHanging(40, 20, make([]byte, 128<<10))
	for round := range 30 {
		small.trickle(1, 0)
		medium.trickle(1, 0)
		equal(t, "small bodies sent at once", len(small.sent), round+1)
		equal(t, "medium bodies sent at once", len(medium.sent), round+1)
		between(t, "bytes in flight", r.Stats().InFlightBytes, 1, budget+mib)
		if round >= 10 { // by now the hanging lanes are known
			before := len(large.sent)
			large.trickle(4, 0)
			r.pass(10 * ms) // some may have to be aborted first
			equal(t, "large bodies sent at once in second "+strconv.Itoa(round), len(large.sent)-before, 4)
		}
		r.pass(second)
	}
	between(t, "queued while waiting for bytes", r.Stats().QueuedBytes, 0, 20*mib)
	between(t, "attempts aborted", r.Stats().Aborted, 1, 200)

	for _, e := range hanging {
		e.receiver = replies(200)
	}
	r.pass(5 * minute)
	for _, e := range hanging {
		equal(t, "delivered in the end", e.delivered(), 1)
	}
}

func TestAnAbortedAttemptIsNotCounted(t *testing.T) {
	r := newRig(t, inFlightBytes(3*mib))
	slow, waiting := r.endpoint(answersIn(200, 10*second)), r.endpoint(replies(200))
	slow.body = make([]byte, 5*mib)
	slow.settings.Policy.Schedule = waits()
	waiting.body = make([]byte, mib)
	slow.trickle(1, ms)
	waiting.offer(1)
	waiting.awaitDelivered(1, 2*second+200*ms)
	slow.awaitDelivered(1, 15*second)
	equal(t, "requests", len(slow.sent), 2)
	equal(t, "the second one's number", slow.sent[1].number, 1)
}

func TestNothingIsAbortedWhileNobodyWaits(t *testing.T) {
	r := newRig(t, inFlightBytes(3*mib))
	slow := r.endpoint(answersIn(200, 10*second))
	slow.body = make([]byte, 5*mib)
	slow.offer(1)
	slow.awaitDelivered(1, 10*second)
}

func TestAFewTenantsCannotUseUpTheReserve(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.MaxInFlight = 600 })
	r.addHanging(40, 20, []byte(`{}`))
	quiet := r.endpoint(replies(200))
	for round := range 40 {
		r.pass(second)
		quiet.trickle(1, 0)
		equal(t, "sent at once", len(quiet.sent), round+1)
	}
}

func TestAFullTenantsLargeBacklogsTakeNoMore(t *testing.T) {
	r := newRig(t)
	paused, ordered, other := r.endpoint(replies(200)), r.endpoint(first(1, replies(500), replies(200))), r.endpoint(replies(200))
	paused.settings.Status, other.settings.Status = model.StatusPaused, model.StatusPaused
	ordered.settings.TenantID = paused.settings.TenantID
	paused.body, other.body = make([]byte, 100<<10), make([]byte, 100<<10)
	paused.trickle(10, time.Second)

	r.SetFullTenants(map[string]int64{paused.settings.TenantID: mib})
	paused.trickle(3, second)
	other.trickle(20, second)
	ordered.offerKeys("a", "a", "a")
	ordered.awaitDelivered(3, minute)
	same(t, "dead letters", paused.reasons(), model.ReasonBacklogFull, model.ReasonBacklogFull, model.ReasonBacklogFull)
	equal(t, "bytes of a dead letter", len(paused.dead[0].Value), 0)
	equal(t, "the other tenant's dead letters", len(other.dead), 0)

	r.SetFullTenants(nil)
	paused.trickle(1, second)
	paused.settings.Status = model.StatusEnabled
	paused.renew()
	paused.awaitDelivered(11, minute)
}

func TestManyLanesOfOneTenantOrHostRaiseNoSuspicion(t *testing.T) {
	for name, share := range map[string]func(*endpoint){
		"tenant": func(e *endpoint) { e.settings.TenantID = "one" },
		"host":   func(e *endpoint) { e.host = "one.example" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(c *lanes.Config) { c.DisableAfter = 10 * minute })
			var failing *endpoint
			for range 30 {
				failing = r.endpoint(replies(502))
				share(failing)
				failing.offer(5)
			}
			r.endpoint(replies(200)).offer(1)
			r.pass(15 * minute)
			equal(t, "suspicions", r.suspicions, 0)
			same(t, "judged", failing.judged(model.ReasonFailing)[:1], 1)
		})
	}
}
