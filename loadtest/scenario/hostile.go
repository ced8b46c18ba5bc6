package scenario

import (
	"context"
	"errors"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Hostile shows that receivers that try to exhaust a node cost it little, and nothing that lasts.
type Hostile struct {
	Duration  time.Duration `default:"40s" help:"How long to measure, without the hostile receivers and then with them. It should outlast two 15 s timeouts."`
	WarmUp    time.Duration `default:"3s" help:"How long to send before measuring the baseline. The hostile receivers are measured from their first request."`
	Rate      int           `default:"2000" help:"Events a second to the healthy endpoints. The hostile ones together get half as many."`
	Endpoints int           `default:"500" help:"Healthy endpoints."`
	Hostile   int           `default:"500" help:"Hostile endpoints, a quarter of each kind."`
}

const (
	hostileIdleTimeout = 2 * time.Second
	// A leak of one for each hostile connection would be far past these. Pebble's files and workers come and go.
	spareDescriptors, spareGoroutines = 16, 16
)

func (s *Hostile) plan() (plan, error) {
	return plan{name: "hostile", nodeArgs: append(quickRecovery(), "--idle-timeout="+hostileIdleTimeout.String())}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("rate", s.Rate, 2),
		flagMin("endpoints", s.Endpoints, 1), flagMin("hostile", s.Hostile, 4))
}

func (s *Hostile) play(ctx context.Context, r *run) (w window, err error) {
	healthy, err := r.addWarmEndpoints(ctx, s.Endpoints, rig.Policy{})
	if err != nil {
		return w, err
	}
	hostile, err := r.addEndpoints(ctx, s.Hostile, rig.Policy{})
	if err != nil {
		return w, err
	}
	flow := traffic.Flow{Rate: s.Rate, Route: healthy.inTurn}
	_, baseline, err := r.baseline(ctx, flow, healthy, s.WarmUp, s.Duration)
	if err != nil {
		return w, err
	}
	before, err := r.holdingsAtRest(ctx)
	if err != nil {
		return w, err
	}
	if w, err = s.attack(ctx, r, healthy, hostile); err != nil {
		return w, err
	}
	if err := r.healAndDrain(ctx); err != nil {
		return w, err
	}
	after, err := r.holdingsAtRest(ctx)
	usage, usageErr := r.NodeUsage()
	w.timed = &healthy
	_, p99 := r.latencyMS(w)
	r.noteP99s("hostile", w)
	r.report.atMost("healthy_p99_ms", p99, 1.5*baseline)
	r.report.atMost("peak_rss_mb", megabytes(usage.PeakRSSBytes), 512)
	r.report.atMost("leaked_descriptors", float64(after.descriptors-before.descriptors), spareDescriptors)
	r.report.atMost("leaked_goroutines", float64(after.goroutines-before.goroutines), spareGoroutines)
	return w, errors.Join(err, usageErr)
}

func (s *Hostile) attack(ctx context.Context, r *run, healthy, hostile span) (w window, err error) {
	kinds := []struct {
		name string
		farm.Hostility
	}{{"flood", farm.Flood}, {"drip", farm.Drip}, {"never_read", farm.NeverRead}, {"stall", farm.Stall}}
	quarter := func(i int) span {
		return span{hostile.from + i*hostile.size()/len(kinds), hostile.from + (i+1)*hostile.size()/len(kinds)}
	}
	for i, kind := range kinds {
		if err := r.behave(quarter(i), farm.Behaviour{Hostility: kind.Hostility}); err != nil {
			return w, err
		}
	}
	// The healthy endpoints' connections were closed while the node was at rest.
	if err := r.offer(ctx, traffic.Flow{Rate: s.Rate, Route: healthy.inTurn}, lasting(s.WarmUp)); err != nil {
		return w, err
	}
	r.Logger.Info("adding the hostile receivers", "endpoints", hostile.size())
	requests, err := r.record(func() (err error) {
		w, err = r.offerMeasured(ctx, mix(healthy, s.Rate, hostile, s.Rate/2), 0, lasting(s.Duration))
		return errors.Join(err, stream.Sleep(ctx, time.Second)) // the last events that are timed must not meet the healing
	})
	for i, kind := range kinds {
		met := requests.where(func(q farm.Request) bool { return q.First && quarter(i).holds(int(q.Endpoint)) })
		r.report.atLeast(kind.name+"_connections", float64(len(met)), float64(quarter(i).size()))
	}
	return w, err
}

type holdings struct{ descriptors, goroutines int }

// holdingsAtRest waits until the node has closed its connections to receivers. What it holds then is the least of a few looks.
func (r *run) holdingsAtRest(ctx context.Context) (least holdings, err error) {
	open := func() (int, error) { return r.NodeMetric(ctx, connectionsMetric) }
	if _, err := countDown(ctx, r.DrainTimeout, open); err != nil {
		return least, err
	}
	for look := range 5 {
		descriptors, err1 := r.NodeMetric(ctx, "process_open_fds")
		goroutines, err2 := r.NodeMetric(ctx, "go_goroutines")
		if err := errors.Join(err1, err2, stream.Sleep(ctx, pollInterval)); err != nil {
			return least, err
		}
		if look == 0 {
			least = holdings{descriptors, goroutines}
		}
		least = holdings{min(least.descriptors, descriptors), min(least.goroutines, goroutines)}
	}
	r.report.note("descriptors_and_goroutines_at_rest", float64(least.descriptors), float64(least.goroutines))
	return least, nil
}
