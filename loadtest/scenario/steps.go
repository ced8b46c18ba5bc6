package scenario

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

const (
	waitingMetric = "hooklane_retry_log_deliveries"
	deadMetric    = "hooklane_dead_letters_total"
	failingMetric = `hooklane_lanes{health="failing"}`

	pollInterval = 100 * time.Millisecond
	// maxOutstanding keeps a node busy. Many more would measure handshakes, since
	// a node may open a connection for each.
	maxOutstanding = 2048
)

// span is the endpoints in [from, to).
type span struct{ from, to int }

func (s span) size() int               { return s.to - s.from }
func (s span) holds(endpoint int) bool { return s.from <= endpoint && endpoint < s.to }

// inTurn routes events to the endpoints one after another.
func (s span) inTurn(event int) traffic.Address {
	return traffic.Address{Endpoint: s.from + event%s.size()}
}

// mix spreads two rates evenly through each other.
func mix(a span, aRate int, b span, bRate int) traffic.Flow {
	total := aRate + bRate
	return traffic.Flow{Rate: total, Route: func(event int) traffic.Address {
		before, after := event*aRate/total, (event+1)*aRate/total
		if before < after {
			return a.inTurn(before)
		}
		return b.inTurn(event - before)
	}}
}

// addEndpoints creates endpoints that answer at once.
func (r *run) addEndpoints(ctx context.Context, count int, p rig.Policy) (span, error) {
	r.Logger.Info("creating endpoints", "count", count)
	added := span{r.endpoints, r.endpoints + count}
	r.endpoints = added.to
	secrets := make([]string, count)
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(rig.MaxCalls)
	for i := range secrets {
		calls.Go(func() (err error) {
			secrets[i], err = r.CreateEndpoint(ctx, added.from+i, p)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return added, err
	}
	return added, r.Farm.Add(secrets...)
}

// addWarmEndpoints also delivers an event to each, so that names are resolved
// and connections are open before anything is measured.
func (r *run) addWarmEndpoints(ctx context.Context, count int, p rig.Policy) (span, error) {
	added, err := r.addEndpoints(ctx, count, p)
	if err != nil {
		return added, err
	}
	if err := r.generator.Run(ctx, traffic.Flow{Events: count, Route: added.inTurn}, nil); err != nil {
		return added, err
	}
	return added, r.drain(ctx)
}

func (r *run) behave(s span, b farm.Behaviour) error { return r.Farm.Behave(s.from, s.to, b) }

// offer sends a flow for as long as meanwhile runs.
func (r *run) offer(ctx context.Context, f traffic.Flow, meanwhile func(context.Context) error) error {
	both, ctx := errgroup.WithContext(ctx)
	stop := make(chan struct{})
	both.Go(func() error { return r.generator.Run(ctx, f, stop) })
	both.Go(func() error { defer close(stop); return meanwhile(ctx) })
	return both.Wait()
}

// offerMeasured sends a flow, and returns the window in which measured ran after the warm-up.
func (r *run) offerMeasured(ctx context.Context, f traffic.Flow, warmUp time.Duration, measured func(context.Context) error) (w window, err error) {
	err = r.offer(ctx, f, func(ctx context.Context) (err error) {
		if err = sleep(ctx, warmUp); err == nil {
			w, err = r.measure(func() error { return measured(ctx) })
		}
		return err
	})
	return w, err
}

func lasting(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return sleep(ctx, d) }
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// countDown waits until left returns zero or less, and reports whether it did.
// It gives up when left has not fallen for as long as patience.
func countDown(ctx context.Context, patience time.Duration, left func() (int, error)) (bool, error) {
	for least, fell := math.MaxInt, time.Now(); time.Since(fell) < patience; {
		n, err := left()
		if err != nil || n <= 0 {
			return err == nil, err
		}
		if n < least {
			least, fell = n, time.Now()
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return false, err
		}
	}
	return false, nil
}

// drain waits until every event is delivered or dead, or until nothing moves.
// What is left then shows in the final count.
func (r *run) drain(ctx context.Context) error {
	done, err := countDown(ctx, r.DrainTimeout, func() (int, error) {
		dead, err := r.NodeMetric(ctx, deadMetric)
		return r.ledger.Progress().Outstanding - dead - r.givenUp, err
	})
	if !done && err == nil {
		r.givenUp = r.ledger.Progress().Outstanding
		r.Logger.Warn("deliveries stopped arriving", "outstanding", r.givenUp)
	}
	return err
}

func (r *run) healAndDrain(ctx context.Context) error {
	if err := r.behave(span{1, r.endpoints}, farm.Behaviour{}); err != nil {
		return err
	}
	return r.drain(ctx)
}
