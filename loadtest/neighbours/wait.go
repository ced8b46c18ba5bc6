package neighbours

import (
	"context"
	"fmt"
	"time"
)

const (
	lagMetric      = "hooklane_lag_records"
	deferredMetric = "hooklane_deferred_events"
	// lagAge is how old the figure for the lag can be.
	lagAge       = 2200 * time.Millisecond
	lookInterval = 200 * time.Millisecond
)

// awaitZero waits until the node has no deferred events, and those metrics have shown only the quiet tenants' work.
func (s *Stage) awaitZero(ctx context.Context, metrics ...string) {
	for moved, busy, before := time.Now(), time.Now(), -1; time.Since(busy) < lagAge; s.sleep(ctx, lookInterval) {
		work := s.look(ctx, metrics)
		if work > 0 {
			busy = time.Now()
		}
		if progress := work + s.receiver.tally.requests(); progress != before {
			moved, before = time.Now(), progress
		}
		if time.Since(moved) > s.StallTimeout {
			s.Must(fmt.Errorf("the neighbours' events have not moved for %v, with %v not at rest", s.StallTimeout, metrics))
		}
	}
}

// look adds up the metrics that are above what quiet tenants cause. It also notes whether the node blames its network.
func (s *Stage) look(ctx context.Context, metrics []string) (work int) {
	atRest := map[string]int{lagMetric: 100, "hooklane_queued_bytes": 256 << 10, "hooklane_in_flight": 20}
	for _, name := range append(metrics, deferredMetric) {
		value, err := s.Rig.Nodes[0].Metric(ctx, name)
		s.Must(err)
		if value > atRest[name] {
			work += value
		}
	}
	suspect, err := s.Rig.Nodes[0].Metric(ctx, "hooklane_network_suspect")
	s.Must(err)
	s.note(func(r *Result) { r.Suspect += suspect })
	return work
}

// hold keeps looking at the node for the time d at full scale, and for at least a quarter of d at a smaller scale.
func (s *Stage) hold(ctx context.Context, d time.Duration) {
	end := time.Now().Add(time.Duration(float64(d) * max(s.Scale, 0.25)))
	for time.Now().Before(end) {
		s.look(ctx, nil)
		s.sleep(ctx, lookInterval)
	}
}

// await calls done at each interval until it returns true. If the timeout passes first, the run ends.
func (s *Stage) await(ctx context.Context, what string, interval, timeout time.Duration, done func() bool) {
	for began := time.Now(); !done(); s.sleep(ctx, interval) {
		if time.Since(began) > timeout {
			s.Must(fmt.Errorf("waited %v for %s", timeout, what))
		}
	}
}
