package scenario

import (
	"context"
	"errors"
	"time"

	"hooklane/internal/stream"
)

// Rolling shows what a deploy costs the receivers, and what a crash does.
type Rolling struct {
	Duration       time.Duration `default:"2m" help:"How long to send while the nodes are restarted, at even intervals."`
	Rate           int           `default:"1000" help:"Events a second."`
	Endpoints      int           `default:"100" help:"Endpoints, of which a fifth fail."`
	SessionTimeout time.Duration `default:"10s" help:"The nodes' --session-timeout."`
}

const (
	maxPause             = 5 * time.Second
	maxDuplicatesPercent = 0.1
)

func (s *Rolling) plan() (plan, error) {
	return plan{name: "rolling", nodeArgs: clusterArgs(s.SessionTimeout), nodes: clusterNodes}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("rate", s.Rate, 1),
		flagMin("endpoints", s.Endpoints, minFleet), flagMin("session-timeout", s.SessionTimeout, time.Second))
}

func (s *Rolling) play(ctx context.Context, r *run) (window, error) {
	var (
		rolled, crashed window
		duplicates      int
	)
	whole, err := r.underLoad(ctx, s.Endpoints, s.Rate, func(ctx context.Context, f *fleet) (err error) {
		if rolled, err = r.measure(func() error { return s.roll(ctx, r, f) }); err != nil {
			return err
		}
		crashed, err = r.measure(func() error {
			// By then an event of the restarts has arrived or is too late, so the crash gets no blame.
			if err := errors.Join(stream.Sleep(ctx, maxPause), r.Farms.Sync()); err != nil {
				return err
			}
			duplicates = r.ledger.Balance().Duplicates
			r.report.note("restart_duplicates", float64(duplicates))
			r.report.atMost("restart_duplicates_percent", percent(duplicates, rolled.to.Delivered), maxDuplicatesPercent)
			r.report.atMost("restart_pause_s", r.longestWait(rolled, f.healthy).Seconds(), maxPause.Seconds())
			return s.crash(ctx, r)
		})
		return err
	})
	if err != nil {
		return whole, err
	}
	rolled.timed = whole.timed
	r.report.note("kill_duplicates", float64(r.ledger.Balance().Duplicates-duplicates))
	r.report.atMost("kill_pause_s", r.longestWait(crashed, *whole.timed).Seconds(), (s.SessionTimeout + maxPause).Seconds())
	return rolled, nil
}

func (s *Rolling) roll(ctx context.Context, r *run, f *fleet) error {
	began, interval := time.Now(), s.Duration/time.Duration(len(r.Nodes)+1)
	for i, n := range r.Nodes {
		if err := stream.Sleep(ctx, time.Until(began)+time.Duration(i+1)*interval); err != nil {
			return err
		}
		if i == len(r.Nodes)/2 {
			if err := f.turn(r); err != nil {
				return err
			}
		}
		waiting, err := r.NodeMetric(ctx, waitingMetric)
		if err != nil {
			return err
		}
		r.Logger.Info("restarting", "node", n.Name, "waiting", waiting, "duplicates", r.ledger.Balance().Duplicates)
		if err := n.Stop(); err != nil {
			return err
		}
		if err := n.Start(ctx); err != nil {
			return err
		}
		back, err := awaitTakeover(ctx, began, n)
		if err != nil {
			return err
		}
		r.report.atLeast(n.Name+"_restart_with_waiting", float64(waiting), minWaiting)
		r.report.confirm(n.Name+"_restart_happened", back)
	}
	return stream.Sleep(ctx, time.Until(began)+s.Duration)
}

// crash kills a node for good, and waits until the others must have resumed.
func (s *Rolling) crash(ctx context.Context, r *run) error {
	victim, waiting, err := awaitWaiting(ctx, r.Nodes...)
	if err != nil {
		return err
	}
	r.Logger.Info("killing", "node", victim.Name, "waiting", waiting)
	killed := time.Now()
	if err := errors.Join(victim.Kill(), stream.Sleep(ctx, s.SessionTimeout+maxPause)); err != nil {
		return err
	}
	replaced, err := awaitTakeover(ctx, killed, r.Nodes...)
	r.report.atLeast("kill_with_waiting", float64(waiting), minWaiting)
	r.report.confirm("kill_happened", replaced)
	return err
}

// longestWait is the worst latency of the events that were due in w.
func (r *run) longestWait(w window, endpoints span) time.Duration {
	return r.ledger.LongestWait(w.from.at, w.to.at, w.from.at, endpoints.holds)
}
