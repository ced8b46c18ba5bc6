// Package neighbours plays tenants and strangers who take all that they can of a running Hooklane.
// The scenario of that name watches quiet tenants meanwhile.
//
// Their endpoints are on a receiver of this package's own, which counts what arrives and checks its order.
package neighbours

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/rig"
)

// Stage is where one Case is played.
type Stage struct {
	Case
	Options
	client   *http.Client
	receiver *receiver

	endpoints []endpoint // of the flood

	mu     sync.Mutex
	result Result
}

// Result is what the neighbours have seen.
type Result struct {
	Owed, Failed    int // deliveries of the flood's accepted events
	Lost, Overtaken int

	Limits      map[string]int // 429s, by the limit that they name
	Unexplained int            // answers that were neither a success nor such a 429
	Suspect     int            // looks at which the node blamed its own network

	QuietRefusals  int
	QuietCallTimes []time.Duration
}

// Options are a Stage's.
type Options struct {
	Rig          *rig.Rig      // with one node
	Must         func(error)   // given an error, it ends the run and the calling goroutine
	Scale        float64       // of the counts of events, calls and connections
	StallTimeout time.Duration // for anything to move
	Logger       *slog.Logger
}

// NewStage starts the receiver.
func NewStage(c Case, o Options) *Stage {
	s := &Stage{
		Case: c, Options: o, result: Result{Limits: map[string]int{}},
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
	}
	s.Events = s.scaled(s.Events)
	var err error
	s.receiver, err = startReceiver(o.Rig.Farms[0].Domain, s.Tenants*s.Endpoints, s.Events)
	s.Must(err)
	return s
}

func (s *Stage) sleep(ctx context.Context, d time.Duration) { s.Must(stream.Sleep(ctx, d)) }

func (s *Stage) scaled(n int) int { return int(math.Ceil(float64(n) * s.Scale)) }

// Close stops the receiver.
func (s *Stage) Close() {
	s.receiver.close()
	s.client.CloseIdleConnections()
}

// Disturb plays the case, and returns once the service has taken in all of it.
func (s *Stage) Disturb(ctx context.Context) {
	if s.play != nil {
		s.play(s, ctx)
	} else {
		s.publish(ctx)
	}
	s.awaitZero(ctx, lagMetric)
}

// Recover heals the neighbours' endpoints, and returns once nothing waits for them.
func (s *Stage) Recover(ctx context.Context) {
	s.receiver.behave(healthy)
	if s.Paused {
		for _, e := range s.endpoints {
			s.mustCall(ctx, post(endpointsPath+"/"+e.id+"/resume", e.tenant))
		}
	}
	if s.afterwards != nil {
		s.afterwards(s, ctx)
	}
	s.awaitZero(ctx, lagMetric, "hooklane_retry_log_deliveries", "hooklane_queued_bytes", "hooklane_in_flight")
}

// Result is complete once DeadLetter has been given all of those.
func (s *Stage) Result() Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.result
	s.receiver.tally.sum(&r)
	return r
}

func (s *Stage) note(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result)
}
