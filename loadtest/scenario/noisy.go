package scenario

import (
	"errors"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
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

func (s *Noisy) play(r *run) window {
	others := r.addWarmEndpoints(s.Endpoints, rig.Policy{})
	noisy := r.addWarmEndpoints(1, rig.Policy{MaxConcurrency: noisyConcurrency})
	r.behave(noisy, farm.Behaviour{Delay: noisyConcurrency * time.Second / time.Duration(s.Takes)})
	_, baseline := r.baseline(others, s.Rate, s.WarmUp, s.Duration)

	offered := noisyExcess * s.Takes
	r.Logger.Info("adding the noisy tenant", "rate", offered)
	r.startRecording()
	w := r.offerMeasured(mix(others, s.Rate, noisy, offered), s.WarmUp, r.lasting(s.Duration))
	ofNoisy := r.stopRecording().where(func(q farm.Request) bool { return noisy.holds(int(q.Endpoint)) })
	r.healAndDrain()

	w.timed = &others
	seconds, takes := s.Duration.Seconds(), float64(s.Takes)
	taken := ofNoisy.histogram(w.from.at, s.Duration, 1)[0]
	r.report.note("noisy_offered_per_s", float64(offered))
	// The noisy tenant must be neither starved nor sent more than its cap allows.
	r.report.between("noisy_taken_per_s", taken/seconds, 0.5*takes, takes+noisyConcurrency/seconds)
	r.report.atMost("others_p99_ms", r.p99MS(w), undisturbedMS(baseline))
	return w
}
