package scenario

import (
	"errors"
	"slices"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
)

// Storm shows that endpoints that fail together do not come back together.
type Storm struct {
	Duration  time.Duration `default:"10s" help:"How long the endpoints fail."`
	Rate      int           `default:"3000" help:"Events a second while they fail."`
	Endpoints int           `default:"5000" help:"Endpoints, which get equal shares."`
	Backoff   time.Duration `default:"15s" help:"The node's waits between attempts, and its --probe-interval. A bin of the histogram is a fifteenth of it."`
}

const binsPerBackoff = 15

func (s *Storm) plan() (plan, error) {
	args := recovery(s.Backoff, s.Backoff, s.Backoff/binsPerBackoff)
	return plan{name: "storm", nodeArgs: args, quiet: 2 * s.Backoff}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("rate", s.Rate, 1),
		flagMin("endpoints", s.Endpoints, 1), flagMin("backoff", s.Backoff, 2*shortest))
}

func (s *Storm) play(r *run) window {
	endpoints := r.addWarmEndpoints(s.Endpoints, rig.Policy{})
	r.startRecording()
	start := r.snapshot()
	r.Logger.Info("failing", "endpoints", s.Endpoints)
	r.behave(endpoints, farm.Behaviour{FailShare: 1})
	r.offer(endpoints.at(s.Rate), r.lasting(s.Duration))
	r.Logger.Info("healing")
	healed := time.Now()
	r.healAndDrain()
	w := r.since(start)
	s.check(r.report, r.stopRecording(), healed)
	return w
}

// check looks at two histograms. Failures that were spread over the outage come
// back spread even without jitter, so that of all requests proves little alone.
// But every endpoint first failed at about the same time, and only jitter keeps
// their first returns apart.
func (s *Storm) check(report *Report, requests requestLog, healed time.Time) {
	var all, firsts requestLog
	lastHeard, back := map[int32]time.Time{}, map[int32]bool{}
	for _, q := range requests {
		last, heard := lastHeard[q.Endpoint]
		lastHeard[q.Endpoint] = q.At()
		if q.At().Before(healed) {
			continue
		}
		// A probe may be a first attempt. Unlike a fresh delivery that was still on its way, it follows a silence.
		if !back[q.Endpoint] && (q.Attempt > 1 || heard && q.At().Sub(last) > s.Backoff/2) {
			back[q.Endpoint], firsts = true, append(firsts, q)
		}
		if back[q.Endpoint] {
			all = append(all, q)
		}
	}
	report.note("bin_s", (s.Backoff / binsPerBackoff).Seconds())
	busiestShare := func(name string, t requestLog) float64 {
		counts := t.histogram(healed, s.Backoff/binsPerBackoff, 1)
		report.note(name, counts...)
		return ratio(slices.Max(counts), float64(len(t)))
	}
	report.atLeast("endpoints_back", float64(len(firsts)), float64(s.Endpoints))
	report.atMost("busiest_share_of_requests", busiestShare("requests_per_bin", all), 0.25)
	report.atMost("busiest_share_of_endpoints", busiestShare("endpoints_back_per_bin", firsts), 0.33)
}
