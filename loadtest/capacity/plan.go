package capacity

import (
	"errors"
	"fmt"
	"math"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/workload"
)

// Fleet is what the operator decides. Its fields are flags.
type Fleet struct {
	Zones            int            `default:"3" help:"Zones. All but one must carry the peak; with 1 there is no such headroom."`
	NodeCores        int            `default:"2" help:"Cores of each node."`
	Utilization      float64        `default:"0.7" help:"The share of its cores that a process may use at the peak, with a zone lost."`
	Replicas         int            `default:"3" help:"Copies that the brokers keep."`
	Retention        model.Duration `default:"7d" help:"Of the topics."`
	HistoryRetention model.Duration `default:"30d" help:"Of the history."`
}

// Check names each flag that is out of range.
func (f *Fleet) Check() (err error) {
	require := func(ok bool, rule string) {
		if !ok {
			err = errors.Join(err, errors.New(rule))
		}
	}
	require(f.Zones >= 1 && f.Zones <= 100, "--zones must be from 1 to 100")
	require(f.NodeCores >= 1, "--node-cores must be at least 1")
	require(f.Utilization >= 0.1 && f.Utilization <= 1, "--utilization must be a share from 0.1 to 1, such as 0.7")
	require(f.Replicas >= 1, "--replicas must be at least 1")
	require(f.Retention > 0 && f.HistoryRetention > 0, "--retention and --history-retention must be above zero")
	return err
}

// spread returns how many to run so that at least needed are left when a zone is lost, and how many are.
func (f *Fleet) spread(needed int) (all, left int) {
	zonesLeft := max(1, f.Zones-1)
	each := (needed + zonesLeft - 1) / zonesLeft
	return each * f.Zones, each * zonesLeft
}

// Sizes of what travels with an event's own bytes.
const (
	requestBytes, responseBytes = 500, 300 // headers, and TLS's and TCP's framing
	helloBytes, helloReplyBytes = 2000, 2000
	deliveryBytes, outcomeBytes = 150, 550
)

const (
	maxInFlight, slowShare, reserve = 40_000, 0.33, 0.2 // the node's defaults
	maxConnections                  = 200_000
	portsPerAddress                 = 28_000
	partitionBytesPerS              = 5e6
	partitionsPerNode               = 8 // so that no node has much more than its share
	coresPerRecorder                = 1
)

// sizing is a plan being made.
type sizing struct {
	*Costs
	Fleet
	Plan
	load *workload.Workload
	pool pool
}

// Plan sizes a fleet for a workload at its peak.
func (c *Costs) Plan(w *workload.Workload, f Fleet) Plan {
	s := sizing{Costs: c, Fleet: f, load: w, pool: poolFor(w)}
	s.Plan = Plan{Rate: w.Rate, Endpoints: w.Endpoints, Costs: "the reference runs"}
	if c.own {
		s.Plan.Costs = "the reference runs, scaled to match yours"
	}
	s.unitCosts()
	nodes := s.nodes()
	s.recorders()
	s.network()
	s.storage(nodes)
	return s.Plan
}

func (s *sizing) unitCosts() {
	s.add("cpu_us_per_attempt", s.cores[1]*1e6, Measured,
		fmt.Sprintf("fitted to runs of %.0f to %.0f attempts a second on a node", s.leastPerS, s.mostPerS))
	s.add("cpu_us_per_handshake", s.cores[2]*1e6, Measured, "likewise")
	s.add("kb_per_connection", s.mb[1]*1024, Measured, "likewise, with its share of the queues and caches")
	s.add("in_flight", s.load.Rate*s.load.Receivers.Holds(), Calculated, "attempts that wait for an answer")
	s.add("connections", s.pool.open, Extrapolated, "open to receivers, by a model of the pool")
	s.add("handshake_percent", 100*s.pool.handshakesPerS/s.load.Rate, Extrapolated, "of the attempts, by the same model")
}

