package scenario

import (
	"errors"
	"math"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
)

// Hostile shows that receivers that try to exhaust a node cost it little, and nothing that lasts.
type Hostile struct {
	Duration  time.Duration `default:"40s" help:"How long to measure, without the hostile receivers and then with them. It should outlast two 15 s timeouts."`
	WarmUp    time.Duration `default:"3s" help:"How long to send before measuring the baseline. The hostile receivers are measured from their first request."`
	Rate      int           `default:"2000" help:"Events a second to the healthy endpoints. The hostile ones together get half as many."`
	Endpoints int           `default:"500" help:"Healthy endpoints."`
	Hostile   int           `default:"500" help:"Hostile endpoints, a quarter of each kind."`
}

const (
	hostileIdleTimeout = 2 * time.Second
	// A leak of one for each hostile connection would be far past these. Pebble's files and workers come and go.
	spareDescriptors, spareGoroutines = 16, 16
)

func (s *Hostile) plan() (plan, error) {
	args := append(quickRecovery(), "--idle-timeout="+hostileIdleTimeout.String())
	return plan{name: "hostile", nodeArgs: args}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0), flagMin("rate", s.Rate, 2),
		flagMin("endpoints", s.Endpoints, 1), flagMin("hostile", s.Hostile, 4))
}

func (s *Hostile) play(r *run) window {
	healthy := r.addWarmEndpoints(s.Endpoints, rig.Policy{})
	hostile := r.addEndpoints(s.Hostile, rig.Policy{})
	_, baseline := r.baseline(healthy, s.Rate, s.WarmUp, s.Duration)
	before := r.idleResources()
	w := s.attack(r, healthy, hostile)
	r.healAndDrain()
	after := r.idleResources()

	w.timed = &healthy
	r.noteP99s("hostile", w)
	r.report.atMost("healthy_p99_ms", r.p99MS(w), 1.5*baseline)
	r.report.atMost("peak_rss_mb", r.peakRSSMB(), 512)
	r.report.atMost("leaked_descriptors", float64(after.descriptors-before.descriptors), spareDescriptors)
	r.report.atMost("leaked_goroutines", float64(after.goroutines-before.goroutines), spareGoroutines)
	return w
}

func (s *Hostile) attack(r *run, healthy, hostile span) window {
	kinds := []struct {
		name string
		farm.Hostility
	}{{"flood", farm.Flood}, {"drip", farm.Drip}, {"never_read", farm.NeverRead}, {"stall", farm.Stall}}
	quarter := func(i int) span {
		return span{hostile.from + i*hostile.size()/len(kinds), hostile.from + (i+1)*hostile.size()/len(kinds)}
	}
	for i, kind := range kinds {
		r.behave(quarter(i), farm.Behaviour{Hostility: kind.Hostility})
	}
	// The healthy endpoints' connections were closed while the node was at rest.
	r.offer(healthy.at(s.Rate), r.lasting(s.WarmUp))
	r.Logger.Info("adding the hostile receivers", "endpoints", hostile.size())
	r.startRecording()
	w := r.offerMeasured(mix(healthy, s.Rate, hostile, s.Rate/2), 0, r.lasting(s.Duration))
	r.sleep(time.Second) // the last events that are timed must not meet the healing
	requests := r.stopRecording()
	for i, kind := range kinds {
		met := requests.where(func(q farm.Request) bool { return q.First && quarter(i).holds(int(q.Endpoint)) })
		r.report.atLeast(kind.name+"_connections", float64(len(met)), float64(quarter(i).size()))
	}
	return w
}

type resources struct{ descriptors, goroutines int }

// idleResources waits until the node has closed its connections to receivers, and returns the least of a few samples.
func (r *run) idleResources() resources {
	r.countDown(r.DrainTimeout, func() int { return r.metric(connectionsMetric) })
	least := resources{math.MaxInt, math.MaxInt}
	for range 5 {
		least.descriptors = min(least.descriptors, r.metric("process_open_fds"))
		least.goroutines = min(least.goroutines, r.metric("go_goroutines"))
		r.sleep(pollInterval)
	}
	r.report.note("descriptors_and_goroutines_at_rest", float64(least.descriptors), float64(least.goroutines))
	return least
}
