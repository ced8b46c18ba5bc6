package scenario

import (
	"errors"
	"time"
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

func (s *Rolling) play(r *run) window {
	var (
		rolled, crashed window
		duplicates      int
	)
	whole := r.underLoad(s.Endpoints, s.Rate, func(f *fleet) {
		start := r.snapshot()
		s.roll(r, f)
		rolled = r.since(start)

		// By then an event of the restarts has arrived or is too late, so the crash gets no blame.
		r.sleep(maxPause)
		r.must(r.Farms.Sync())
		duplicates = r.ledger.Balance().Duplicates
		r.report.note("restart_duplicates", float64(duplicates))
		r.report.atMost("restart_duplicates_percent", percent(duplicates, rolled.to.Delivered), maxDuplicatesPercent)
		r.report.atMost("restart_pause_s", r.longestWait(rolled, f.healthy).Seconds(), maxPause.Seconds())
		s.crash(r)
		crashed = r.since(rolled.to)
	})
	rolled.timed = whole.timed
	r.report.note("kill_duplicates", float64(r.ledger.Balance().Duplicates-duplicates))
	r.report.atMost("kill_pause_s", r.longestWait(crashed, *whole.timed).Seconds(), (s.SessionTimeout + maxPause).Seconds())
	return rolled
}

func (s *Rolling) roll(r *run, f *fleet) {
	began, interval := time.Now(), s.Duration/time.Duration(len(r.Nodes)+1)
	for i, n := range r.Nodes {
		r.sleep(time.Until(began) + time.Duration(i+1)*interval)
		if i == len(r.Nodes)/2 {
			f.swapDown(r)
		}
		waiting := r.metric(waitingMetric)
		r.Logger.Info("restarting", "node", n.Name, "waiting", waiting, "duplicates", r.ledger.Balance().Duplicates)
		r.must(n.Stop())
		r.start(n)
		r.report.atLeast(n.Name+"_restart_with_waiting", float64(waiting), minWaiting)
		r.report.confirm(n.Name+"_restart_happened", r.awaitTakeover(began, n))
	}
	r.sleep(time.Until(began) + s.Duration)
}

// crash kills a node for good, and waits until the others must have resumed.
func (s *Rolling) crash(r *run) {
	victim, waiting := r.awaitWaiting(r.Nodes...)
	r.Logger.Info("killing", "node", victim.Name, "waiting", waiting)
	killed := time.Now()
	r.must(victim.Kill())
	r.sleep(s.SessionTimeout + maxPause)
	r.report.atLeast("kill_with_waiting", float64(waiting), minWaiting)
	r.report.confirm("kill_happened", r.awaitTakeover(killed, r.Nodes...))
}

// longestWait is the worst latency of the events that were due in w.
func (r *run) longestWait(w window, endpoints span) time.Duration {
	return r.ledger.LongestWait(w.from.at, w.to.at, w.from.at, endpoints.holds)
}