func (s *sizing) nodes() int {
	w := s.load
	hot, work := w.Skew.HotShare, s.fleetCores(0, w.Rate, s.pool.handshakesPerS)
	// Any lane may be in the slow pool, which is the smaller.
	slots := w.Rate * w.Receivers.Holds() * (1 + math.Floor(w.MeanBytes()/(16<<10)))
	// The most of the load that one node can take. One has the hot endpoint, beside its part of the rest.
	most := min(max(0.01, float64(s.NodeCores)*s.Utilization-s.cores[0])/work, maxInFlight*slowShare*(1-reserve)/slots,
		maxConnections/2/s.pool.open)
	needed, busiest := ceil((1-hot)/(most-hot)), "with the hot endpoint, and a zone lost"
	if hot > 0.8*most {
		needed, busiest = ceil(1/most), "TOO MUCH: an endpoint is sent to by one node, "+
			"so the hot one needs more --node-cores, or a higher --max-in-flight"
	}
	nodes, left := s.spread(needed)
	share, basis := hot+(1-hot)/float64(left), Extrapolated
	if s.cover(w.Rate*share, s.pool.handshakesPerS/w.Rate, w.MeanBytes()) {
		basis = Measured
	}
	s.add("node_cores_in_use", s.fleetCores(nodes, w.Rate, s.pool.handshakesPerS), basis, "by all nodes at the peak")
	s.add("nodes", float64(nodes), basis,
		fmt.Sprintf("of %d cores; %d carry the peak, at up to %.0f%%", s.NodeCores, left, 100*s.Utilization))
	s.add("node_cores", float64(nodes*s.NodeCores), basis, "to provide")
	s.add("busiest_node_cores", s.fleetCores(1, w.Rate*share, s.pool.handshakesPerS/float64(left)), basis, busiest)
	s.add("node_memory_mb", 2*s.nodeMB(share, s.pool.open, w.Endpoints), basis,
		"twice what the busiest uses then, for the queues of an outage")
	s.add("node_descriptors", math.Ceil(max(s.pool.open*share*2, maxInFlight)/0.75/1024)*1024, Extrapolated,
		"its limit on open files")
	return nodes
}

func (s *sizing) recorders() {
	used := s.recorderCores * s.load.Rate
	recorders, left := s.spread(ceil(used / (coresPerRecorder * s.Utilization)))
	s.add("recorder_cores_in_use", used, Extrapolated, "from one recorder, without the database server's own")
	s.add("recorders", float64(recorders), Extrapolated,
		fmt.Sprintf("of %d core; %d carry the peak, if the store takes it", coresPerRecorder, left))
}

func (s *sizing) network() {
	w := s.load
	addresses, _ := s.spread(ceil(s.pool.open / portsPerAddress))
	s.add("egress_addresses", float64(addresses), Calculated, "enough ports even if all receivers are behind one address")
	s.add("egress_out_mbit_s", megabits(w.Rate*(w.MeanBytes()+requestBytes)+s.pool.handshakesPerS*helloBytes),
		Calculated, "to receivers")
	s.add("egress_in_mbit_s", megabits(w.Rate*responseBytes+s.pool.handshakesPerS*helloReplyBytes), Calculated, "from them")
}

func (s *sizing) storage(nodes int) {
	w := s.load
	failing, size := 1-w.Receivers.Success(), w.MeanBytes()
	events, deliveries := workload.EventRate(w.Tenants())*size, w.Rate*(1-failing)*(size+deliveryBytes)
	outcomes, retries := w.Rate*outcomeBytes, w.Rate*failing*(size+deliveryBytes)
	partitions := math.Exp2(math.Ceil(math.Log2(max(float64(nodes*partitionsPerNode), deliveries/partitionBytesPerS))))
	s.add("partitions", partitions, Calculated, "for --partitions, which is fixed at the first start")
	s.add("broker_in_mbit_s", megabits(events+deliveries+outcomes+retries), Calculated, "without replication or compression")
	// The recorder reads the events too, and the outcomes twice.
	s.add("broker_out_mbit_s", megabits(2*events+deliveries+2*outcomes+retries), Calculated, "likewise")
	kept := func(d model.Duration) float64 { return w.MeanShare * time.Duration(d).Seconds() / 1e9 }
	s.add("broker_storage_gb", (events+deliveries+outcomes)*kept(s.Retention)*float64(s.Replicas), Calculated,
		fmt.Sprintf("%d copies for %v, at the mean rate, uncompressed", s.Replicas, s.Retention))
	s.add("history_storage_gb", w.Rate*s.historyBytes*max(1, size/s.historyEventBytes)*kept(s.HistoryRetention), Extrapolated,
		fmt.Sprintf("one copy for %v, from %.0f bytes an attempt", s.HistoryRetention, s.historyBytes))
}

func ceil(v float64) int             { return max(1, int(math.Ceil(v))) }
func megabits(bytes float64) float64 { return bytes * 8 / 1e6 }
