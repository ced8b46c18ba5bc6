package capacity

import (
	"math"
	"slices"
)

// Costs is what nodes and recorders use.
type Costs struct {
	cores         []float64 // for a node, for an attempt a second, and for a handshake a second
	mb            []float64 // for a node, and for an open connection
	mbPerEndpoint float64   // that is busy, at any node
	mbPerLane     float64   // more for one that it sends to

	stores map[string]storeCost // by kind

	leastPerS, mostPerS            float64 // of one node, in the runs
	mostHandshakeShare, eventBytes float64 // likewise
	own                            bool    // the runs are the user's
}

// Fit fits costs to the reference runs. If there are runs of the user's, it scales the costs to
// match them, so that one is enough to stand for another machine.
func Fit(own []Run) (*Costs, error) {
	runs, err := decodeRuns(reference)
	if err != nil {
		return nil, err
	}
	c := fit(runs)
	var peaks []Run
	for _, r := range own {
		if r.Scenario == "record" {
			c.takeStore(&r)
		} else {
			peaks = append(peaks, r)
		}
	}
	if len(peaks) > 0 {
		c.match(peaks)
	}
	return c, nil
}

func fit(runs []Run) *Costs {
	const catalogKB = 1.2 // of an endpoint in memory, with its share of a heap that may double
	c := &Costs{stores: referenceStores(), mbPerEndpoint: catalogKB / 1024}
	var peaks, steady []Run
	for _, r := range runs {
		switch r.Scenario {
		case "steady": // two that differ only in their endpoints
			steady = append(steady, r)
		default:
			peaks = append(peaks, r)
		}
	}
	c.mbPerLane = (steady[1].PeakRSSMB-steady[0].PeakRSSMB)/float64(steady[1].Endpoints-steady[0].Endpoints) - c.mbPerEndpoint
	var cpuRows, mbRows [][]float64
	for _, r := range peaks {
		cpuRows = append(cpuRows, []float64{1, r.AttemptsPerS, r.handshakesPerS(), r.Cores.Nodes})
		endpointsMB := (c.mbPerEndpoint + c.mbPerLane) * float64(r.Endpoints)
		mbRows = append(mbRows, []float64{1, r.OpenConnections, r.PeakRSSMB - endpointsMB})
	}
	c.cores, c.mb = leastSquares(cpuRows), leastSquares(mbRows)
	c.takeRange(peaks)
	return c
}

func (c *Costs) takeStore(r *Run) {
	store := c.stores[r.HistoryStore]
	store.perS, store.recorderUS = r.recordedPerS(), r.figure("recorder_cpu_us_per_attempt")
	// A server on another machine adds nothing to that figure, so it never lowers the reference.
	if store.serverUS > 0 {
		store.serverUS = max(store.serverUS, r.figure("store_and_broker_cpu_us_per_attempt"))
	}
	c.stores[r.HistoryStore], c.own = store, true
}

func (c *Costs) takeRange(runs []Run) {
	c.leastPerS, c.mostPerS, c.mostHandshakeShare, c.eventBytes = math.Inf(1), 0, 0, runs[0].Workload.MeanBytes()
	for _, r := range runs {
		c.mostHandshakeShare = max(c.mostHandshakeShare, r.HandshakePercent/100)
		perNode := r.AttemptsPerS / float64(r.Nodes)
		c.leastPerS, c.mostPerS = min(c.leastPerS, perNode), max(c.mostPerS, perNode)
	}
}

// nearFactor is the factor within which a run covers a plan.
const nearFactor = 1.25

// cover reports whether the runs had a node do such work.
func (c *Costs) cover(attemptsPerS, handshakeShare, eventBytes float64) bool {
	return c.leastPerS <= attemptsPerS && attemptsPerS <= c.mostPerS && handshakeShare <= nearFactor*c.mostHandshakeShare &&
		c.coversSize(eventBytes)
}

func (c *Costs) coversSize(eventBytes float64) bool {
	return eventBytes <= nearFactor*c.eventBytes && c.eventBytes <= nearFactor*eventBytes
}

func (c *Costs) match(own []Run) {
	var cpu, memory float64
	for _, r := range own {
		cpu += r.Cores.Nodes / c.fleetCores(r.Nodes, r.AttemptsPerS, r.handshakesPerS())
		memory += r.PeakRSSMB / c.nodeMB(1/float64(r.Nodes), r.OpenConnections, r.Endpoints)
	}
	for i := range c.cores {
		c.cores[i] *= cpu / float64(len(own))
	}
	for _, cost := range []*float64{&c.mb[0], &c.mb[1], &c.mbPerEndpoint, &c.mbPerLane} {
		*cost *= memory / float64(len(own))
	}
	c.takeRange(own)
	c.own = true
}

func (c *Costs) fleetCores(nodes int, attemptsPerS, handshakesPerS float64) float64 {
	return c.cores[0]*float64(nodes) + c.cores[1]*attemptsPerS + c.cores[2]*handshakesPerS
}

// nodeMB is for a node with a share of the fleet's work. Each may route to all the busy endpoints.
func (c *Costs) nodeMB(share, connections float64, endpoints int) float64 {
	return c.mb[0] + c.mbPerEndpoint*float64(endpoints) + share*(c.mb[1]*connections+c.mbPerLane*float64(endpoints))
}

// leastSquares returns the weights by which the other columns best add up to the last.
// The columns must be independent.
func leastSquares(rows [][]float64) []float64 {
	n := len(rows[0]) - 1
	normal := make([][]float64, n)
	for i := range normal {
		normal[i] = make([]float64, n+1)
		for _, row := range rows {
			for j, v := range row {
				normal[i][j] += row[i] * v
			}
		}
	}
	for i := range normal {
		pivot := slices.Clone(normal[i])
		for k, equation := range normal {
			factor := equation[i]
			for j := range equation {
				if k == i {
					equation[j] /= pivot[i]
				} else {
					equation[j] -= factor * pivot[j] / pivot[i]
				}
			}
		}
	}
	weights := make([]float64, n)
	for i := range weights {
		weights[i] = normal[i][n]
	}
	return weights
}
