package lanes_test

import (
	"slices"
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// batches records the offsets in each request to an endpoint that takes batches.
type batches struct {
	*endpoint
	offsets [][]int64
}

func (r *rig) batching(events int, answer func(offsets []int64) int) *batches {
	b := new(batches)
	b.endpoint = r.endpoint(func(a *lanes.Attempt) model.Result {
		offsets := []int64{a.Run.Offset}
		for _, other := range a.Others {
			offsets = append(offsets, other.Run.Offset)
		}
		b.offsets = append(b.offsets, offsets)
		return replies(answer(offsets))(a)
	})
	b.settings.Policy.Batch = model.Batching{MaxEvents: events, MaxWait: model.Duration(second)}
	return b
}

func acceptAll([]int64) int { return 200 }

func (b *batches) sizes() (sizes []int) {
	for _, offsets := range b.offsets {
		sizes = append(sizes, len(offsets))
	}
	return sizes
}

func (b *batches) deliveredEvents() (n int) {
	for _, o := range b.outcomes {
		if o.Status == model.DeliveryDelivered {
			n++
		}
	}
	return n
}

func TestABatchGoesWhenItIsFullOrHasWaited(t *testing.T) {
	r := newRig(t)
	b, began := r.batching(10, acceptAll), r.now
	b.offer(23)
	r.pass(900 * ms)
	same(t, "the full batches", b.sizes(), 10, 10)
	b.offer(1)
	r.pass(second)
	same(t, "all batches", b.sizes(), 10, 10, 4)
	equal(t, "the last one's wait", b.sent[2].at.Sub(began), second)
	equal(t, "events with an outcome of their own", b.deliveredEvents(), 24)
	equal(t, "settled records", len(r.settled), 24)
}

func TestTheRateLimitAndTheCapCountRequests(t *testing.T) {
	r := newRig(t)
	b := r.batching(100, acceptAll)
	b.settings.Policy.RateLimit, b.settings.Policy.MaxConcurrency = 2, 1
	b.offer(3000)
	r.pass(16 * second)
	equal(t, "delivered", b.deliveredEvents(), 3000)
	equal(t, "requests", len(b.sent), 30)
}

func TestABatchIsLimitedInBytes(t *testing.T) {
	r := newRig(t)
	b := r.batching(100, acceptAll)
	b.body = make([]byte, 300_000)
	b.offer(4)
	b.body = make([]byte, 2<<20)
	b.offer(1)
	r.pass(2 * second)
	same(t, "batches", b.sizes(), 3, 1, 1)
}

func TestAnEventThatIsRefusedTakesNoOtherWithIt(t *testing.T) {
	for name, policy := range map[string]model.Policy{
		"the default schedule": {}, "one retry": {Schedule: waits(second)}, "a 4xx is final": {Final4xx: true},
		"no retries": {Schedule: waits()},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, noJitter)
			b := r.batching(10, func(offsets []int64) int {
				if slices.Contains(offsets, 3) {
					return 400
				}
				return 200
			})
			policy.Batch = b.settings.Policy.Batch
			b.settings.Policy = policy
			b.offer(10)
			r.pass(73 * hour)
			equal(t, "delivered", b.deliveredEvents(), 9)
			if len(b.dead) != 1 || b.dead[0].EventID != "3" {
				t.Errorf("dead letters: %+v", b.dead)
			}
		})
	}
}

func TestOneFailedRequestIsOnePieceOfEvidence(t *testing.T) {
	r := newRig(t)
	failures := 1
	b := r.batching(100, func([]int64) int {
		if failures--; failures >= 0 {
			return 502
		}
		return 200
	})
	b.offer(100)
	r.pass(10 * minute)
	equal(t, "delivered", b.deliveredEvents(), 100)
	equal(t, "was ever failing", slices.ContainsFunc(b.outcomes, func(o model.Outcome) bool {
		return o.Kind == model.OutcomeHealth && o.Health == model.Failing
	}), false)
	between(t, "requests", len(b.sent), 2, 20)
}

func TestABatchKeepsTheOrderOfEachKeyAndWaitsOnlyOnce(t *testing.T) {
	r := newRig(t)
	b := r.batching(10, acceptAll)
	b.settings.Policy.Ordered = true
	b.offerKeys("a", "b", "a", "c", "a", "b")
	r.pass(1400 * ms)
	for _, offsets := range b.offsets {
		slices.Sort(offsets)
	}
	if want := [][]int64{{0, 1, 3}, {2, 5}, {4}}; !slices.EqualFunc(b.offsets, want, slices.Equal) {
		t.Errorf("got %v, want %v", b.offsets, want)
	}
}

func TestAStopSettlesEveryRunOfABatchInFlight(t *testing.T) {
	r := newRig(t)
	b := r.batching(5, acceptAll)
	b.offer(5)
	r.pass(10 * ms)
	r.restart(second)
	equal(t, "settled records", len(r.settled), 5)
	r.pass(5 * second)
	equal(t, "delivered", b.deliveredEvents(), 5)
}

func TestBatchesShrinkToWhatTheReceiverTakes(t *testing.T) {
	r := newRig(t)
	b := r.batching(100, func(offsets []int64) int {
		if len(offsets) > 10 {
			return 413
		}
		return 200
	})
	for range 600 {
		b.offer(50)
		r.pass(second)
	}
	r.pass(5 * minute)
	equal(t, "delivered", b.deliveredEvents(), 30_000)
	between(t, "requests", len(b.sent), 3000, 6000)
	equal(t, "health", b.health(), model.Healthy)
}

func TestABatchOfBinaryBodiesLeavesRoomForBase64(t *testing.T) {
	r := newRig(t)
	b := r.batching(100, acceptAll)
	b.body = make([]byte, 190_000)
	for range 5 {
		run := b.newRun()
		run.ContentType = "application/protobuf"
		r.Offer(r.now, run)
	}
	r.pass(2 * second)
	same(t, "batches", b.sizes(), 3, 2)
}
