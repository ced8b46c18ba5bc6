package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Isolation shows that receivers that hang do not delay the others.
type Isolation struct {
	Duration  time.Duration `default:"15s" help:"How long to measure each phase. With the warm-up, it should outlast the 15 s timeout."`
	WarmUp    time.Duration `default:"2s" help:"How long to send before measuring each phase."`
	Rate      int           `placeholder:"N" help:"Events a second. By default, half of the measured capacity."`
	Endpoints int           `default:"1000" help:"Endpoints in each phase, which get equal shares."`
	Burst     int           `default:"500" help:"Endpoints that start to hang at once in the last phase."`
}

func (s *Isolation) plan() (plan, error) {
	return plan{name: "isolation", nodeArgs: quickRecovery()}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("rate", s.Rate, 0),
		flagMin("burst", s.Burst, 1), flagMin("endpoints", s.Endpoints, s.Burst+1))
}

// hang is one phase of the scenario.
type hang struct {
	name      string
	endpoints int
	sudden    bool // they answer through the warm-up, and hang as the measuring starts
}

func (s *Isolation) play(ctx context.Context, r *run) (window, error) {
	healthy, err := r.addWarmEndpoints(ctx, s.Endpoints, rig.Policy{})
	if err != nil {
		return window{}, err
	}
	rate := s.Rate
	if rate == 0 {
		capacity, err := s.capacity(ctx, r, healthy)
		if err != nil {
			return window{}, err
		}
		r.report.note("capacity_per_s", capacity)
		rate = max(int(capacity/2), 1)
	}
	r.report.note("offered_per_s", float64(rate))
	whole, baseline, err := r.baseline(ctx, traffic.Flow{Rate: rate, Route: healthy.inTurn}, healthy, s.WarmUp, s.Duration)
	if err != nil {
		return window{}, err
	}
	share := func(percent int) hang {
		return hang{name: fmt.Sprintf("%d_percent", percent), endpoints: max(s.Endpoints*percent/100, 1)}
	}
	for _, h := range []hang{share(1), share(10), share(50), {name: "burst", endpoints: s.Burst, sudden: true}} {
		w, err := s.phase(ctx, r, h, healthy, rate)
		if err != nil {
			return window{}, err
		}
		_, p99 := r.latencyMS(w)
		r.noteP99s(h.name, w)
		r.report.atMost(h.name+"_p99_ms", p99, undisturbedMS(baseline))
		whole.to = w.to
	}
	return whole, nil
}

func (s *Isolation) capacity(ctx context.Context, r *run, endpoints span) (float64, error) {
	r.Logger.Info("measuring capacity")
	flow := traffic.Flow{MaxOutstanding: maxOutstanding, Route: endpoints.inTurn}
	w, err := r.offerMeasured(ctx, flow, 2*s.WarmUp, lasting(s.Duration/3))
	if err != nil {
		return 0, err
	}
	return w.deliveriesPerS(), r.drain(ctx)
}

// phase puts fresh endpoints that hang in the place of healthy ones, so every
// endpoint is offered what it was in the baseline.
func (s *Isolation) phase(ctx context.Context, r *run, h hang, healthy span, rate int) (w window, err error) {
	r.Logger.Info("hanging", "phase", h.name, "endpoints", h.endpoints)
	hanging, err := r.addWarmEndpoints(ctx, h.endpoints, rig.Policy{})
	if err != nil {
		return w, err
	}
	if err := r.behave(hanging, farm.Behaviour{Hang: !h.sudden}); err != nil {
		return w, err
	}
	route := func(event int) traffic.Address {
		// Bresenham's line: the hanging ones come evenly spaced in each round.
		turn := event % s.Endpoints
		if before, after := turn*h.endpoints/s.Endpoints, (turn+1)*h.endpoints/s.Endpoints; before < after {
			return hanging.inTurn(before)
		}
		return healthy.inTurn(turn)
	}
	requests, err := r.record(func() (err error) {
		w, err = r.offerMeasured(ctx, traffic.Flow{Rate: rate, Route: route}, s.WarmUp, func(ctx context.Context) error {
			if h.sudden {
				if err := r.behave(hanging, farm.Behaviour{Hang: true}); err != nil {
					return err
				}
			}
			return stream.Sleep(ctx, s.Duration)
		})
		return err
	})
	if err != nil {
		return w, err
	}
	hung := requests.where(func(q farm.Request) bool { return q.Status == 0 })
	r.report.atLeast(h.name+"_hung_requests", float64(len(hung)), float64(h.endpoints))
	w.timed = &healthy
	// The last events that are timed must not meet the rush that healing sets off.
	if err := stream.Sleep(ctx, min(time.Second, s.Duration)); err != nil {
		return w, err
	}
	return w, r.healAndDrain(ctx)
}

// baseline returns the p99 of a flow that nothing disturbs.
func (r *run) baseline(
	ctx context.Context, f traffic.Flow, timed span, warmUp, duration time.Duration,
) (w window, p99MS float64, err error) {
	r.Logger.Info("measuring the baseline", "rate", f.Rate)
	if w, err = r.offerMeasured(ctx, f, warmUp, lasting(duration)); err != nil {
		return w, 0, err
	}
	err = r.drain(ctx)
	w.timed = &timed
	_, p99MS = r.latencyMS(w)
	r.report.note("baseline_p99_ms", p99MS)
	r.noteP99s("baseline", w)
	return w, p99MS, err
}

// noteP99s tells a lasting delay from one bad moment.
func (r *run) noteP99s(name string, w window) {
	var p99s []float64
	for second := w; second.from.at.Add(time.Second / 2).Before(w.to.at); second.from = second.to {
		second.to.at = second.from.at.Add(time.Second)
		_, p99 := r.latencyMS(second)
		p99s = append(p99s, math.Round(p99))
	}
	r.report.note(name+"_p99_ms_each_second", p99s...)
}

// undisturbedMS is the most that another endpoint's trouble may make of a p99.
func undisturbedMS(baselineMS float64) float64 { return max(1.5*baselineMS, baselineMS+50) }
