package scenario

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
	"hooklane/loadtest/workload"
)

// Sized is a workload at a scale.
type Sized struct {
	Workload string  `type:"existingfile" placeholder:"FILE" help:"A YAML file. By default the load that Hooklane is sized for, which hooklane-load workload prints."`
	Scale    float64 `default:"0.05" help:"The share of its endpoints to play, each at its real rate."`

	load workload.Workload
}

func (s *Sized) plan(name string) (plan, error) {
	whole, err := workload.Load(s.Workload)
	if err != nil {
		return plan{}, err
	}
	s.load = whole.Scaled(s.Scale)
	if err := s.load.Check(); err != nil {
		return plan{}, fmt.Errorf("at --scale %v, %w", s.Scale, err)
	}
	return plan{name: name, remote: true, quiet: time.Minute, setup: farm.Setup{Sizes: s.load.Payloads}}, nil
}

// offer makes the workload's endpoints, and plays it.
func (s *Sized) offer(r *run, warmUp, duration time.Duration) window {
	return r.offerMeasured(s.addEndpoints(r, 2), warmUp, r.profiled(duration))
}

// addEndpoints returns the workload's traffic. Each endpoint's max_concurrency has room for so many times its rate.
func (s *Sized) addEndpoints(r *run, times float64) traffic.Flow {
	const defaultConcurrency = 50
	r.report.Workload = &s.load
	tenants, first := s.load.Tenants(), r.endpoints
	var endpoints []rig.Endpoint
	for _, t := range tenants {
		// The default's first wait, and no longer ones, so that the drain is short.
		p := rig.Policy{Retry: rig.Retry{MaxRetries: 50, Wait: model.Duration(15 * time.Second), Factor: 1}}
		// A busy endpoint gets the concurrency that it needs, as its operator would grant.
		if room := int(math.Ceil(times * t.Rate * s.load.Receivers.Holds())); room > defaultConcurrency {
			p.MaxConcurrency = min(room, 10_000)
		}
		for i := range t.Endpoints {
			endpoints = append(endpoints, rig.Endpoint{Number: first + t.First + i, Tenant: first + t.First, Policy: p})
		}
	}
	r.behave(r.add(endpoints), s.load.Receivers.Behaviour())
	return workload.Flow(tenants, first)
}

// Peak plays a workload once its connections have settled.
type Peak struct {
	Sized
	Duration time.Duration `default:"60s" help:"How long to measure. From 5m on, memory must also stay flat."`
	WarmUp   time.Duration `default:"60s" help:"How long to send before measuring. Retries begin after 30 s, and idle connections close for longer."`
	Nodes    int           `help:"If set, so many nodes of a cluster share the load, and the report says how evenly."`
}

func (s *Peak) plan() (plan, error) {
	p, err := s.Sized.plan("peak")
	p.nodes, p.remote = s.Nodes, s.Nodes == 0
	return p, errors.Join(err, flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("nodes", s.Nodes, 0))
}

func (s *Peak) play(r *run) window {
	if s.Nodes > 1 {
		r.start(r.Nodes[1:]...)
		r.awaitShares()
	}
	w := s.offer(r, s.WarmUp, s.Duration)
	r.healAndDrain()
	if s.Nodes > 1 {
		r.noteBalance()
	}
	p50, p99 := r.latencyMS(w)
	r.report.atMost("p50_ms", p50, 200)
	r.report.atMost("p99_ms", p99, 1000)
	if reconnects := w.to.reconnects - w.from.reconnects; reconnects > 0 {
		r.report.atLeast("reconnects_resumed_percent", percent(w.to.resumed-w.from.resumed, reconnects), 90)
	}
	if rss := r.timeline.rssMB(w); s.Duration >= 5*time.Minute && len(r.Nodes) > 0 {
		early, late := median(rss[len(rss)/4:len(rss)/2]), median(rss[len(rss)*3/4:])
		r.report.note("rss_mb_in_second_and_last_quarter", early, late)
		r.report.atMost("rss_growth", ratio(late, early), 1.1)
	}
	return w
}

// noteBalance gives each node's deliveries, as a multiple of their mean.
func (r *run) noteBalance() {
	const delivered = `hooklane_attempts_total{result="succeeded"}`
	var shares []float64
	for _, n := range r.Nodes {
		shares = append(shares, ratio(float64(len(r.Nodes)*r.metricOf(n, delivered)), float64(r.metric(delivered))))
	}
	slices.Sort(shares)
	r.report.note("deliveries_of_each_node_to_mean", shares...)
}

// Cold offers a workload at its full rate to a node that has no connection.
type Cold struct {
	Sized
	Duration time.Duration `default:"30s" help:"How long to send."`
}

// maxColdLag bounds the p99 of each second's events.
const maxColdLag = 4 * time.Second

func (s *Cold) plan() (plan, error) {
	p, err := s.Sized.plan("cold")
	s.load.Receivers.Hangs, p.remote = 0, false // so that any timeout is the node's doing
	return p, errors.Join(err, flagMin("duration", s.Duration, shortest))
}

func (s *Cold) play(r *run) window {
	r.startRecording()
	w := s.offer(r, 0, s.Duration)
	r.healAndDrain()
	byReceivers := r.stopRecording().failures()
	failed := r.metric(`hooklane_attempts_total{result="failed"}`)
	localFaults := r.metric(`hooklane_attempts_total{result="our_fault"}`)
	r.report.atMost("behind_s", slices.Max(append(r.noteP99s("cold", w), 0))/1000, maxColdLag.Seconds())
	r.report.atMost("failures_that_no_receiver_caused", float64(failed+localFaults-byReceivers), 0)
	return w
}
