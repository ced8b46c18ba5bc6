package scenario

import (
	"errors"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
)

// Crash shows that a node which is killed repeats little, even though receivers that hang hold its commits back.
type Crash struct {
	Duration  time.Duration `default:"25s" help:"How long to send before the node is killed."`
	Rate      int           `default:"2000" help:"Events a second to the healthy endpoints. Those that hang get a tenth as many."`
	Endpoints int           `default:"200" help:"Healthy endpoints. A quarter as many others hang."`
}

// maxRepeated is how long before a kill a delivery may have been made, and still be made again.
const maxRepeated = 3 * time.Second

// requestTimeout is the default of an endpoint.
const requestTimeout = 15 * time.Second

func (s *Crash) plan() (plan, error) {
	return plan{name: "crash", nodeArgs: quickRecovery()}, errors.Join(
		flagMin("duration", s.Duration, shortest), flagMin("rate", s.Rate, 10), flagMin("endpoints", s.Endpoints, 4))
}

func (s *Crash) play(r *run) window {
	healthy, hanging := r.addWarmEndpoints(s.Endpoints, rig.Policy{}), r.addWarmEndpoints(s.Endpoints/4, rig.Policy{})
	r.behave(hanging, farm.Behaviour{Hang: true})
	r.startRecording()
	var killed time.Time
	w := r.offerMeasured(mix(healthy, s.Rate, hanging, s.Rate/10), 0, func() {
		r.sleep(s.Duration)
		r.Logger.Info("killing the node")
		killed = time.Now()
		r.must(r.Nodes[0].Kill())
		r.start(r.Nodes[0])
	})
	w.timed = &healthy
	r.healAndDrain()
	r.countDown(r.DrainTimeout, func() int { return r.metric(lagMetric) }) // repeats are not among what a drain waits for

	requests := r.stopRecording()
	hung := requests.where(func(q farm.Request) bool { // those that were still open at the kill
		return q.Status == 0 && q.At().Before(killed) && killed.Sub(q.At()) < requestTimeout
	})
	repeated := requests.where(func(q farm.Request) bool { return healthy.holds(int(q.Endpoint)) }).repeatedDeliveries()
	oldest := killed
	for _, q := range repeated {
		if q.At().Before(oldest) {
			oldest = q.At()
		}
	}
	r.report.atLeast("hung_requests", float64(len(hung)), float64(hanging.size()))
	r.report.note("repeated", float64(len(repeated)))
	r.report.atMost("repeated_s", killed.Sub(oldest).Seconds(), maxRepeated.Seconds())
	return w
}
