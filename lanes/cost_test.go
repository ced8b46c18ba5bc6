package lanes_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"hooklane/internal/backlog"
	"hooklane/internal/invariant"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// cycle returns a function that takes one delivery from Offer to Finish, on
// each of n lanes in turn, at 50,000 a second of virtual time.
func cycle(tb testing.TB, n int) func() {
	settings := map[string]lanes.Settings{}
	runs := make([]backlog.Run, n)
	for i := range runs {
		id := fmt.Sprintf("we_%026d", i)
		settings[id] = lanes.Settings{Revision: 1, Status: model.StatusEnabled, TenantID: fmt.Sprint(i * 2 / 3)}
		runs[i].Delivery = model.Delivery{Revision: 1, Made: epoch, Deadline: model.Never, Endpoint: id}
	}
	s := lanes.New(epoch, defaults(), func(id string) lanes.Settings { return settings[id] }, rand.New(rand.NewPCG(1, 2)))
	result, done := &model.Result{StatusCode: 200}, 0
	one := func() {
		now := epoch + model.Millis(done/50)
		s.Offer(now, &runs[done*7919%n]) // a prime stride, so that neighbours in memory are not neighbours in time
		a := s.Next(now)
		if a == nil {
			tb.Fatal("the run was not sent")
		}
		s.Finish(now, a, result)
		if done++; done%500 == 0 {
			s.Ready(now)
		}
	}
	for range n + 1000 { // makes the lanes, and grows both batches
		one()
	}
	return one
}

func TestSchedulingADeliveryAllocatesNothing(t *testing.T) {
	between(t, "allocations", testing.AllocsPerRun(5000, cycle(t, 100)), 0, 0)
}

func BenchmarkOfferNextFinish(b *testing.B) {
	invariant.Enabled = false
	defer func() { invariant.Enabled = true }()
	for _, n := range []int{100, 60_000} {
		b.Run(fmt.Sprint("lanes=", n), func(b *testing.B) {
			one := cycle(b, n)
			b.ReportAllocs()
			for b.Loop() {
				one()
			}
		})
	}
}
