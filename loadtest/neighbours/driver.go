// Package neighbours plays tenants and strangers who take all that they can of a running Hooklane.
// The scenario of that name watches quiet tenants meanwhile.
//
// Their endpoints are on a receiver of this package's own, which counts what arrives and checks its order.
package neighbours

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"time"

	"hooklane/internal/task"
	"hooklane/loadtest/rig"
)

// Driver plays one Case against a running Hooklane.
type Driver struct {
	Case
	Options
	client   *http.Client
	receiver *receiver

	endpoints []endpoint // of the flood

	mu     sync.Mutex
	result Result
}

// Result is what the neighbours have seen.
type Result struct {
	Expected, Failed int // deliveries of the flood's accepted events
	Lost, Overtaken  int

	Limits      map[string]int // 429s, by the limit that they name
	Unexplained int            // answers that were neither a success nor such a 429
	Suspect     int            // samples in which the node blamed its own network

	QuietRefusals  int
	QuietCallTimes []time.Duration
}

// Options are a Driver's.
type Options struct {
	Rig          *rig.Rig      // with one node
	Must         func(error)   // given an error, it ends the run and the calling goroutine
	Scale        float64       // of the counts of events, calls and connections
	StallTimeout time.Duration // for anything to move
	Logger       *slog.Logger
}

// NewDriver starts the receiver.
func NewDriver(c Case, o Options) *Driver {
	d := &Driver{
		Case: c, Options: o, result: Result{Limits: map[string]int{}},
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
	}
	d.Events = d.scaled(d.Events)
	var err error
	d.receiver, err = startReceiver(o.Rig.Farms[0].Domain, d.Tenants*d.Endpoints, d.Events)
	d.Must(err)
	return d
}

func (d *Driver) sleep(ctx context.Context, duration time.Duration) {
	d.Must(task.Sleep(ctx, duration))
}

func (d *Driver) scaled(n int) int { return int(math.Ceil(float64(n) * d.Scale)) }

// Close stops the receiver.
func (d *Driver) Close() {
	d.receiver.close()
	d.client.CloseIdleConnections()
}

// Disturb plays the case, and returns once the service has taken in all of it.
func (d *Driver) Disturb(ctx context.Context) {
	if d.play != nil {
		d.play(d, ctx)
	} else {
		d.publish(ctx)
	}
	d.awaitIdle(ctx, lagMetric)
}

// Recover heals the neighbours' endpoints, and returns once nothing waits for them.
func (d *Driver) Recover(ctx context.Context) {
	d.receiver.behave(healthy)
	if d.Paused {
		for _, e := range d.endpoints {
			d.mustCall(ctx, post(endpointsPath+"/"+e.id+"/resume", e.tenant))
		}
	}
	if d.afterwards != nil {
		d.afterwards(d, ctx)
	}
	d.awaitIdle(ctx, lagMetric, "hooklane_retry_log_deliveries", "hooklane_queued_bytes", "hooklane_in_flight")
}

// Result is complete once DeadLetter has been given all of those.
func (d *Driver) Result() Result {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.result
	d.receiver.tracker.sum(&r)
	return r
}

func (d *Driver) updateResult(change func(*Result)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.result)
}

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
