package scenario

import (
	"math"
	"sync"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/task"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

const (
	waitingMetric     = "hooklane_retry_log_deliveries"
	connectionsMetric = "hooklane_egress_connections"
	lagMetric         = "hooklane_lag_records"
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

// at returns a flow of so many events a second, to the endpoints in turn.
func (s span) at(rate int) traffic.Flow { return traffic.Flow{Rate: rate, Route: s.inTurn} }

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
func (r *run) addEndpoints(count int, p rig.Policy) span {
	endpoints := make([]rig.Endpoint, count)
	for i := range endpoints {
		endpoints[i] = rig.Endpoint{Number: r.endpoints + i, Tenant: r.endpoints + i, Policy: p}
	}
	return r.add(endpoints)
}

// add gives secrets to the endpoints, which must have the next numbers, and creates them.
func (r *run) add(endpoints []rig.Endpoint) span {
	r.Logger.Info("creating endpoints", "count", len(endpoints))
	added := span{r.endpoints, r.endpoints + len(endpoints)}
	r.endpoints = added.to
	secrets := make([]string, len(endpoints))
	for i := range endpoints {
		secret := model.NewSecret()
		r.secrets[added.from+i] = secret
		secrets[i], endpoints[i].Secret = secret.String(), secret.String()
	}
	r.must(r.CreateEndpoints(r.ctx, endpoints))
	r.must(r.Farms.Add(secrets...))
	return added
}

// addWarmEndpoints also delivers an event to each, so that names are resolved
// and connections are open before anything is measured.
func (r *run) addWarmEndpoints(count int, p rig.Policy) span {
	added := r.addEndpoints(count, p)
	r.warmUp(added)
	return added
}

// warmUp delivers one event to each endpoint.
func (r *run) warmUp(endpoints span) {
	r.send(traffic.Flow{Events: endpoints.size(), Route: endpoints.inTurn})
	r.drain()
}

func (r *run) behave(s span, b farm.Behaviour) { r.must(r.Farms.Behave(s.from, s.to, b)) }

func (r *run) sleep(d time.Duration) { r.must(task.Sleep(r.ctx, d)) }

// metric adds up a metric over the nodes.
func (r *run) metric(name string) (sum int) {
	for _, n := range r.Nodes {
		sum += r.metricOf(n, name)
	}
	return sum
}

func (r *run) metricOf(n *rig.Node, name string) int {
	value, err := n.Metric(r.ctx, name)
	r.must(err)
	return value
}

// usage adds up the nodes' CPU. The memory is that of the largest node.
func (r *run) usage(nodes ...*rig.Node) rig.Usage {
	usage, err := rig.TotalUsage(nodes)
	r.must(err)
	return usage
}

func (r *run) peakRSSMB() float64 { return megabytes(r.usage(r.Nodes...).PeakRSSBytes) }

// background runs do in a goroutine. The function that it returns closes do's channel, and waits for do to return.
func background(do func(stop <-chan struct{})) (stopAndWait func()) {
	var running sync.WaitGroup
	stop := make(chan struct{})
	running.Go(func() { do(stop) })
	return sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})
}

// send sends a flow that has a set number of events.
func (r *run) send(f traffic.Flow) { r.must(r.generator.Run(r.ctx, f, nil)) }

// offer sends a flow for as long as meanwhile runs.
func (r *run) offer(f traffic.Flow, meanwhile func()) {
	defer background(func(stop <-chan struct{}) { r.must(r.generator.Run(r.ctx, f, stop)) })()
	meanwhile()
}

// offerMeasured sends a flow, and returns the window in which measured ran after the warm-up.
func (r *run) offerMeasured(f traffic.Flow, warmUp time.Duration, measured func()) (w window) {
	r.offer(f, func() {
		r.sleep(warmUp)
		start := r.snapshot()
		measured()
		w = r.since(start)
		w.unthrottled, w.rate = f.Rate == 0, f.Rate
		w.open = r.metric(connectionsMetric)
		if r.History {
			w.recorded = r.inHistory()
		}
	})
	return w
}

// lasting returns a step that only lets time pass.
func (r *run) lasting(d time.Duration) func() {
	return func() { r.sleep(d) }
}

// countDown waits until count returns zero or less, and then returns zero.
// If the count has not fallen for as long as stallTimeout, countDown gives up and returns the last count.
func (r *run) countDown(stallTimeout time.Duration, count func() int) (left int) {
	for least, fell := math.MaxInt, time.Now(); time.Since(fell) < stallTimeout; r.sleep(pollInterval) {
		left = count()
		if left <= 0 {
			return 0
		}
		if left < least {
			least, fell = left, time.Now()
		}
	}
	return left
}

// drain waits until every event is delivered or dead, or until nothing moves.
// What is left then shows in the final count.
func (r *run) drain() {
	left := r.countDown(r.DrainTimeout, func() int {
		dead := r.metric(deadMetric)
		if r.Target != "" || r.othersDeadLetter != nil { // the count is not of the ledger's events alone
			dead = 0
		}
		return r.ledger.Progress().Outstanding - dead - r.givenUp
	})
	if left > 0 {
		r.givenUp = r.ledger.Progress().Outstanding
		r.Logger.Warn("deliveries stopped arriving", "outstanding", r.givenUp)
	}
}

func (r *run) healAndDrain() {
	r.behave(span{1, r.endpoints}, farm.Behaviour{})
	r.drain()
}
