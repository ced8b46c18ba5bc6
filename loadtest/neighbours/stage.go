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
)

// Service is the Hooklane under test. Its methods are called by one goroutine at a time, but for API and Produce.
type Service interface {
	API() (url, adminKey string)
	// Produce writes straight to the events topic. It returns false where there are no brokers.
	Produce(ctx context.Context, records []stream.Record) (bool, error)
	NodeMetric(ctx context.Context, name string) (int, error)
	KillNode() error
	StartNode(ctx context.Context) error
}

// Stage is where one Case is played.
type Stage struct {
	Case
	service      Service
	scale        float64
	stallTimeout time.Duration
	logger       *slog.Logger
	client       *http.Client
	receiver     *receiver

	endpoints []endpoint // of the flood

	mu     sync.Mutex
	result Result
}

// Result is what the neighbours have seen.
type Result struct {
	Owed, Delivered, Failed int // deliveries of the flood's accepted events
	Lost, Overtaken         int

	Limits      map[string]int // 429s, by the limit that they name
	Unexplained int            // answers that were neither a success nor such a 429
	Suspect     int            // looks at which the node blamed its own network

	QuietCalls, QuietRefusals int
	QuietCallTimes            []time.Duration
}

// Options are a Stage's.
type Options struct {
	Domain       string        // whose names all lead to 127.0.0.1
	Scale        float64       // of the counts of events, calls and connections
	StallTimeout time.Duration // for anything to move
	Logger       *slog.Logger
}

// NewStage starts the receiver, and makes the flood's tenants and endpoints.
func NewStage(ctx context.Context, c Case, service Service, o Options) (s *Stage, err error) {
	s = &Stage{
		Case: c, service: service, scale: o.Scale, stallTimeout: o.StallTimeout, logger: o.Logger,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}, result: Result{Limits: map[string]int{}},
	}
	s.Events = s.scaled(s.Events)
	if s.receiver, err = startReceiver(o.Domain, s.Tenants*s.Endpoints, s.Events); err != nil {
		return nil, err
	}
	if err := s.createEndpoints(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Stage) scaled(n int) int { return int(math.Ceil(float64(n) * s.scale)) }

// Close stops the receiver.
func (s *Stage) Close() {
	s.receiver.close()
	s.client.CloseIdleConnections()
}

// Disturb plays the case, and returns once the service has taken in all of it.
func (s *Stage) Disturb(ctx context.Context) error {
	play := s.play
	if play == nil {
		play = (*Stage).publish
	}
	if err := play(s, ctx); err != nil {
		return err
	}
	return s.awaitZero(ctx, lagMetric)
}

// Recover mends the flood's endpoints, and returns once nothing waits for them.
func (s *Stage) Recover(ctx context.Context) error {
	s.receiver.behave(healthy)
	if err := s.resumeEndpoints(ctx); err != nil {
		return err
	}
	if s.afterwards != nil {
		if err := s.afterwards(s, ctx); err != nil {
			return err
		}
	}
	return s.awaitZero(ctx, lagMetric, "hooklane_retry_log_deliveries", "hooklane_queued_bytes", "hooklane_in_flight")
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
