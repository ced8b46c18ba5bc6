package scenario

import (
	"context"
	"errors"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Takeover shows that a node which inherits a large backlog sends fresh
// deliveries while it catches up, and ends up holding all of the backlog.
type Takeover struct {
	Backlog   int  `default:"1000000" help:"Deliveries that wait on the first node."`
	Rate      int  `default:"1000" help:"Fresh events a second."`
	Endpoints int  `default:"200" help:"Endpoints, of which a fifth fail."`
	Drain     bool `help:"Deliver the backlog at the end, in place of counting it on the new node."`
}

const catchUpMetric = "hooklane_retry_log_catch_up_offsets"

func (s *Takeover) plan() (plan, error) {
	return plan{name: "takeover", nodeArgs: quickRecovery(), nodes: 2},
		errors.Join(flagMin("backlog", s.Backlog, 1), flagMin("rate", s.Rate, 1), flagMin("endpoints", s.Endpoints, minFleet))
}

// catchUp is what was seen of a takeover.
type catchUp struct {
	rig.Ownership
	vacated time.Time // the old node had exited, so later events are fresh
	first   int       // the first of them
	behind  time.Time // the metric was above zero after this
}

func (s *Takeover) play(ctx context.Context, r *run) (w window, err error) {
	f, err := r.addFleet(ctx, s.Endpoints)
	if err != nil {
		return w, err
	}
	var c catchUp
	requests, err := r.record(func() (err error) {
		if err := s.fill(ctx, r, f); err != nil {
			return err
		}
		w, err = r.offerMeasured(ctx, traffic.Flow{Rate: s.Rate, Route: f.all.keyed}, 2*time.Second,
			func(ctx context.Context) (err error) {
				c, err = s.handOver(ctx, r)
				return err
			})
		if err != nil {
			return err
		}
		return s.settle(ctx, r, f)
	})
	if err != nil {
		return w, err
	}
	w.timed = &f.healthy
	usage, err := r.Nodes[1].Usage()
	r.report.note("new_node_peak_rss_mb", megabytes(usage.PeakRSSBytes))
	s.check(r, f, requests, c)
	f.checkOrder(r.report, requests)
	return w, err
}

func (s *Takeover) fill(ctx context.Context, r *run, f *fleet) error {
	r.Logger.Info("filling", "backlog", s.Backlog)
	if err := r.generator.Run(ctx, traffic.Flow{Events: s.Backlog, Route: f.down.keyed}, nil); err != nil {
		return err
	}
	_, err := countDown(ctx, r.DrainTimeout, func() (int, error) {
		waiting, err := r.NodeMetric(ctx, waitingMetric)
		return s.Backlog - waiting, err
	})
	return err
}

// handOver stops the old node before it starts the new, which so gets every partition at once.
func (s *Takeover) handOver(ctx context.Context, r *run) (c catchUp, err error) {
	old, successor := r.Nodes[0], r.Nodes[1]
	waiting, err := old.Metric(ctx, waitingMetric)
	r.Logger.Info("handing over", "waiting", waiting)
	r.report.atLeast("waiting_on_old_node", float64(waiting), float64(s.Backlog))
	if err := errors.Join(err, old.Stop()); err != nil {
		return c, err
	}
	c.vacated, c.first = time.Now(), r.ledger.Progress().Entered
	if err := successor.Start(ctx); err != nil {
		return c, err
	}
	if _, err := awaitTakeover(ctx, c.vacated, successor); err != nil {
		return c, err
	}
	caughtUp, err := countDown(ctx, awaitTimeout, func() (int, error) {
		asked := time.Now()
		offsets, err := successor.Metric(ctx, catchUpMetric)
		if offsets > 0 {
			c.behind = asked
		}
		c.Ownership = successor.Ownership()
		if c.CaughtUp.IsZero() {
			return offsets + 1, err
		}
		return 0, err
	})
	r.report.confirm("caught_up", caughtUp)
	if !caughtUp {
		c.CaughtUp = time.Now()
	}
	return c, err
}

// settle heals the receivers, but for those with the backlog if it is only to be counted.
func (s *Takeover) settle(ctx context.Context, r *run, f *fleet) error {
	if s.Drain {
		return r.healAndDrain(ctx)
	}
	r.leftDown = f.down
	if err := errors.Join(r.behave(f.flaky, farm.Behaviour{}), r.behave(f.hanging, farm.Behaviour{})); err != nil {
		return err
	}
	_, err := countDown(ctx, r.DrainTimeout, func() (int, error) {
		waiting, err := r.NodeMetric(ctx, waitingMetric)
		elsewhere := len(r.ledger.Missing(func(endpoint int) bool { return !f.down.holds(endpoint) }))
		unparked := r.ledger.Progress().Outstanding - elsewhere - waiting
		return elsewhere + max(unparked, -unparked), err
	})
	return err
}

func (s *Takeover) check(r *run, f *fleet, requests requestLog, c catchUp) {
	unordered := func(endpoint int) bool { return f.healthy.holds(endpoint) && !f.ordered[endpoint] }
	ordered := func(endpoint int) bool { return f.healthy.holds(endpoint) && f.ordered[endpoint] }
	meanwhile := requests.where(func(q farm.Request) bool {
		return q.Delivered() && int(q.Event) >= c.first && unordered(int(q.Endpoint)) && q.At().Before(c.behind)
	})
	r.report.note("catch_up_s", c.CaughtUp.Sub(c.TookOver).Seconds())
	r.report.note("ordered_wait_s", r.ledger.LongestWait(c.vacated, c.CaughtUp, c.TookOver, ordered).Seconds())
	r.report.atLeast("fresh_while_catching_up", float64(len(meanwhile)), 1)
	r.report.atMost("fresh_wait_s", r.ledger.LongestWait(c.vacated, c.CaughtUp, c.TookOver, unordered).Seconds(),
		maxPause.Seconds())
}
