package scenario

import (
	"context"
	"errors"
	"math"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Outage shows that a dead endpoint is only probed, that its backlog costs disk
// and not memory, and that it gets everything, gently, when it is back.
type Outage struct {
	Duration      time.Duration `default:"10s" help:"How long to count probes, and to watch memory at each backlog."`
	Rate          int           `default:"1000" help:"Events a second while counting and watching."`
	Backlog       int           `default:"1000000" help:"Deliveries to park."`
	ProbeInterval time.Duration `default:"1s" help:"The node's --probe-interval."`
	RecoverStep   time.Duration `default:"2s" help:"The node's --recover-step."`
	Reclaim       time.Duration `default:"2m" help:"How long the node has to give the disk space back."`
}

const (
	outageConcurrency = 50
	maxRSSMB          = 512
	// rampDelay is slow enough for the cap to be what limits the rate.
	rampDelay = 25 * time.Millisecond
	rampSteps = 5 // a tenth of the cap, doubled four times, is all of it
	// spareDiskMB is room for the write-ahead logs that Pebble keeps for reuse.
	spareDiskMB = 128
)

func (s *Outage) plan() (plan, error) {
	args := recovery(time.Second, s.ProbeInterval, s.RecoverStep)
	return plan{name: "outage", nodeArgs: args, quiet: 2 * s.ProbeInterval}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("rate", s.Rate, 1), flagMin("backlog", s.Backlog, 10),
		flagMin("probe-interval", s.ProbeInterval, shortest), flagMin("recover-step", s.RecoverStep, shortest),
		flagMin("reclaim", s.Reclaim, shortest))
}

func (s *Outage) play(ctx context.Context, r *run) (w window, err error) {
	dead, err := r.addWarmEndpoints(ctx, 1, rig.Policy{MaxConcurrency: outageConcurrency})
	if err != nil {
		return w, err
	}
	if err := r.behave(dead, farm.Behaviour{FailShare: 1}); err != nil {
		return w, err
	}
	flow := traffic.Flow{Rate: s.Rate, Route: dead.inTurn}
	return r.measure(func() error {
		if err := r.offer(ctx, flow, func(ctx context.Context) error { return s.countProbes(ctx, r) }); err != nil {
			return err
		}
		if err := s.compareMemory(ctx, r, flow); err != nil {
			return err
		}
		full, err := r.NodeDiskBytes()
		if err != nil {
			return err
		}
		if err := s.heal(ctx, r, dead); err != nil {
			return err
		}
		usage, err := r.NodeUsage()
		if err != nil {
			return err
		}
		r.report.atMost("peak_rss_mb", megabytes(usage.PeakRSSBytes), maxRSSMB)
		return s.awaitDisk(ctx, r, megabytes(full))
	})
}

func (s *Outage) countProbes(ctx context.Context, r *run) error {
	// A node that never finds the endpoint failing fails the check below.
	if _, err := countDown(ctx, r.DrainTimeout, func() (int, error) {
		failing, err := r.NodeMetric(ctx, failingMetric)
		return 1 - failing, err
	}); err != nil {
		return err
	}
	r.Logger.Info("counting probes")
	start := time.Now().Add(s.ProbeInterval / 2) // attempts that were on their way have landed by then
	requests, err := r.record(func() error { return stream.Sleep(ctx, time.Until(start)+s.Duration) })
	if err != nil {
		return err
	}
	intervals := float64(s.Duration) / float64(s.ProbeInterval)
	r.report.note("probe_intervals", intervals)
	r.report.between("requests_while_failing", requests.histogram(start, s.Duration, 1)[0], math.Floor(intervals/1.2),
		math.Ceil(intervals/0.8))
	return nil
}

