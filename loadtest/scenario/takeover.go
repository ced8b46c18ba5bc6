package scenario

import (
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

func (s *Takeover) play(r *run) window {
	f := r.addFleet(s.Endpoints)
	r.startRecording()
	r.Logger.Info("filling", "backlog", s.Backlog)
	r.send(traffic.Flow{Events: s.Backlog, Route: f.down.keyed})
	r.countDown(r.DrainTimeout, func() int { return s.Backlog - r.metric(waitingMetric) })

	var c catchUp
	w := r.offerMeasured(traffic.Flow{Rate: s.Rate, Route: f.all.keyed}, 2*time.Second, func() { c = s.handOver(r) })
	w.timed = &f.healthy
	s.settle(r, f)
	requests := r.stopRecording()
	r.report.note("new_node_peak_rss_mb", megabytes(r.usage(r.Nodes[1]).PeakRSSBytes))
	s.check(r, f, requests, c)
	f.checkOrder(r.report, requests)
	return w
}

// handOver stops the old node before it starts the new, which so gets every partition at once.
func (s *Takeover) handOver(r *run) (c catchUp) {
	old, successor := r.Nodes[0], r.Nodes[1]
	waiting := r.metricOf(old, waitingMetric)
	r.Logger.Info("handing over", "waiting", waiting)
	r.report.atLeast("waiting_on_old_node", float64(waiting), float64(s.Backlog))
	r.must(old.Stop())
	c.vacated, c.first = time.Now(), r.ledger.Progress().Entered
	r.start(successor)
	r.awaitTakeover(c.vacated, successor)
	left := r.countDown(awaitTimeout, func() int {
		asked := time.Now()
		offsets := r.metricOf(successor, catchUpMetric)
		if offsets > 0 {
			c.behind = asked
		}
		c.Ownership = successor.Ownership()
		if c.CaughtUp.IsZero() {
			return offsets + 1
		}
		return 0
	})
	r.report.confirm("caught_up", left == 0)
	if left > 0 {
		c.CaughtUp = time.Now()
	}
	return c
}

// settle heals the receivers, but for those with the backlog if it is only to be counted.
func (s *Takeover) settle(r *run, f *fleet) {
	if s.Drain {
		r.healAndDrain()
		return
	}
	r.leftDown = f.down
	r.behave(f.flaky, farm.Behaviour{})
	r.behave(f.hanging, farm.Behaviour{})
	r.countDown(r.DrainTimeout, func() int {
		waiting := r.metric(waitingMetric)
		elsewhere := len(r.ledger.Missing(func(endpoint int) bool { return !f.down.holds(endpoint) }))
		unparked := r.ledger.Progress().Outstanding - elsewhere - waiting
		return elsewhere + max(unparked, -unparked)
	})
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
	freshWait := r.ledger.LongestWait(c.vacated, c.CaughtUp, c.TookOver, unordered)
	r.report.atMost("fresh_wait_s", freshWait.Seconds(), maxPause.Seconds())
}
