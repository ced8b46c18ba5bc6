package scenario

import (
	"context"
	"errors"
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
	// down answers only 503. Its part early changes places with late at the turn.
	down, early, late span
	ordered           map[int]bool
}

// addFleet returns once the failing receivers have begun to fail.
func (r *run) addFleet(ctx context.Context, size int) (*fleet, error) {
	f := &fleet{all: span{r.endpoints, r.endpoints + size}, ordered: map[int]bool{}}
	few := size / 25
	flaky := size/5 - 3*few
	for _, kind := range []struct {
		span  *span
		count int
	}{
		{&f.flaky, flaky}, {&f.hanging, few}, {&f.down, few}, {&f.early, few}, {&f.late, few},
		{&f.healthy, size - flaky - 4*few},
	} {
		ordered, err := r.addEndpoints(ctx, (kind.count+3)/4, rig.Policy{Ordering: "key"})
		if err != nil {
			return nil, err
		}
		unordered, err := r.addEndpoints(ctx, kind.count-ordered.size(), rig.Policy{})
		if err != nil {
			return nil, err
		}
		*kind.span = span{ordered.from, unordered.to}
		for endpoint := ordered.from; endpoint < ordered.to; endpoint++ {
			f.ordered[endpoint] = true
		}
	}
	f.down.to = f.early.to
	return f, errors.Join(r.behave(f.flaky, farm.Behaviour{FailShare: flakyShare}),
		r.behave(f.hanging, farm.Behaviour{Hang: true}), r.behave(f.down, farm.Behaviour{FailShare: 1}))
}

// turn heals some receivers, so that backlogs drain amid the faults, and takes as many down.
func (f *fleet) turn(r *run) error {
	return errors.Join(r.behave(f.early, farm.Behaviour{}), r.behave(f.late, farm.Behaviour{FailShare: 1}))
}

// keyed routes events to the endpoints in turn, each with an ordering key.
func (s span) keyed(event int) traffic.Address {
	return traffic.Address{Endpoint: s.inTurn(event).Endpoint, OrderingKey: orderingKey(event)}
}

func orderingKey(event int) int {
	return 1 + int(rand.NewPCG(uint64(event), 0).Uint64()%keysPerEndpoint)
}

// checkOrder returns the events that were first accepted after a later one of their key.
func (f *fleet) checkOrder(report *Report, requests requestLog) (overtaken []int32) {
	type key struct{ endpoint, key int }
	newest, accepted := map[key]int32{}, map[int32]bool{}
	for _, q := range requests {
		if !f.ordered[int(q.Endpoint)] || !q.Delivered() || accepted[q.Event] { // a duplicate may come at any time
			continue
		}
		k := key{int(q.Endpoint), orderingKey(int(q.Event))}
		accepted[q.Event] = true
		if q.Event < newest[k] {
			overtaken = append(overtaken, q.Event)
		}
		newest[k] = max(newest[k], q.Event)
	}
	report.atLeast("ordered_deliveries", float64(len(accepted)), 1)
	report.atMost("overtaken", float64(len(overtaken)), 0)
	return overtaken
}

// watchOrder checks the order of all that arrives while do runs.
func (f *fleet) watchOrder(r *run, do func() error) error {
	requests, err := r.record(do)
	if err != nil {
		return err
	}
	if overtaken := f.checkOrder(r.report, requests); len(overtaken) > 0 {
		r.Logger.Warn("events were overtaken", "first", overtaken[:min(len(overtaken), namedEvents)])
	}
	return nil
}
