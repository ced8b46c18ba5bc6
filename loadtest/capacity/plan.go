package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/workload"
)

// Sizes of what travels with an event's own bytes.
const (
	requestBytes, responseBytes = 500, 300 // headers, and TLS's and TCP's framing
	helloBytes, helloReplyBytes = 2000, 2000
)

const (
	slowShare, reserve = 0.33, 0.2 // the node's defaults
	maxConnections     = 200_000
	portsPerAddress    = 28_000
	// nodeUSPerKB is what each further kilobyte of an event costs a node, by the scenario feature.
	nodeUSPerKB = 6.3

	oneDay = model.Duration(24 * time.Hour)
)

// sizing is a plan being made.
type sizing struct {
	*Costs
	Fleet
	Plan
	load *workload.Workload
	pool pool

	eventsPerS float64 // at the peak
}

// Plan sizes a fleet for a workload at its peak.
func (c *Costs) Plan(w *workload.Workload, f Fleet) Plan {
	s := sizing{Costs: c, Fleet: f, load: w, pool: poolFor(w), eventsPerS: workload.EventRate(w.Tenants())}
	s.Plan = Plan{
		Rate: w.Rate, Endpoints: w.Endpoints, EventsPerDay: math.Round(s.eventsPerS * s.meanSeconds(oneDay)), Workload: w,
		Costs: "the reference runs", Problems: append([]string{}, f.refusals()...),
	}
	if c.own {
		s.Plan.Costs = "the reference runs, scaled to match yours"
	}
	s.unitCosts()
	nodes := s.nodes()
	s.network()
	s.api()
	s.brokers(nodes)
	s.history()
	return s.Plan
}

// SetEventsPerDay sets a workload's peak rate to what its shape makes of a day's events.
func SetEventsPerDay(w *workload.Workload, events float64) {
	w.Rate = math.Ceil(w.Rate * events / (workload.EventRate(w.Tenants()) * w.MeanShare * time.Duration(oneDay).Seconds()))
}

// meanSeconds returns how many seconds at the peak rate a span of time amounts to.
func (s *sizing) meanSeconds(d model.Duration) float64 {
	return s.load.MeanShare * time.Duration(d).Seconds()
}

// extraKB returns how much larger the events are than in the runs. Smaller events are taken to cost no less.
func (s *sizing) extraKB() float64 { return max(0, s.load.MeanBytes()-s.eventBytes) / 1024 }

// nodeCores is fleetCores for this workload's sizes.
func (s *sizing) nodeCores(nodes int, attemptsPerS, handshakesPerS float64) float64 {
	return s.fleetCores(nodes, attemptsPerS, handshakesPerS) + attemptsPerS*s.extraKB()*nodeUSPerKB/1e6
}

func (s *sizing) unitCosts() {
	basis, runs := Measured, fmt.Sprintf("fitted to runs of %.0f to %.0f attempts a second on a node", s.leastPerS, s.mostPerS)
	if !s.coversSize(s.load.MeanBytes()) {
		basis, runs = Extrapolated, fmt.Sprintf("from runs with events of %.0f bytes, and %.1f µs for each further KB", s.eventBytes, nodeUSPerKB)
	}
	s.add("cpu_us_per_attempt", s.nodeCores(0, 1, 0)*1e6, basis, runs)
	s.add("cpu_us_per_handshake", s.cores[2]*1e6, Measured, "fitted to the same runs")
	s.add("kb_per_connection", s.mb[1]*1024, basis, "likewise, with its share of the queues and caches")
	s.add("in_flight", s.load.Rate*s.load.Receivers.Holds(), Calculated, "attempts that wait for an answer")
	s.add("connections", s.pool.open, Extrapolated, "open to receivers, by a model of the pool")
	s.add("handshake_percent", 100*s.pool.handshakesPerS/s.load.Rate, Extrapolated, "of the attempts, by the same model")
}

// nodeLimit is the share of the whole load that one node can take before it runs out of something.
type nodeLimit struct {
	share       float64
	what, raise string
}

