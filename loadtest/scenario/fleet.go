package scenario

import (
	"math/rand/v2"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

const (
	// minFleet gives every kind of receiver an ordered endpoint and an unordered one.
	minFleet        = 50
	keysPerEndpoint = 4
	flakyShare      = 0.3
)

// fleet is the receivers of a cluster scenario. A fifth of them fail at any
// time, and a quarter of each kind are ordered.
type fleet struct {
	all, healthy, flaky, hanging span
	// down answers only 503. Its part early changes places with late in swapDown.
	down, early, late span
	ordered           map[int]bool
}

// addFleet returns once the failing receivers have begun to fail.
func (r *run) addFleet(size int) *fleet {
	f := &fleet{all: span{r.endpoints, r.endpoints + size}, ordered: map[int]bool{}}
	add := func(count int) span {
		ordered := r.addEndpoints((count+3)/4, rig.Policy{Ordering: "key"})
		unordered := r.addEndpoints(count-ordered.size(), rig.Policy{})
		for endpoint := ordered.from; endpoint < ordered.to; endpoint++ {
			f.ordered[endpoint] = true
		}
		return span{ordered.from, unordered.to}
	}
	few := size / 25
	f.flaky = add(size/5 - 3*few)
	f.hanging = add(few)
	alwaysDown := add(few)
	f.early = add(few)
	f.late = add(few)
	f.healthy = add(f.all.to - f.late.to)
	f.down = span{alwaysDown.from, f.early.to}

	r.behave(f.flaky, farm.Behaviour{FailShare: flakyShare})
	r.behave(f.hanging, farm.Behaviour{Hang: true})
	r.behave(f.down, farm.Behaviour{FailShare: 1})
	return f
}

// swapDown heals some receivers, so that backlogs drain amid the faults, and takes as many down.
func (f *fleet) swapDown(r *run) {
	r.behave(f.early, farm.Behaviour{})
	r.behave(f.late, farm.Behaviour{FailShare: 1})
}

// keyed routes events to the endpoints in turn, each with an ordering key.
func (s span) keyed(event int) traffic.Address {
	return traffic.Address{Endpoint: s.inTurn(event).Endpoint, OrderingKey: orderingKey(event)}
}

func orderingKey(event int) int { return keyAmong(keysPerEndpoint, event) }

// keyAmong picks one of so many ordering keys at random. It counts from 1, and always gives an event the same key.
func keyAmong(keys, event int) int {
	return 1 + int(rand.NewPCG(uint64(event), 0).Uint64()%uint64(keys))
}

// checkOrder checks the order at the ordered endpoints, and returns the events that were overtaken.
func (f *fleet) checkOrder(report *Report, requests requestLog) []int32 {
	deliveries := requests.where(func(q farm.Request) bool { return f.ordered[int(q.Endpoint)] }).firstDeliveries()
	overtaken := deliveries.overtaken(orderingKey)
	report.atLeast("ordered_deliveries", float64(len(deliveries)), 1)
	report.atMost("overtaken", float64(len(overtaken)), 0)
	return overtaken
}
