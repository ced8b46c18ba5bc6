package api

import (
	"context"
	"errors"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/fair"
)

const (
	// reservedBytes of each request come from the reserve, so a small one never waits for large ones.
	reservedBytes = 64 << 10
	roomTimeout   = 5 * time.Second
	// stuckAfter is how long a request waits before it tries for the right to overdraw.
	stuckAfter = 100 * time.Millisecond
)

// memory bounds the bytes of the requests in hand, and shares them between tenants.
// At its share a tenant's requests wait, and in the end are refused.
type memory struct {
	reserve, rest *fair.Pool
	// Requests that each hold a part of their room could wait for one another until all
	// were refused. So one at a time may overdraw.
	overdraft chan struct{}
	shares    *shares
}

func newMemory(bytes int64, s *shares, set *metrics.Set, gauge string) *memory {
	m := &memory{reserve: fair.NewPool(bytes / 4), rest: fair.NewPool(bytes - bytes/4), overdraft: make(chan struct{}, 1), shares: s}
	set.GetOrCreateGauge(gauge, func() float64 { return float64(m.used()) })
	return m
}

func (m *memory) used() int64 { return m.reserve.Used() + m.rest.Used() }

// holding is one request's part of a memory.
type holding struct {
	memory     *memory
	tenant     string
	held       int64
	overdrawer bool
}

func (m *memory) newHolding(ctx context.Context) holding {
	return holding{memory: m, tenant: callerOf(ctx).party}
}

// growTo returns a refusal if there is no room in time.
func (h *holding) growTo(ctx context.Context, bytes int64) error {
	if n := min(bytes, reservedBytes) - h.held; n > 0 {
		if err := h.take(ctx, h.memory.reserve, n); err != nil {
			return err
		}
	}
	if n := bytes - h.held; n > 0 {
		return h.take(ctx, h.memory.rest, n)
	}
	return nil
}

func (h *holding) take(ctx context.Context, from *fair.Pool, n int64) error {
	if h.overdrawer {
		from.Force(h.tenant, n)
	} else if !from.TryTake(h.tenant, n) {
		if err := h.await(ctx, from, n); err != nil {
			return h.memory.shares.refusal(limitMemory, h.tenant, err)
		}
	}
	h.held += n
	return nil
}

func (h *holding) await(ctx context.Context, from *fair.Pool, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	if h.held == 0 { // it is in nobody's way
		return from.Take(ctx, h.tenant, n)
	}
	for {
		brief, cancel := context.WithTimeout(ctx, stuckAfter)
		err := from.Take(brief, h.tenant, n)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
		select {
		case h.memory.overdraft <- struct{}{}:
			h.overdrawer = true
			from.Force(h.tenant, n)
			return nil
		default:
		}
	}
}

func (h *holding) shrinkTo(bytes int64) {
	if n := h.held - max(bytes, reservedBytes); n > 0 {
		h.memory.rest.Release(h.tenant, n)
		h.held -= n
	}
	if n := h.held - bytes; n > 0 {
		h.memory.reserve.Release(h.tenant, n)
		h.held -= n
	}
	if h.overdrawer {
		h.overdrawer = false
		<-h.memory.overdraft
	}
}