// tightestLimit also returns the limit of the cores.
func (s *sizing) tightestLimit() (tightest, ofCores nodeLimit) {
	w := s.load
	// Any lane may be in the slow pool, which is the smaller.
	slots := w.Rate * w.Receivers.Holds() * (1 + math.Floor(w.MeanBytes()/(16<<10)))
	limits := []nodeLimit{
		{max(0.01, float64(s.NodeCores)*s.Utilization-s.cores[0]) / s.nodeCores(0, w.Rate, s.pool.handshakesPerS), "cores", "--node-cores"},
		{float64(s.MaxInFlight) * slowShare * (1 - reserve) / slots, "slots for slow requests", "--max-in-flight"},
		{maxConnections / 2 / s.pool.open, "connections", "--max-connections"},
	}
	return slices.MinFunc(limits, func(a, b nodeLimit) int { return cmp.Compare(a.share, b.share) }), limits[0]
}

func (s *sizing) nodes() int {
	w, hot := s.load, s.load.Skew.HotShare
	limit, ofCores := s.tightestLimit()
	// One node has the hot endpoint, beside its part of the rest.
	needed := ceil((1 - hot) / (limit.share - hot))
	if hot > 0.8*limit.share {
		needed = ceil(1 / limit.share)
		s.problem("no node can carry the hot endpoint, which one node must send to alone: raise %s", limit.raise)
	}
	nodes, left := s.spread(needed)
	share, basis := hot+(1-hot)/float64(left), Extrapolated
	if s.cover(w.Rate*share, s.pool.handshakesPerS/w.Rate, w.MeanBytes()) {
		basis = Measured
	}
	busiest := s.nodeCores(1, w.Rate*share, s.pool.handshakesPerS/float64(left))
	why, toProvide := "their "+limit.what+" set the number", "to provide"
	switch {
	case nodes == 1:
		why = "one is enough"
	case needed == 1:
		why = "one would do, but for the " + s.lost() + "s"
	case limit != ofCores:
		why += ", so raise " + limit.raise + " to have fewer"
	}
	if enough := ceil(busiest / s.Utilization); enough < s.NodeCores {
		toProvide += fmt.Sprintf("; --node-cores %d would do", enough)
	}
	s.add("node_cores_in_use", s.nodeCores(nodes, w.Rate, s.pool.handshakesPerS), basis, "by all nodes at the peak")
	s.add("nodes", float64(nodes), basis, fmt.Sprintf("of %d cores, and %d carry the peak; %s", s.NodeCores, left, why))
	if s.Regions > 1 {
		s.add("nodes_per_region", float64(nodes/s.Regions), basis, "so that the others can take over from any one")
	}
	s.add("node_cores", float64(nodes*s.NodeCores), basis, toProvide)
	s.add("busiest_node_cores", busiest, basis, "with the hot endpoint, and a "+s.lost()+" lost")
	s.add("node_memory_mb", 2*s.nodeMB(share, s.pool.open, w.Endpoints), basis,
		"twice what the busiest uses then, for the queues of an outage")
	s.add("node_descriptors", math.Ceil(max(s.pool.open*share*2, float64(s.MaxInFlight))/0.75/1024)*1024, Extrapolated,
		"its limit on open files")
	return nodes
}

func (s *sizing) network() {
	w := s.load
	addresses, _ := s.spread(ceil(s.pool.open / portsPerAddress))
	s.add("egress_addresses", float64(addresses), Calculated, "enough ports even if all receivers are behind one address")
	s.add("egress_out_mbit_s", megabits(w.Rate*(w.MeanBytes()+requestBytes)+s.pool.handshakesPerS*helloBytes),
		Calculated, "to receivers")
	s.add("egress_in_mbit_s", megabits(w.Rate*responseBytes+s.pool.handshakesPerS*helloReplyBytes), Calculated, "from them")
}

func ceil(v float64) int             { return max(1, int(math.Ceil(v))) }
func megabits(bytes float64) float64 { return bytes * 8 / 1e6 }
