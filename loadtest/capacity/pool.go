package capacity

import (
	"math"
	"time"

	"hooklane/loadtest/workload"
)

const nodeIdleTimeout = 90 // the default of --idle-timeout, in seconds

// pool is the connections of all nodes together, once they have settled.
type pool struct {
	open, handshakesPerS float64
}

func poolFor(w *workload.Workload) (all pool) {
	const idleSteps, mostTenants = 8, 20_000
	r, tenants := &w.Receivers, w.Tenants()
	from, to := time.Duration(r.IdleTimeout.From).Seconds(), time.Duration(r.IdleTimeout.To).Seconds()
	// Far down the tail neighbours are alike, so one stands for several.
	for i, stride := 0, 1; i < len(tenants); i, stride = i+stride, 1+i/mostTenants {
		endpoints := 0
		for _, t := range tenants[i:min(i+stride, len(tenants))] {
			endpoints += t.Endpoints
		}
		for step := range idleSteps {
			idle := float64(nodeIdleTimeout)
			if to > 0 {
				idle = min(idle, from+(to-from)*(float64(step)+0.5)/idleSteps)
			}
			one := endpointPool(tenants[i].Rate/r.Success(), time.Duration(r.Latency).Seconds(), idle)
			all.open += one.open * float64(endpoints) / idleSteps
			all.handshakesPerS += one.handshakesPerS * float64(endpoints) / idleSteps
		}
	}
	// A request that hangs takes its connection out of the pool, and a new one takes its place.
	all.open += w.Rate * r.Hangs * workload.Timeout.Seconds()
	all.handshakesPerS += w.Rate * r.Hangs
	return all
}

// endpointPool takes attempts to come at random, and each to use the first connection that is free.
// Erlang's B formula then gives the share that finds the first k busy, and so the rate at which
// each connection is used. One that goes unused for idle seconds must be opened again.
func endpointPool(perS, holds, idle float64) (p pool) {
	busy := perS * holds
	if busy > 1000 { // it is never idle, and the loop would be long
		return pool{open: busy + 3*math.Sqrt(busy)}
	}
	for k, blocked := 1.0, 1.0; blocked*perS*(idle+holds) > 1e-4; k++ {
		next := busy * blocked / (k + busy*blocked)
		used := perS * (blocked - next)
		p.open += 1 - math.Exp(-used*(idle+holds))
		p.handshakesPerS += used * math.Exp(-used*idle)
		blocked = next
	}
	return p
}
