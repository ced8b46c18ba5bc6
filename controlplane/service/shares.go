package service

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/connlimit"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// The shares that the API itself keeps. Nodes report the others.
const (
	limitCalls   model.Limit = "open_calls"
	limitAnswers model.Limit = "answer_bytes"
	limitMemory  model.Limit = "body_bytes"
	limitWrites  model.Limit = "write_bytes"
	limitPings   model.Limit = "open_pings"
)

// overShare continues "the tenant has", for each limit.
var overShare = map[model.Limit]string{
	limitCalls:                "its share of this server's calls open: make fewer at once",
	limitMemory:               "more bytes in requests on their way than this server has room for now: send fewer or smaller ones at once",
	limitAnswers:              "its share of this server's memory in answers that it has not read: read those first",
	limitWrites:               "more bytes in large requests than this server can store now: send fewer or smaller ones at once",
	limitPings:                "its share of the pings and tests under way: wait for their answers",
	model.LimitDeferredEvents: "more events waiting to be routed than its share: send these again later",
	model.LimitWaitingBytes: "its share of a node's disk in deliveries that wait for its endpoints: " +
		"resume, mend or disable those, and send these events again",
}

const (
	// Requests from largeWriteBytes up are checked and stored only so many bytes at a time for each
	// core, so that a small one finds few ahead of it, on the cores and on its way to the topic.
	largeWriteBytes   = 256 << 10
	writeBytesPerCore = 4 << 20

	// fewCalls may be open for any tenant, though others have used up the pool.
	fewCalls = 4
)

// shares keeps one tenant from taking what all need. Unlike the limits per minute, they
// also bind the admin key where it acts for a tenant, and only while that is short.
type shares struct {
	entrance      *entrance
	calls, writes *fair.Pool
	refusals      map[model.Limit]*metrics.Counter
}

func newShares(cfg Config) *shares {
	s := &shares{
		entrance: newEntrance(cfg.Metrics), calls: fair.NewPool(int64(cfg.MaxCalls)),
		writes: fair.NewPool(int64(runtime.GOMAXPROCS(0)) * writeBytesPerCore), refusals: map[model.Limit]*metrics.Counter{},
	}
	for limit := range overShare {
		s.refusals[limit] = cfg.Metrics.GetOrCreateCounter(`hooklane_api_over_share_total{limit="` + string(limit) + `"}`)
	}
	cfg.Metrics.GetOrCreateGauge("hooklane_api_open_calls", func() float64 { return float64(s.calls.Used()) })
	return s
}

// over returns the 429 of a tenant that is past a limit.
func (s *shares) over(limit model.Limit) *problem {
	what, known := overShare[limit]
	if known {
		s.refusals[limit].Inc()
	} else { // from a newer node
		what = "more waiting than its share"
	}
	p := refuse(http.StatusTooManyRequests, "rate_limited", "the tenant is at the limit "+string(limit)+". It has "+what)
	p.Fault.Details.Limit, p.retryAfter = limit, time.Second
	return p
}

// refusal answers a request that has waited for a pool in vain.
func (s *shares) refusal(limit model.Limit, tenant string, err error) *problem {
	if tenant != "" && errors.Is(err, fair.ErrOverShare) {
		return s.over(limit)
	}
	if limit == limitAnswers {
		return unavailable("too many answers are waiting to be read: try again")
	}
	return unavailable("too many events are waiting to be stored, so none of these was accepted: send them again")
}

// refusalOfLarge is refusal for a request that is too large for the reserve. That alone is more than its tenant could have.
func (s *shares) refusalOfLarge(limit model.Limit, tenant string) *problem {
	return s.refusal(limit, tenant, fair.ErrOverShare)
}

type openCallKey struct{}

// openCall counts a call whose credentials are good, until done. A call that another protocol
// passes on is counted once. The admin key is not counted while it acts for no one tenant.
func (s *shares) openCall(ctx context.Context, c caller) (_ context.Context, done func(), err error) {
	ctx = fair.WithParty(context.WithValue(ctx, callerKey{}, c), "caller "+c.party)
	if ctx.Value(openCallKey{}) != nil {
		return ctx, func() {}, nil
	}
	exchangeOf(ctx).identify()
	counted := c.party != ""
	if counted && !s.takeCall(c.party) {
		return ctx, nil, s.over(limitCalls)
	}
	release := connlimit.Claim(ctx, c.party)
	return context.WithValue(ctx, openCallKey{}, true), func() {
		if counted {
			s.calls.Release(c.party, 1)
		}
		release()
	}, nil
}

// takeCall has a reserve, half as large as the pool, since a stream may stay open for good.
func (s *shares) takeCall(party string) bool {
	if s.calls.TryTake(party, 1) {
		return true
	}
	if s.calls.Held(party) >= fewCalls || s.calls.Used() >= s.calls.Size()*3/2 {
		return false
	}
	s.calls.Force(party, 1)
	return true
}

// awaitWrite lets a large request wait for its turn to be checked and stored.
func (s *shares) awaitWrite(ctx context.Context, bytes int) (done func(), err error) {
	if bytes < largeWriteBytes {
		return func() {}, nil
	}
	tenant := callerOf(ctx).party
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	if err := s.writes.Take(ctx, tenant, int64(bytes)); err != nil {
		return nil, s.refusalOfLarge(limitWrites, tenant)
	}
	return func() { s.writes.Release(tenant, int64(bytes)) }, nil
}
