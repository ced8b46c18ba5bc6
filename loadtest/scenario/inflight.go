package scenario

import (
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

func (s *Inflight) play(r *run) window {
	r.start(r.Nodes[1:]...)
	all := r.addEndpoints(s.endpoints(), rig.Policy{})
	r.Logger.Info("opening connections")
	r.send(traffic.Flow{Rate: s.OpenRate, Events: all.size(), Route: all.inTurn})
	r.drain()
	r.behave(all, farm.Behaviour{Delay: s.Answer})

	// Each endpoint's next event comes just after its answer.
	rate := max(1, int(float64(all.size())/s.Answer.Seconds()/1.02))
	r.startRecording()
	w := r.offerMeasured(all.at(rate), s.Answer, r.lasting(2*s.Answer))
	held := r.stopRecording().mostWithin(s.Answer)
	var rssBytes int64
	for _, n := range r.Nodes {
		rssBytes += r.usage(n).PeakRSSBytes
	}
	r.report.atLeast("requests_at_once", float64(held), float64(s.Requests))
	r.report.atMost("kb_a_request", ratio(float64(rssBytes)/1024, float64(held)), 64)
	return w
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
