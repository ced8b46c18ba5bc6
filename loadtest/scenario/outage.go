package scenario

import (
	"errors"
	"math"
	"time"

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

func (s *Outage) play(r *run) window {
	dead := r.addWarmEndpoints(1, rig.Policy{MaxConcurrency: outageConcurrency})
	r.behave(dead, farm.Behaviour{FailShare: 1})
	start := r.snapshot()
	r.offer(dead.at(s.Rate), func() { s.countProbes(r) })
	s.compareMemory(r, dead)
	fullMB := r.diskMB()
	s.heal(r, dead)
	r.report.atMost("peak_rss_mb", r.peakRSSMB(), maxRSSMB)
	s.awaitDisk(r, fullMB)
	return r.since(start)
}

func (s *Outage) countProbes(r *run) {
	// A node that never finds the endpoint failing fails the check below.
	r.countDown(r.DrainTimeout, func() int { return 1 - r.metric(failingMetric) })
	r.Logger.Info("counting probes")
	start := time.Now().Add(s.ProbeInterval / 2) // attempts that were on their way have landed by then
	r.startRecording()
	r.sleep(time.Until(start) + s.Duration)
	probes := r.stopRecording().histogram(start, s.Duration, 1)[0]
	intervals := float64(s.Duration) / float64(s.ProbeInterval)
	r.report.note("probe_intervals", intervals)
	r.report.between("requests_while_failing", probes, math.Floor(intervals/1.2), math.Ceil(intervals/0.8))
}

func (s *Outage) compareMemory(r *run, dead span) {
	var backlogs, rssMB [2]float64
	for i, backlog := range []int{s.Backlog / 10, s.Backlog} {
		backlogs[i] = float64(s.fill(r, dead, backlog))
		r.offer(dead.at(s.Rate), func() { rssMB[i] = s.settledRSSMB(r) })
	}
	r.report.note("backlogs", backlogs[:]...)
	r.report.note("rss_mb_at_backlogs", rssMB[:]...)
	r.report.atLeast("parked", backlogs[1], float64(s.Backlog))
	r.report.atMost("rss_growth", rssMB[1]/rssMB[0], 1.25)
}

// fill sends as fast as the service accepts, and returns how many are parked.
func (s *Outage) fill(r *run, dead span, backlog int) (parked int) {
	r.Logger.Info("filling", "backlog", backlog)
	if missing := backlog - r.ledger.Progress().Outstanding; missing > 0 {
		r.send(traffic.Flow{Events: missing, Route: dead.inTurn})
	}
	r.countDown(r.DrainTimeout, func() int {
		parked = r.metric(waitingMetric)
		return r.ledger.Progress().Outstanding - parked
	})
	return parked
}

// settledRSSMB is the median over the second half of the duration, by when the
// garbage of filling has been collected.
func (s *Outage) settledRSSMB(r *run) float64 {
	samples := make([]float64, 20)
	for i := range samples {
		r.sleep(s.Duration / time.Duration(len(samples)))
		samples[i] = megabytes(r.usage(r.Nodes...).RSSBytes)
	}
	return median(samples[len(samples)/2:])
}

func (s *Outage) heal(r *run, dead span) {
	r.Logger.Info("healing")
	r.startRecording()
	r.behave(dead, farm.Behaviour{Delay: rampDelay})
	r.sleep(2*s.ProbeInterval + rampSteps*s.RecoverStep)
	delivered := r.stopRecording().where(farm.Request.Delivered)
	rates := make([]float64, rampSteps)
	if len(delivered) > 0 {
		rampStart := delivered[0].At().Add(rampDelay) // the answer to the probe
		for i, count := range delivered.histogram(rampStart, s.RecoverStep, rampSteps)[:rampSteps] {
			rates[i] = count / s.RecoverStep.Seconds()
		}
	}
	r.report.note("ramp_per_s", rates...)
	const fullRate = float64(outageConcurrency * time.Second / rampDelay)
	r.report.between("first_step_per_s", rates[0], 1, 0.15*fullRate)
	r.report.atLeast("last_step_per_s", rates[rampSteps-1], 0.5*fullRate)
	r.healAndDrain()
	r.report.atMost("never_arrived", float64(r.ledger.Progress().Outstanding), 0)
}

func (s *Outage) awaitDisk(r *run, fullMB float64) {
	bound := max(fullMB/10, spareDiskMB)
	r.Logger.Info("waiting for the disk space", "full_mb", int(fullMB))
	r.report.note("disk_full_mb", fullMB)
	deadline := time.Now().Add(s.Reclaim)
	usedMB := r.diskMB()
	for usedMB > bound && time.Now().Before(deadline) {
		r.sleep(pollInterval)
		usedMB = r.diskMB()
	}
	r.report.atMost("disk_after_mb", usedMB, bound)
}

func (r *run) diskMB() float64 {
	bytes, err := r.NodeDiskBytes()
	r.must(err)
	return megabytes(bytes)
}
