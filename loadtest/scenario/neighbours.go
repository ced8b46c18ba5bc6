package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/neighbours"
	"hooklane/loadtest/rig"
)

// Neighbours shows that quiet tenants do not notice others who take all that they can.
type Neighbours struct {
	Case     []string      `placeholder:"NAME" help:"The cases to play. By default all."`
	On       []string      `default:"machine,kafka" enum:"machine,kafka" help:"Where to play each. Without --brokers, it starts a Kafka."`
	Layout   []string      `default:"spread,shared" enum:"spread,shared" help:"Tenants spread over --partitions, or all in one."`
	Scale    float64       `default:"1" help:"The share of each case's events and calls to play."`
	Baseline time.Duration `default:"4s" help:"How long to measure the quiet tenants alone."`
	Rate     int           `default:"200" help:"Events a second of the quiet tenants together."`
}

const (
	// quietTenants are fewer than the endpoints of one neighbour, so that counting lanes would mislead a node.
	quietTenants = 16
	maxNodeMB    = 1 << 10
)

func (s *Neighbours) plan() (plan, error) {
	p := plan{name: "neighbours", kafka: slices.Contains(s.On, "kafka")}
	var names []string
	for _, c := range neighbours.Cases() {
		names = append(names, c.Name)
		if len(s.Case) > 0 && !slices.Contains(s.Case, c.Name) {
			continue
		}
		for _, on := range s.On {
			for _, layout := range s.Layout {
				p.series = append(p.series, &neighbourCase{Neighbours: s, c: c, on: on, layout: layout})
			}
		}
	}
	for _, name := range s.Case {
		if !slices.Contains(names, name) {
			return p, fmt.Errorf("--case %s is not one of %s", name, strings.Join(names, ", "))
		}
	}
	if len(p.series) == 0 {
		return p, errors.New("--on and --layout must not be empty")
	}
	return p, errors.Join(flagMin("scale", s.Scale, 0.001), flagMin("baseline", s.Baseline, shortest),
		flagMin("rate", s.Rate, 1))
}

func (*Neighbours) play(*run) window { panic("a series is played through its runs") }

// neighbourCase is one run of the series.
type neighbourCase struct {
	*Neighbours
	c          neighbours.Case
	on, layout string
	driver     *neighbours.Driver
}

func (s *neighbourCase) plan() (plan, error) {
	return plan{
		name: fmt.Sprintf("%s on %s, %s", s.c.Name, s.on, s.layout), afterwards: s.check,
		nodeArgs: append(quickRecovery(), "--session-timeout=6s"),
		adjust: func(o *Options, c *rig.Config) {
			o.Floor = 0
			c.Through, c.Args, c.History = rig.Batches, s.c.NodeArgs, c.History || s.c.History
			c.OpenFiles, c.DiskBytes = s.c.OpenFiles, s.c.DiskBytes
			if s.on == "machine" {
				o.Brokers, c.Brokers = nil, nil
			}
			if s.layout == "shared" {
				c.Partitions = 1
			}
		},
	}, nil
}

func (s *neighbourCase) play(r *run) window {
	quiet := r.addWarmEndpoints(quietTenants, rig.Policy{})
	s.driver = neighbours.NewDriver(s.c, neighbours.Options{
		Rig: r.Rig, Must: r.must, Scale: s.Scale, StallTimeout: r.DrainTimeout, Logger: r.Logger,
	})
	defer s.driver.Close()
	s.driver.CreateEndpoints(r.ctx)
	r.othersDeadLetter = s.driver.DeadLetter
	r.generator.Publish = func(ctx context.Context, batch []stream.Record) error {
		err := r.Publish(ctx, batch)
		if err != nil {
			s.driver.CountQuietFailure(err)
		}
		return err
	}
	defer background(func(stop <-chan struct{}) { s.driver.CallQuietly(r.ctx, stop) })()

	_, baseline := r.baseline(quiet, s.Rate, 0, s.Baseline)
	r.report.Summary = fmt.Sprintf("p99 %.0f ms alone", baseline)
	r.Logger.Info("adding the neighbours")
	w := s.watch(r, "disturbed", quiet, baseline, s.driver.Disturb)
	if s.c.Endpoints > 0 {
		r.Logger.Info("healing the neighbours' endpoints")
		s.watch(r, "recovering", quiet, baseline, s.driver.Recover)
	}
	return w
}

// watch measures the quiet tenants while do runs.
func (s *neighbourCase) watch(r *run, phase string, quiet span, baselineMS float64, do func(context.Context)) window {
	w := r.offerMeasured(quiet.at(s.Rate), 0, func() { do(r.ctx) })
	r.drain()
	p99 := r.p99MS(w)
	worst := r.ledger.LongestWait(w.from.at, w.to.at, time.Time{}, func(int) bool { return true })
	r.report.note(phase+"_s", w.seconds())
	r.report.note(phase+"_worst_ms", milliseconds(worst))
	r.report.Summary += fmt.Sprintf(", %.0f %s (%.0f s)", p99, phase, w.seconds())
	if !s.c.Crashes {
		r.report.atMost(phase+"_p99_ms", p99, max(2*baselineMS, baselineMS+250))
	}
	return w
}

func (s *neighbourCase) check(r *run) {
	got, out := s.driver.Result(), r.report
	out.Summary += fmt.Sprintf("; %.0f MB", out.PeakRSSMB)
	slices.Sort(got.QuietCallTimes)
	if n := len(got.QuietCallTimes); n > 0 {
		out.note("quiet_call_p99_ms", milliseconds(got.QuietCallTimes[n*99/100]))
	}
	out.atLeast("quiet_calls", float64(len(got.QuietCallTimes)), 1)
	out.atMost("quiet_refusals", float64(got.QuietRefusals), 0)
	out.atMost("node_peak_mb", out.PeakRSSMB, maxNodeMB)
	out.atMost("suspect_looks", float64(got.Suspect), 0)

	if s.c.Events*s.c.Endpoints > 0 {
		out.atLeast("flood_deliveries", float64(got.Expected), 1)
	}
	out.atMost("flood_lost", float64(got.Lost), 0)
	if s.c.MayFail {
		out.note("flood_failed", float64(got.Failed))
	} else {
		out.atMost("flood_failed", float64(got.Failed), 0)
	}
	if s.c.Ordered {
		out.atMost("flood_overtaken", float64(got.Overtaken), 0)
	}
	out.atMost("flood_unexplained_refusals", float64(got.Unexplained), 0)
	for limit, n := range got.Limits {
		out.note("flood_429_"+limit, float64(n))
	}
	if s.c.Limit != "" && s.Scale >= 1 {
		out.atLeast("flood_429_"+s.c.Limit, float64(got.Limits[s.c.Limit]), 1)
	}
}
