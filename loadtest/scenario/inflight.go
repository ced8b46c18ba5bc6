package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Inflight shows what a request that waits for its answer costs in memory.
type Inflight struct {
	Requests int           `default:"31000" help:"Requests to hold at once. There are a twentieth more endpoints, with one each."`
	Answer   time.Duration `default:"10s" help:"How long receivers take."`
	Nodes    int           `default:"2" help:"Nodes to hold them."`
	Farms    int           `default:"3" help:"Processes of receivers."`
	OpenRate int           `default:"800" help:"Connections a second that are opened first."`
}

func (s *Inflight) endpoints() int { return s.Requests + s.Requests/20 }

func (s *Inflight) plan() (plan, error) {
	// Every request spends its first 2 s in the main pool, and the rest in the slow one.
	slow := max(0.1, 1-2/s.Answer.Seconds())
	room := s.endpoints()/max(s.Nodes, 1)*6/5 + 100
	args := []string{
		fmt.Sprint("--max-connections=", room), fmt.Sprintf("--slow-share=%.2f", slow),
		"--idle-reserve=0", "--idle-timeout=5m",
	}
	return plan{name: "inflight", nodes: s.Nodes, farms: s.Farms, nodeArgs: args}, errors.Join(
		flagMin("requests", s.Requests, 20), flagMin("answer", s.Answer, time.Second), flagMin("nodes", s.Nodes, 1),
		flagMin("farms", s.Farms, 1), flagMin("open-rate", s.OpenRate, 1))
}

func (s *Inflight) play(ctx context.Context, r *run) (w window, err error) {
	if err := r.join(ctx, r.Nodes[1:]...); err != nil {
		return w, err
	}
	all, err := r.addEndpoints(ctx, s.endpoints(), rig.Policy{})
	if err != nil {
		return w, err
	}
	r.Logger.Info("opening connections")
	err = r.generator.Run(ctx, traffic.Flow{Rate: s.OpenRate, Events: all.size(), Route: all.inTurn}, nil)
	if err := errors.Join(err, r.drain(ctx), r.behave(all, farm.Behaviour{Delay: s.Answer})); err != nil {
		return w, err
	}
	// Each endpoint's next event comes just after its answer.
	flow := traffic.Flow{Rate: max(1, int(float64(all.size())/s.Answer.Seconds()/1.02)), Route: all.inTurn}
	requests, err := r.record(func() (err error) {
		w, err = r.offerMeasured(ctx, flow, s.Answer, lasting(2*s.Answer))
		return err
	})
	var rssBytes int64
	for _, n := range r.Nodes {
		usage, usageErr := n.Usage()
		rssBytes, err = rssBytes+usage.PeakRSSBytes, errors.Join(err, usageErr)
	}
	held := requests.mostWithin(s.Answer)
	r.report.atLeast("requests_at_once", float64(held), float64(s.Requests))
	r.report.atMost("kb_a_request", ratio(float64(rssBytes)/1024, float64(held)), 64)
	return w, err
}

// mostWithin returns the most requests that came within a stretch of time.
func (t requestLog) mostWithin(d time.Duration) (most int) {
	times := make([]int64, len(t))
	for i, q := range t {
		times[i] = q.UnixNanos
	}
	slices.Sort(times)
	for i, at := range times {
		end, _ := slices.BinarySearch(times, at+int64(d))
		most = max(most, end-i)
	}
	return most
}
