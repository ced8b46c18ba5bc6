package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"hooklane/internal/stream"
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
	args := []string{retryEvery(s.Backoff), "--probe-interval=1s", "--recover-step=200ms"}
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

func (s *Ordered) play(ctx context.Context, r *run) (w window, err error) {
	endpoints, err := r.addWarmEndpoints(ctx, s.Endpoints, rig.Policy{Ordering: "key"})
	if err != nil {
		return w, err
	}
	if err := r.behave(endpoints, farm.Behaviour{Delay: orderedAnswer, FailShare: s.Failures}); err != nil {
		return w, err
	}
	route := func(event int) traffic.Address {
		key := s.keyOf(event)
		return traffic.Address{Endpoint: endpoints.inTurn(key).Endpoint, OrderingKey: key}
	}
	var c crash
	requests, err := r.record(func() (err error) {
		w, err = r.offerMeasured(ctx, traffic.Flow{Rate: s.Rate, Route: route}, 0, func(ctx context.Context) (err error) {
			c, err = s.crashHalfway(ctx, r)
			return err
		})
		if err != nil {
			return err
		}
		return r.drain(ctx)
	})
	if err != nil {
		return w, err
	}
	s.check(r.report, requests, c)
	return w, nil
}

// keyOf counts from 1, and always gives an event the same key.
func (s *Ordered) keyOf(event int) int {
	return 1 + int(rand.NewPCG(uint64(event), 0).Uint64()%uint64(s.Keys))
}

func (s *Ordered) crashHalfway(ctx context.Context, r *run) (c crash, err error) {
	if err := stream.Sleep(ctx, s.Duration/2); err != nil {
		return c, err
	}
	r.Logger.Info("killing the node")
	c.killed = time.Now()
	if err := r.KillNode(); err != nil {
		return c, err
	}
	if err := r.StartNode(ctx); err != nil {
		return c, err
	}
	c.back = time.Now()
	return c, stream.Sleep(ctx, s.Duration/2)
}

func (s *Ordered) check(report *Report, requests requestLog, c crash) {
	type keyState struct {
		newest    int32 // of the events accepted so far
		lastHeard time.Time
	}
	var overtaken, overlaps, failures, beforeCrash float64
	keys, accepted := make([]keyState, s.Keys+1), map[int32]bool{}
	for _, q := range requests {
		key := &keys[s.keyOf(int(q.Event))]
		// The new node cannot know what the old one left in flight.
		acrossCrash := key.lastHeard.Before(c.back) && q.At().After(c.killed)
		if q.At().Sub(key.lastHeard) < orderedAnswer && !acrossCrash {
			overlaps++
		}
		key.lastHeard = q.At()
		switch {
		case !q.Delivered():
			failures++
		case !accepted[q.Event]: // a duplicate may come at any time
			accepted[q.Event] = true
			if q.Event < key.newest {
				overtaken++
			}
			key.newest = max(key.newest, q.Event)
			if q.At().Before(c.killed) {
				beforeCrash++
			}
		}
	}
	report.note("restart_s", c.back.Sub(c.killed).Seconds())
	report.atMost("overtaken", overtaken, 0)
	report.atMost("overlaps", overlaps, 0)
	report.atLeast("failed_requests", failures, 1)
	report.atLeast("delivered_before_crash", beforeCrash, 1)
}
