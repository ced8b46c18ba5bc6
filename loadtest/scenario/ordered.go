package scenario

import (
	"errors"
	"fmt"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Ordered shows that the events of a key arrive one at a time and in order,
// through failures and a crash of the node.
type Ordered struct {
	Duration  time.Duration `default:"20s" help:"How long to send, half of it before the node is killed and half after it is back."`
	Rate      int           `default:"2000" help:"Events a second."`
	Keys      int           `default:"5000" help:"Ordering keys, picked at random."`
	Endpoints int           `default:"10" help:"Endpoints, each with its share of the keys."`
	Failures  float64       `default:"0.03" help:"The share of requests that get a 503."`
	Backoff   time.Duration `default:"1s" help:"The node's waits between attempts."`
}

// orderedAnswer holds each request open, so that a second one can be caught beside it.
const orderedAnswer = 20 * time.Millisecond

func (s *Ordered) plan() (plan, error) {
	args := recovery(s.Backoff, time.Second, 200*time.Millisecond)
	err := errors.Join(flagMin("duration", s.Duration, shortest), flagMin("rate", s.Rate, 1), flagMin("keys", s.Keys, 1),
		flagMin("endpoints", s.Endpoints, 1), flagMin("failures", s.Failures, 0.001),
		flagMin("backoff", s.Backoff, 10*time.Millisecond))
	if s.Failures > 1 {
		err = errors.Join(err, fmt.Errorf("--failures is a share, such as 0.03 for 3%%, not %v", s.Failures))
	}
	return plan{name: "ordered", nodeArgs: args, quiet: 2 * s.Backoff}, err
}

// crash is the time for which the node was down.
type crash struct{ killed, back time.Time }

func (s *Ordered) play(r *run) window {
	endpoints := r.addWarmEndpoints(s.Endpoints, rig.Policy{Ordering: "key"})
	r.behave(endpoints, farm.Behaviour{Delay: orderedAnswer, FailShare: s.Failures})
	route := func(event int) traffic.Address {
		key := s.keyOf(event)
		return traffic.Address{Endpoint: endpoints.inTurn(key).Endpoint, OrderingKey: key}
	}
	var c crash
	r.startRecording()
	w := r.offerMeasured(traffic.Flow{Rate: s.Rate, Route: route}, 0, func() {
		r.sleep(s.Duration / 2)
		r.Logger.Info("killing the node")
		c.killed = time.Now()
		r.must(r.Nodes[0].Kill())
		r.start(r.Nodes[0])
		c.back = time.Now()
		r.sleep(s.Duration / 2)
	})
	r.drain()
	s.check(r.report, r.stopRecording(), c)
	return w
}

func (s *Ordered) keyOf(event int) int { return keyAmong(s.Keys, event) }

func (s *Ordered) check(report *Report, requests requestLog, c crash) {
	var overlaps float64
	lastHeard := make([]time.Time, s.Keys+1)
	for _, q := range requests {
		key := s.keyOf(int(q.Event))
		// The new node cannot know what the old one left in flight.
		acrossCrash := lastHeard[key].Before(c.back) && q.At().After(c.killed)
		if q.At().Sub(lastHeard[key]) < orderedAnswer && !acrossCrash {
			overlaps++
		}
		lastHeard[key] = q.At()
	}
	deliveries := requests.firstDeliveries()
	beforeCrash := deliveries.where(func(q farm.Request) bool { return q.At().Before(c.killed) })
	report.note("restart_s", c.back.Sub(c.killed).Seconds())
	report.atMost("overtaken", float64(len(deliveries.overtaken(s.keyOf))), 0)
	report.atMost("overlaps", overlaps, 0)
	report.atLeast("failed_requests", float64(requests.failures()), 1)
	report.atLeast("delivered_before_crash", float64(len(beforeCrash)), 1)
}
