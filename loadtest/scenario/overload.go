package scenario

import (
	"errors"
	"math"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/traffic"
)

// Overload shows that a node which is offered more than it can send goes on sending all that it can.
type Overload struct {
	Sized
	Duration time.Duration `default:"60s" help:"How long to offer too much. Finding the capacity takes about as long."`
	Rivals   int           `default:"2" help:"Processes that compete for the node's core, so that the rest of the machine can outrun the node. They turn --pin on."`
}

const (
	// The offers, and what must be delivered, as shares of the capacity.
	overloadOffer, recoveryOffer = 1.5, 0.5
	minGoodput                   = 0.9
)

func (s *Overload) plan() (plan, error) {
	p, err := s.Sized.plan("overload")
	// Every attempt delivers, and the receivers keep their connections, so any waste is the node's own.
	r := &s.load.Receivers
	r.Failures, r.Hangs, r.IdleTimeout.From, r.IdleTimeout.To = 0, 0, 0, 0
	p.remote, p.pin = false, s.Rivals > 0
	return p, errors.Join(err, flagMin("duration", s.Duration, shortest), flagMin("rivals", s.Rivals, 0))
}

func (s *Overload) play(r *run) window {
	flow := s.addEndpoints(r, 20) // the offer goes by the capacity, which may be many times the workload
	for range s.Rivals {
		rival, err := r.StartRival()
		r.must(err)
		defer rival.Kill()
	}
	capacity := s.capacity(r, flow)
	at := func(share float64) traffic.Flow {
		return traffic.Flow{Rate: max(1, int(share*capacity/s.load.FanOut)), Route: flow.Route}
	}

	r.Logger.Info("overloading", "capacity", int(capacity))
	overloaded := r.offerMeasured(at(overloadOffer), 0, r.profiled(s.Duration))
	offered := float64(overloaded.to.Entered-overloaded.from.Entered) / overloaded.seconds()
	r.report.atLeast("offered_percent", 100*ratio(offered, capacity), 95*overloadOffer)
	r.report.atLeast("delivered_percent", 100*ratio(overloaded.deliveriesPerS(), capacity), 100*minGoodput)

	r.Logger.Info("recovering", "backlog", overloaded.to.Outstanding)
	var (
		left     int
		draining window
	)
	recovering := r.offerMeasured(at(recoveryOffer), 0, func() {
		usual := int(math.Ceil(capacity * max(1, 2*time.Duration(s.load.Receivers.Latency).Seconds())))
		awaitBacklog := func(most int) int {
			return r.countDown(r.DrainTimeout, func() int { return r.ledger.Progress().Outstanding - most })
		}
		// The last of a backlog belongs to a few endpoints, whose connections are then the limit, and not the CPU.
		start := r.snapshot()
		awaitBacklog(usual + overloaded.to.Outstanding/3)
		draining = r.since(start)
		left = awaitBacklog(usual)
	})
	r.report.note("recovery_s", recovering.seconds())
	r.report.atMost("backlog_left", float64(left), 0)
	r.report.atLeast("recovery_delivered_percent", 100*ratio(draining.deliveriesPerS(), capacity), 100*minGoodput)
	return overloaded
}

// capacity returns the deliveries a second that the node makes when it has the connections that it needs, and just
// enough events to keep it busy. How many those are follows from its rate with receivers that answer at once.
func (s *Overload) capacity(r *run, flow traffic.Flow) float64 {
	const margin = 1.25
	r.Logger.Info("measuring capacity")
	all, closed := span{1, r.endpoints}, traffic.Flow{MaxOutstanding: maxOutstanding, Route: flow.Route}
	r.behave(all, farm.Behaviour{})
	atOnce := r.offerMeasured(closed, s.Duration/3, r.lasting(s.Duration/12)).deliveriesPerS()

	r.behave(all, s.load.Receivers.Behaviour())
	closed.MaxOutstanding += int(margin * atOnce * time.Duration(s.load.Receivers.Latency).Seconds())
	w := r.offerMeasured(closed, s.Duration/2, r.lasting(s.Duration/4))
	r.drain()
	r.report.note("capacity_with_instant_answers_per_s", atOnce)
	r.report.note("capacity_per_s", w.deliveriesPerS())
	r.report.note("capacity_cores", r.utilizationIn(w).Nodes)
	return w.deliveriesPerS()
}