func (s *Outage) compareMemory(ctx context.Context, r *run, flow traffic.Flow) error {
	var backlogs, rssMB [2]float64
	for i, backlog := range []int{s.Backlog / 10, s.Backlog} {
		parked, err := s.fill(ctx, r, flow, backlog)
		if err != nil {
			return err
		}
		backlogs[i] = float64(parked)
		if err := r.offer(ctx, flow, func(ctx context.Context) (err error) {
			rssMB[i], err = s.settledRSSMB(ctx, r)
			return err
		}); err != nil {
			return err
		}
	}
	r.report.note("backlogs", backlogs[:]...)
	r.report.note("rss_mb_at_backlogs", rssMB[:]...)
	r.report.atLeast("parked", backlogs[1], float64(s.Backlog))
	r.report.atMost("rss_growth", rssMB[1]/rssMB[0], 1.25)
	return nil
}

// fill sends as fast as the service accepts, and returns how many are parked.
func (s *Outage) fill(ctx context.Context, r *run, flow traffic.Flow, backlog int) (parked int, err error) {
	r.Logger.Info("filling", "backlog", backlog)
	if missing := backlog - r.ledger.Progress().Outstanding; missing > 0 {
		if err := r.generator.Run(ctx, traffic.Flow{Events: missing, Route: flow.Route}, nil); err != nil {
			return 0, err
		}
	}
	_, err = countDown(ctx, r.DrainTimeout, func() (_ int, err error) {
		parked, err = r.NodeMetric(ctx, waitingMetric)
		return r.ledger.Progress().Outstanding - parked, err
	})
	return parked, err
}

// settledRSSMB is the median over the second half of the duration, by when the
// garbage of filling has been collected.
func (s *Outage) settledRSSMB(ctx context.Context, r *run) (float64, error) {
	samples := make([]float64, 20)
	for i := range samples {
		if err := stream.Sleep(ctx, s.Duration/time.Duration(len(samples))); err != nil {
			return 0, err
		}
		usage, err := r.NodeUsage()
		if err != nil {
			return 0, err
		}
		samples[i] = megabytes(usage.RSSBytes)
	}
	return median(samples[len(samples)/2:]), nil
}

func (s *Outage) heal(ctx context.Context, r *run, dead span) error {
	r.Logger.Info("healing")
	requests, err := r.record(func() error {
		return errors.Join(r.behave(dead, farm.Behaviour{Delay: rampDelay}),
			stream.Sleep(ctx, 2*s.ProbeInterval+rampSteps*s.RecoverStep))
	})
	if err != nil {
		return err
	}
	rates := make([]float64, rampSteps)
	if delivered := requests.where(farm.Request.Delivered); len(delivered) > 0 {
		// The ramp starts with the answer to the probe.
		for i, count := range delivered.histogram(delivered[0].At().Add(rampDelay), s.RecoverStep, rampSteps)[:rampSteps] {
			rates[i] = count / s.RecoverStep.Seconds()
		}
	}
	r.report.note("ramp_per_s", rates...)
	const fullRate = float64(outageConcurrency * time.Second / rampDelay)
	r.report.between("first_step_per_s", rates[0], 1, 0.15*fullRate)
	r.report.atLeast("last_step_per_s", rates[rampSteps-1], 0.5*fullRate)
	if err := r.healAndDrain(ctx); err != nil {
		return err
	}
	r.report.atMost("never_arrived", float64(r.ledger.Progress().Outstanding), 0)
	return nil
}

func (s *Outage) awaitDisk(ctx context.Context, r *run, fullMB float64) error {
	bound := max(fullMB/10, spareDiskMB)
	r.Logger.Info("waiting for the disk space", "full_mb", int(fullMB))
	r.report.note("disk_full_mb", fullMB)
	for deadline := time.Now().Add(s.Reclaim); ; {
		bytes, err := r.NodeDiskBytes()
		if err != nil {
			return err
		}
		if megabytes(bytes) <= bound || time.Now().After(deadline) {
			r.report.atMost("disk_after_mb", megabytes(bytes), bound)
			return nil
		}
		if err := stream.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
