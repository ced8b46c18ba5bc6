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
	lagAge         = 2200 * time.Millisecond
	sampleInterval = 200 * time.Millisecond
)

// awaitIdle waits until the node has no deferred events, and those metrics have shown only the quiet tenants' work.
func (d *Driver) awaitIdle(ctx context.Context, metrics ...string) {
	for moved, busy, before := time.Now(), time.Now(), -1; time.Since(busy) < lagAge; d.sleep(ctx, sampleInterval) {
		work := d.sample(ctx, metrics)
		if work > 0 {
			busy = time.Now()
		}
		if progress := work + d.receiver.tracker.requests(); progress != before {
			moved, before = time.Now(), progress
		}
		if time.Since(moved) > d.StallTimeout {
			d.Must(fmt.Errorf("the neighbours' events have not moved for %v, with %v not at rest", d.StallTimeout, metrics))
		}
	}
}

// sample adds up the metrics that are above what quiet tenants cause. It also notes whether the node blames its network.
func (d *Driver) sample(ctx context.Context, metrics []string) (work int) {
	atRest := map[string]int{lagMetric: 100, "hooklane_queued_bytes": 256 << 10, "hooklane_in_flight": 20}
	for _, name := range append(metrics, deferredMetric) {
		value, err := d.Rig.Nodes[0].Metric(ctx, name)
		d.Must(err)
		if value > atRest[name] {
			work += value
		}
	}
	suspect, err := d.Rig.Nodes[0].Metric(ctx, "hooklane_network_suspect")
	d.Must(err)
	d.updateResult(func(r *Result) { r.Suspect += suspect })
	return work
}

// hold keeps sampling the node for the duration at full scale, and for at least a quarter of it at a smaller scale.
func (d *Driver) hold(ctx context.Context, duration time.Duration) {
	end := time.Now().Add(time.Duration(float64(duration) * max(d.Scale, 0.25)))
	for time.Now().Before(end) {
		d.sample(ctx, nil)
		d.sleep(ctx, sampleInterval)
	}
}

// await calls done at each interval until it returns true. If the timeout passes first, the run ends.
func (d *Driver) await(ctx context.Context, what string, interval, timeout time.Duration, done func() bool) {
	for began := time.Now(); !done(); d.sleep(ctx, interval) {
		if time.Since(began) > timeout {
			d.Must(fmt.Errorf("waited %v for %s", timeout, what))
		}
	}
}
