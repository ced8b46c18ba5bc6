package scenario

import (
	"context"
	"errors"
	"time"

	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Steady is the best case: warm connections, and receivers that answer at once.
type Steady struct {
	Duration    time.Duration `default:"10s" help:"How long to measure."`
	WarmUp      time.Duration `default:"5s" help:"How long to send before measuring."`
	Rate        int           `default:"0" help:"Events a second. 0 sends as fast as they are delivered."`
	Endpoints   int           `default:"256" help:"Endpoints, which get equal shares."`
	Outstanding int           `default:"2048" help:"With --rate 0, how many events may be on their way."`
	Concurrency int           `placeholder:"N" help:"Each endpoint's max_concurrency, which bounds its connections. By default the node's."`
	CPUProfile  string        `type:"path" placeholder:"FILE" help:"Write a CPU profile of the node while measuring, which costs it some CPU."`
}

func (s *Steady) plan() (plan, error) {
	return plan{name: "steady"}, errors.Join(flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0),
		flagMin("rate", s.Rate, 0), flagMin("endpoints", s.Endpoints, 1),
		flagMin("outstanding", s.Outstanding, 1), flagMin("concurrency", s.Concurrency, 0))
}

func (s *Steady) play(ctx context.Context, r *run) (window, error) {
	endpoints, err := r.addWarmEndpoints(ctx, s.Endpoints, rig.Policy{MaxConcurrency: s.Concurrency})
	if err != nil {
		return window{}, err
	}
	measured := lasting(s.Duration)
	if s.CPUProfile != "" {
		measured = func(ctx context.Context) error { return r.ProfileNode(ctx, s.Duration, s.CPUProfile) }
	}
	return r.offerMeasured(ctx, traffic.Flow{Rate: s.Rate, MaxOutstanding: s.Outstanding, Route: endpoints.inTurn}, s.WarmUp, measured)
}
