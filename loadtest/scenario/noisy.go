package scenario

import (
	"context"
	"errors"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Noisy shows that a tenant who offers more than its endpoint can take does not
// delay the others.
type Noisy struct {
	Duration  time.Duration `default:"15s" help:"How long to measure, without the noisy tenant and then with it."`
	WarmUp    time.Duration `default:"3s" help:"How long to send before measuring each."`
	Rate      int           `default:"1000" help:"Events a second of the other tenants together."`
	Endpoints int           `default:"200" help:"Endpoints of the other tenants."`
	Takes     int           `default:"500" help:"Deliveries a second that the noisy tenant's endpoint can take. It is offered five times that."`
}

const (
	noisyExcess      = 5
	noisyConcurrency = 50
)

func (s *Noisy) plan() (plan, error) {
	return plan{name: "noisy", nodeArgs: quickRecovery()}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("rate", s.Rate, 1),
		flagMin("endpoints", s.Endpoints, 1), flagMin("takes", s.Takes, noisyConcurrency))
}

func (s *Noisy) play(ctx context.Context, r *run) (w window, err error) {
	others, err := r.addWarmEndpoints(ctx, s.Endpoints, rig.Policy{})
	if err != nil {
		return w, err
	}
	noisy, err := r.addWarmEndpoints(ctx, 1, rig.Policy{MaxConcurrency: noisyConcurrency})
	if err != nil {
		return w, err
	}
	if err := r.behave(noisy, farm.Behaviour{Delay: noisyConcurrency * time.Second / time.Duration(s.Takes)}); err != nil {
		return w, err
	}
	_, baseline, err := r.baseline(ctx, traffic.Flow{Rate: s.Rate, Route: others.inTurn}, others, s.WarmUp, s.Duration)
	if err != nil {
		return w, err
	}

	offered := noisyExcess * s.Takes
	r.Logger.Info("adding the noisy tenant", "rate", offered)
	requests, err := r.record(func() (err error) {
		w, err = r.offerMeasured(ctx, mix(others, s.Rate, noisy, offered), s.WarmUp, lasting(s.Duration))
		return err
	})
	if err != nil {
		return w, err
	}
	if err := r.healAndDrain(ctx); err != nil {
		return w, err
	}
	w.timed = &others
	_, p99 := r.latencyMS(w)
	ofNoisy := requests.where(func(q farm.Request) bool { return noisy.holds(int(q.Endpoint)) })
	seconds, takes := s.Duration.Seconds(), float64(s.Takes)
	taken := ofNoisy.histogram(w.from.at, s.Duration, 1)[0]
	r.report.between("noisy_taken_per_s", taken/seconds, 0.5*takes, takes+noisyConcurrency/seconds)
	r.report.atMost("others_p99_ms", p99, undisturbedMS(baseline))
	return w, nil
}
