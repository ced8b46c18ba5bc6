package scenario

import (
	"errors"
	"time"

	"hooklane/loadtest/cpu"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Scaling shows that more cores deliver more. The node, the receivers and the broker all share those cores,
// since a small machine has no others to put them on.
type Scaling struct {
	Events    int `default:"300000" help:"Events that wait on the topic when the node starts."`
	Cores     int `default:"2" help:"The cores to compare with one."`
	Rounds    int `default:"3" help:"How often to measure each."`
	Endpoints int `default:"64" help:"Endpoints, which get equal shares."`
}

// minEfficiency is what each core must deliver, as a share of what one core does alone.
const minEfficiency = 0.85

func (s *Scaling) plan() (plan, error) {
	return plan{name: "scaling", kafka: true, adjust: func(o *Options, _ *rig.Config) { o.Floor = 0 }}, errors.Join(
		flagMin("events", s.Events, 1000), flagMin("cores", s.Cores, 2), flagMin("rounds", s.Rounds, 1),
		flagMin("endpoints", s.Endpoints, 1))
}

func (s *Scaling) play(r *run) window {
	one, oneErr := cpu.First(1)
	several, err := cpu.First(s.Cores)
	r.must(errors.Join(oneErr, err))
	if r.services.Address(rig.Kafka) == "" {
		r.report.LeftOut = append(r.report.LeftOut, "the broker keeps its own cores, as the run did not start it")
	}
	endpoints := r.addEndpoints(s.Endpoints, rig.Policy{MaxConcurrency: 16})
	r.behave(endpoints, farm.Behaviour{Unchecked: true})
	w := s.round(r, endpoints, several, several) // only warms the broker up

	var onOne, onSeveral, ratios []float64
	for range s.Rounds {
		alone := s.round(r, endpoints, several, one).deliveriesPerS()
		w = s.round(r, endpoints, several, several)
		onOne, onSeveral = append(onOne, alone), append(onSeveral, w.deliveriesPerS())
		ratios = append(ratios, ratio(w.deliveriesPerS(), alone))
	}
	r.report.note("one_core_per_s", onOne...)
	r.report.note("all_cores_per_s", onSeveral...)
	r.report.atLeast("speed_up", median(ratios), minEfficiency*float64(s.Cores))
	return w
}

// round fills the topic on some cores, and has a new node empty it on others.
// The window leaves out the start, with its handshakes, and the end.
func (s *Scaling) round(r *run, endpoints span, filling, sending *cpu.Set) window {
	moveAll := func(on *cpu.Set) { r.must(errors.Join(r.Move(on), r.services.Move(on))) }
	r.must(r.Nodes[0].Stop())
	moveAll(filling)
	r.send(traffic.Flow{Events: s.Events, Route: endpoints.inTurn})
	moveAll(sending)
	r.must(r.Nodes[0].Start(r.ctx))
	awaitLeft := func(events int) {
		for start := time.Now(); r.ledger.Progress().Outstanding > events && time.Since(start) < awaitTimeout; {
			r.sleep(10 * time.Millisecond)
		}
	}
	awaitLeft(s.Events * 3 / 4)
	start := r.snapshot()
	awaitLeft(s.Events / 10)
	w := r.since(start)
	w.unthrottled = true
	r.drain()
	return w
}
