package service

import (
	"context"
	"runtime"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// The shares that the control plane itself keeps. Nodes report the others.
const (
	LimitOpenCalls   model.Limit = "open_calls"
	LimitAnswerBytes model.Limit = "answer_bytes"
	LimitBodyBytes   model.Limit = "body_bytes"
	LimitWriteBytes  model.Limit = "write_bytes"
	LimitOpenPings   model.Limit = "open_pings"
)

// overShare continues the sentence "the tenant has", for each limit.
var overShare = map[model.Limit]string{
	LimitOpenCalls: "its share of this server's calls open: make fewer at once",
	LimitBodyBytes: "more bytes in requests on their way than this server has room for now: " +
		"send fewer or smaller ones at once",
	LimitAnswerBytes: "its share of this server's memory in answers that it has not read: read those first",
	LimitWriteBytes:  "more bytes in large requests than this server can store now: send fewer or smaller ones at once",
	LimitOpenPings:   "its share of the pings and tests under way: wait for their answers",

	model.LimitDeferredEvents: "more events waiting to be routed than its share: send these again later",
	model.LimitWaitingBytes: "its share of a node's disk in deliveries that wait for its endpoints: " +
		"resume, mend or disable those, and send these events again",
}

const (
	// Requests of largeWriteBytes or more are checked and stored only writeBytesPerCore at a time for each
	// core, so that a small request finds few ahead of it, on the cores and on its way to the topic.
	largeWriteBytes   = 256 << 10
	writeBytesPerCore = 4 << 20
	writeTurnTimeout  = 5 * time.Second

	// reservedCalls may be open for any tenant, even if other tenants have used up the pool.
	reservedCalls = 4
)

// shares keeps one tenant from taking what all tenants need. Unlike the rate limits, shares
// also bind the admin when it acts for a tenant, and they bind only while the resource is short.
type shares struct {
	calls, writes *fair.Pool
	refusals      map[model.Limit]*metrics.Counter
}

func newShares(maxCalls int, set *metrics.Set) *shares {
	s := &shares{
		calls:    fair.NewPool(int64(maxCalls)),
		writes:   fair.NewPool(int64(runtime.GOMAXPROCS(0)) * writeBytesPerCore),
		refusals: map[model.Limit]*metrics.Counter{},
	}
	for limit := range overShare {
		s.refusals[limit] = set.GetOrCreateCounter(`hooklane_api_over_share_total{limit="` + string(limit) + `"}`)
	}
	set.GetOrCreateGauge("hooklane_api_open_calls", func() float64 { return float64(s.calls.Used()) })
	return s
}

// over counts and returns the error for a tenant that is past a limit.
func (s *shares) over(limit model.Limit) *Error {
	what, known := overShare[limit]
	if known {
		s.refusals[limit].Inc()
	} else { // a node of a newer release has reported it
		what = "more waiting than its share"
	}
	e := NewError(KindRateLimited, CodeRateLimited, "the tenant is at the limit "+string(limit)+". It has "+what)
	e.Limit, e.RetryAfter = limit, time.Second
	return e
}

// NoRoom returns the error for a request that found no room within a limit on bytes. It blames the
// tenant if there is one and it is over its share. Otherwise the server as a whole is too busy.
func (s *Service) NoRoom(limit model.Limit, tenant string, overShare bool) *Error {
	return s.core.shares.noRoom(limit, tenant, overShare)
}

func (s *shares) noRoom(limit model.Limit, tenant string, overShare bool) *Error {
	switch {
	case tenant != "" && overShare:
		return s.over(limit)
	case limit == LimitAnswerBytes:
		return unavailable("too many answers are waiting to be read: try again")
	}
	return unavailable("too many events are waiting to be stored, so none of these was accepted: send them again")
}

// openCall counts a call as open until done is called. The admin is not counted while it acts for no one tenant.
func (s *shares) openCall(tenant string) (done func(), err error) {
	if tenant == "" {
		return func() {}, nil
	}
	if !s.calls.TryTake(tenant, 1) {
		// A gRPC stream may stay open for good, so there is a reserve that is half as large as the pool.
		if s.calls.Held(tenant) >= reservedCalls || s.calls.Used() >= s.calls.Size()*3/2 {
			return nil, s.over(LimitOpenCalls)
		}
		s.calls.Force(tenant, 1)
	}
	return func() { s.calls.Release(tenant, 1) }, nil
}

// awaitWrite makes a large request wait for its turn to be checked and stored.
func (s *shares) awaitWrite(ctx context.Context, tenant string, bytes int) (done func(), err error) {
	if bytes < largeWriteBytes {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTurnTimeout)
	defer cancel()
	if err := s.writes.Take(ctx, tenant, int64(bytes)); err != nil {
		return nil, s.noRoom(LimitWriteBytes, tenant, true)
	}
	return func() { s.writes.Release(tenant, int64(bytes)) }, nil
}
