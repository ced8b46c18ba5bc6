package scenario

import (
	"errors"
	"slices"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
)

// Hot shows that the cap of one busy endpoint grows quickly to what it needs.
type Hot struct {
	Duration    time.Duration `default:"20s" help:"How long to send."`
	Reach       int           `default:"3500" help:"Deliveries a second to reach. A tenth more is offered."`
	Within      time.Duration `default:"15s" help:"How soon to reach them."`
	Answer      time.Duration `default:"300ms" help:"How long the receiver takes."`
	Concurrency int           `default:"2000" help:"The endpoint's max_concurrency, and its tenant's ceiling."`
	HTTP2       bool          `name:"http2" help:"The receiver refuses HTTP/1.1."`
}

func (s *Hot) plan() (plan, error) {
	return plan{name: "hot"}, errors.Join(flagMin("duration", s.Duration, time.Second), flagMin("reach", s.Reach, 1),
		flagMin("within", s.Within, time.Second), flagMin("answer", s.Answer, 0), flagMin("concurrency", s.Concurrency, 1))
}

func (s *Hot) play(r *run) window {
	hot := r.addWarmEndpoints(1, rig.Policy{MaxConcurrency: s.Concurrency})
	r.behave(hot, farm.Behaviour{Delay: s.Answer, OnlyHTTP2: s.HTTP2})
	r.startRecording()
	w := r.offerMeasured(hot.at(s.Reach+s.Reach/10), 0, r.lasting(s.Duration))
	s.check(r.report, r.stopRecording().where(farm.Request.Delivered), w.from.at)
	return w
}

func (s *Hot) check(report *Report, delivered requestLog, start time.Time) {
	seconds := int(s.Duration / time.Second)
	// A delivery counts when it is answered.
	perSecond := delivered.histogram(start.Add(-s.Answer), time.Second, seconds)[:seconds]
	report.note("deliveries_each_second", perSecond...)
	reached := slices.IndexFunc(perSecond, func(n float64) bool { return n >= float64(s.Reach) })
	if reached < 0 {
		report.atLeast("best_second", slices.Max(perSecond), float64(s.Reach))
		return
	}
	report.atMost("seconds_to_target", float64(reached+1), s.Within.Seconds())
	report.atLeast("median_per_s_from_then", median(perSecond[reached:]), float64(s.Reach))
}
