// Package neighbours plays tenants and strangers who take all that they can of a running Hooklane.
// The scenario of that name watches quiet tenants meanwhile.
//
// Their endpoints are on a receiver of this package's own, which counts what arrives and checks its order.
package neighbours

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"time"

	"hooklane/internal/stream"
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
	d.Must(stream.Sleep(ctx, duration))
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
