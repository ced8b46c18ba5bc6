package scenario

import (
	"errors"
	"fmt"
	"math"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Isolation shows that receivers that hang do not delay the others.
type Isolation struct {
	Duration  time.Duration `default:"15s" help:"How long to measure each phase. With the warm-up, it should outlast the 15 s timeout."`
	WarmUp    time.Duration `default:"2s" help:"How long to send before measuring each phase."`
	Rate      int           `placeholder:"N" help:"Events a second. By default, --load of the measured capacity."`
	Load      float64       `default:"0.7" help:"The share of the measured capacity to offer."`
	Endpoints int           `default:"1000" help:"Endpoints in each phase, which get equal shares."`
	Burst     int           `default:"500" help:"Endpoints that start to hang at once in the last phase."`
}

func (s *Isolation) plan() (plan, error) {
	return plan{name: "isolation", nodeArgs: quickRecovery()}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("rate", s.Rate, 0),
		flagMin("load", s.Load, 0.01), flagMin("burst", s.Burst, 1), flagMin("endpoints", s.Endpoints, s.Burst+1))
}

// hang is one phase of the scenario.
type hang struct {
	name      string
	endpoints int
	sudden    bool // they answer through the warm-up, and hang as the measuring starts
}

func (s *Isolation) play(r *run) window {
	healthy := r.addWarmEndpoints(s.Endpoints, rig.Policy{})
	rate := s.Rate
	if rate == 0 {
		rate = max(int(s.capacity(r, healthy)*s.Load), 1)
	}
	r.report.note("offered_per_s", float64(rate))
	whole, baseline := r.baseline(healthy, rate, s.WarmUp, s.Duration)
	share := func(percent int) hang {
		return hang{name: fmt.Sprintf("%d_percent", percent), endpoints: max(s.Endpoints*percent/100, 1)}
	}
	for _, h := range []hang{share(1), share(10), share(50), {name: "burst", endpoints: s.Burst, sudden: true}} {
		w := s.phase(r, h, healthy, rate)
		r.noteP99s(h.name, w)
		r.report.atMost(h.name+"_p99_ms", r.p99MS(w), undisturbedMS(baseline))
		whole.to = w.to
	}
	return whole
}

func (s *Isolation) capacity(r *run, endpoints span) float64 {
	r.Logger.Info("measuring capacity")
	flow := traffic.Flow{MaxOutstanding: maxOutstanding, Route: endpoints.inTurn}
	perS := r.offerMeasured(flow, 2*s.WarmUp, r.lasting(s.Duration/3)).deliveriesPerS()
	r.drain()
	r.report.note("capacity_per_s", perS)
	return perS
}

// phase puts fresh endpoints that hang in the place of healthy ones, so every
// endpoint is offered what it was in the baseline.
func (s *Isolation) phase(r *run, h hang, healthy span, rate int) window {
	r.Logger.Info("hanging", "phase", h.name, "endpoints", h.endpoints)
	hanging := r.addWarmEndpoints(h.endpoints, rig.Policy{})
	r.behave(hanging, farm.Behaviour{Hang: !h.sudden})
	route := func(event int) traffic.Address {
		// Bresenham's line: the hanging ones come evenly spaced in each round.
		turn := event % s.Endpoints
		if before, after := turn*h.endpoints/s.Endpoints, (turn+1)*h.endpoints/s.Endpoints; before < after {
			return hanging.inTurn(before)
		}
		return healthy.inTurn(turn)
	}
	r.startRecording()
	w := r.offerMeasured(traffic.Flow{Rate: rate, Route: route}, s.WarmUp, func() {
		if h.sudden {
			r.behave(hanging, farm.Behaviour{Hang: true})
		}
		r.sleep(s.Duration)
	})
	hung := r.stopRecording().where(func(q farm.Request) bool { return q.Status == 0 })
	r.report.atLeast(h.name+"_hung_requests", float64(len(hung)), float64(h.endpoints))
	w.timed = &healthy
	// The last events that are timed must not meet the rush that healing sets off.
	r.sleep(min(time.Second, s.Duration))
	r.healAndDrain()
	return w
}

// baseline measures the p99 of endpoints that nothing disturbs.
func (r *run) baseline(endpoints span, rate int, warmUp, duration time.Duration) (w window, p99MS float64) {
	r.Logger.Info("measuring the baseline", "rate", rate)
	w = r.offerMeasured(endpoints.at(rate), warmUp, r.lasting(duration))
	r.drain()
	w.timed = &endpoints
	p99MS = r.p99MS(w)
	r.report.note("baseline_p99_ms", p99MS)
	r.noteP99s("baseline", w)
	return w, p99MS
}

// noteP99s tells a lasting delay from one bad moment.
func (r *run) noteP99s(name string, w window) (p99s []float64) {
	for second := w; second.from.at.Add(time.Second / 2).Before(w.to.at); second.from = second.to {
		second.to.at = second.from.at.Add(time.Second)
		p99s = append(p99s, math.Round(r.p99MS(second)))
	}
	r.report.note(name+"_p99_ms_each_second", p99s...)
	return p99s
}

// undisturbedMS is the most that another endpoint's trouble may make of a p99.
func undisturbedMS(baselineMS float64) float64 { return max(1.5*baselineMS, baselineMS+50) }
