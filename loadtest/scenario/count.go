package scenario

import (
	"cmp"
	"time"

	"hooklane/loadtest/ledger"
)

// namedEvents is how many events at fault the log names.
const namedEvents = 20

// counts is what the receivers have seen.
type counts struct {
	requests, connections    int
	reconnects, resumed      int // connections to an endpoint that had had one, and those of them that saved a full handshake
	badSignatures, badBodies int
	newest                   int32 // the latest event that has arrived
}

func (r *run) seen() counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

func (c *counts) connect(again, resumed bool) {
	c.connections++
	if again {
		c.reconnects++
	}
	if again && resumed {
		c.resumed++
	}
}

// snapshot is the state of a run at one moment.
type snapshot struct {
	at time.Time
	ledger.Progress
	counts
	spent cpuUsed
}

func (r *run) snapshot() snapshot {
	r.must(r.Farms.Sync())
	spent := r.cpuUsed(r.usage(r.Nodes...).CPU)
	// Under the lock, the ledger and the counts cover the same requests.
	r.mu.Lock()
	defer r.mu.Unlock()
	return snapshot{time.Now(), r.ledger.Progress(), r.counts, spent}
}

// window is a stretch of a run.
type window struct {
	from, to    snapshot
	timed       *span // the endpoints whose latency counts; nil means all
	unthrottled bool  // events were sent as fast as they were taken
	rate        int   // or else at this many a second, if one flow was
	open        int   // the nodes' connections at its end
	recorded    int   // events and outcomes in the history at its end
}

func (w window) deliveries() float64 { return float64(w.to.Delivered - w.from.Delivered) }

func (w window) deliveriesPerS() float64 { return w.deliveries() / w.seconds() }

func (w window) seconds() float64 { return w.to.at.Sub(w.from.at).Seconds() }

// behind reports whether fewer events were taken than were wanted, or fewer delivered than taken.
func (w window) behind() bool {
	const enough = 0.9
	events, entered := float64(w.to.Events-w.from.Events), float64(w.to.Entered-w.from.Entered)
	return w.unthrottled || events < enough*float64(w.rate)*w.seconds() ||
		float64(w.to.requests-w.from.requests) < enough*entered
}

// since returns the window from a snapshot until now.
func (r *run) since(from snapshot) window { return window{from: from, to: r.snapshot()} }

// latencyMS covers the events that were due in w. Drain first.
func (r *run) latencyMS(w window) (p50, p99 float64) {
	l := r.ledger.Latency(w.from.at, w.to.at, func(endpoint int) bool { return w.timed == nil || w.timed.holds(endpoint) })
	return milliseconds(l.P50), milliseconds(l.P99)
}

func (r *run) p99MS(w window) float64 {
	_, p99 := r.latencyMS(w)
	return p99
}

func (r *run) reportCost(w window) {
	r.report.PeakRSSMB = round(r.peakRSSMB())
	p50, p99 := r.latencyMS(w)
	cpu, attempts := microseconds(w.to.spent.nodes-w.from.spent.nodes), w.to.requests-w.from.requests
	out := r.report
	out.Endpoints, out.Nodes, out.Pinned = cmp.Or(out.Endpoints, r.endpoints-1), len(r.Nodes), r.Pin
	out.DeliveriesPerS, out.P50MS, out.P99MS = round(w.deliveriesPerS()), round(p50), round(p99)
	out.AttemptsPerS = round(float64(attempts) / w.seconds())
	out.CPUUSPerDelivery, out.CPUUSPerAttempt = round(ratio(cpu, w.deliveries())), round(ratio(cpu, float64(attempts)))
	if r.Target == "" && w.to.spent.machine > 0 {
		out.SystemCPUUS = round(ratio(microseconds(w.to.spent.system()-w.from.spent.system()), w.deliveries()))
	}
	out.NewConnections, out.OpenConnections = w.to.connections-w.from.connections, w.open
	out.HandshakePercent = round(percent(out.NewConnections, attempts))
	utilization := r.utilizationIn(w)
	out.Cores, out.Limit = utilization.Cores, utilization.limit()
	r.reportTimeline(w)
}

// reportBalance stops the nodes and accounts for every event.
func (r *run) reportBalance() {
	waiting := r.metric(waitingMetric)
	dead, err := r.DeadEvents(r.ctx, r.othersDeadLetter)
	r.must(err)
	r.must(r.Farms.Sync())
	for _, event := range dead {
		r.ledger.Fail(event)
	}
	b, out := r.ledger.Balance(), r.report
	out.Accepted, out.Refused, out.Unknown = b.Accepted, b.Refused, b.Unknown
	out.Delivered, out.Duplicates, out.Failed, out.Strays = b.Delivered, b.Duplicates, b.Failed, b.Strays
	// The nodes tell how many wait but not which. Both fail the run, so a wrong split hides nothing.
	out.Waiting = min(waiting, b.Missing)
	out.Lost = b.Missing - out.Waiting
	seen := r.seen()
	out.BadSignatures, out.BadBodies = seen.badSignatures, seen.badBodies

	out.atLeast("delivered", float64(out.Delivered), 1)
	out.atMost("lost", float64(out.Lost), 0)
	out.atMost("failed", float64(out.Failed), 0)
	if r.leftDown.size() == 0 {
		out.atMost("waiting", float64(out.Waiting), 0)
	} else { // a surplus could hide a loss
		owed := float64(len(r.ledger.Missing(r.leftDown.holds)))
		out.between("waiting", float64(waiting), owed, owed)
	}
	if missing := r.ledger.Missing(func(endpoint int) bool { return !r.leftDown.holds(endpoint) }); len(missing) > 0 {
		r.Logger.Warn("events are missing", "count", len(missing), "first", missing[:min(len(missing), namedEvents)])
	}
	out.atMost("refused", float64(out.Refused), 0)
	out.atMost("bad_signatures", float64(out.BadSignatures), 0)
	out.atMost("bad_bodies", float64(out.BadBodies), 0)
	out.atMost("strays", float64(out.Strays), 0)
}
