package scenario

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

const (
	waitingMetric     = "hooklane_retry_log_deliveries"
	connectionsMetric = "hooklane_egress_connections"
	deadMetric        = "hooklane_dead_letters_total"
	failingMetric     = `hooklane_lanes{health="failing"}`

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
	endpoints := make([]rig.Endpoint, count)
	for i := range endpoints {
		endpoints[i] = rig.Endpoint{Number: r.endpoints + i, Tenant: r.endpoints + i, Policy: p}
	}
	return r.add(ctx, endpoints)
}

// add gives secrets to the endpoints, which must have the next numbers, and creates them.
func (r *run) add(ctx context.Context, endpoints []rig.Endpoint) (span, error) {
	r.Logger.Info("creating endpoints", "count", len(endpoints))
	added := span{r.endpoints, r.endpoints + len(endpoints)}
	r.endpoints = added.to
	secrets := make([]string, len(endpoints))
	for i := range endpoints {
		secrets[i] = model.NewSecret().String()
		endpoints[i].Secret, r.secrets[added.from+i] = secrets[i], secrets[i]
	}
	if err := r.CreateEndpoints(ctx, endpoints); err != nil {
		return added, err
	}
	return added, r.Farms.Add(secrets...)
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

func (r *run) behave(s span, b farm.Behaviour) error { return r.Farms.Behave(s.from, s.to, b) }

// offer sends a flow for as long as meanwhile runs.
func (r *run) offer(ctx context.Context, f traffic.Flow, meanwhile func(context.Context) error) error {
	both, ctx := errgroup.WithContext(ctx)
	stop := make(chan struct{})
	both.Go(func() error { return r.generator.Run(ctx, f, stop) })
	both.Go(func() error { defer close(stop); return meanwhile(ctx) })
	return both.Wait()
}

// offerMeasured sends a flow, and returns the window in which measured ran after the warm-up.
func (r *run) offerMeasured(
	ctx context.Context, f traffic.Flow, warmUp time.Duration, measured func(context.Context) error,
) (w window, err error) {
	err = r.offer(ctx, f, func(ctx context.Context) (err error) {
		err = stream.Sleep(ctx, warmUp)
		if err == nil {
			w, err = r.measure(func() error { return measured(ctx) })
		}
		w.flatOut, w.rate = f.Rate == 0, f.Rate
		if err == nil {
			w.open, err = r.NodeMetric(ctx, connectionsMetric)
		}
		if err == nil && r.History {
			w.recorded, err = r.Recorded(ctx)
		}
		return err
	})
	return w, err
}

func lasting(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return stream.Sleep(ctx, d) }
}

// profiled is lasting, with a profile if one is wanted.
func (r *run) profiled(d time.Duration) func(context.Context) error {
	if r.CPUProfile == "" {
		return lasting(d)
	}
	return func(ctx context.Context) error { return r.ProfileNode(ctx, d, r.CPUProfile) }
}

// countDown waits until left returns zero or less, and reports whether it did.
// It gives up when left has not fallen for as long as stallTimeout.
func countDown(ctx context.Context, stallTimeout time.Duration, left func() (int, error)) (bool, error) {
	for least, fell := math.MaxInt, time.Now(); time.Since(fell) < stallTimeout; {
		n, err := left()
		if err != nil || n <= 0 {
			return err == nil, err
		}
		if n < least {
			least, fell = n, time.Now()
		}
		if err := stream.Sleep(ctx, pollInterval); err != nil {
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
		if r.Target != "" || r.othersDeadLetter != nil { // the count is not of the ledger's events alone
			dead = 0
		}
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
