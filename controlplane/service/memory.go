package service

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// reservedBytes of each request come from the reserve, so a small one never waits for large ones.
	reservedBytes = 64 << 10
	roomTimeout   = 5 * time.Second
	// maxWaiting bounds a tenant's requests that wait, since the server buffers a part of each.
	maxWaiting = 256
	// stuckAfter is how long a request waits before it makes room, and between its tries.
	stuckAfter = 100 * time.Millisecond
	// A body that has been on its way for slowAfter may be cut off for a tenant that holds less.
	slowAfter = 2 * time.Second
)

// memory bounds the bytes of the requests in hand, or of their answers, and shares them between tenants.
// At its share a tenant's requests wait, and in the end are refused.
//
// Shares alone would let a few tenants keep it all, by sending or reading large bodies slowly.
// So a request that waits cuts off the oldest slow one of the tenant that holds the most.
type memory struct {
	reserve, rest *fair.Pool
	shares        *shares
	limit         model.Limit // that its refusals name

	// Requests that each hold a part of their room could wait for one another until all were
	// refused. So one at a time may overdraw. That comes on top of the pools, and closes neither.
	overdraft chan struct{}
	overdrawn atomic.Int64

	mu         sync.Mutex
	inTransfer map[string]*list.List // by tenant: the *holding whose bodies are on their way, oldest first
}

func newMemory(bytes int64, s *shares, limit model.Limit, set *metrics.Set, gauge string) *memory {
	m := &memory{
		reserve: fair.NewPool(bytes / 4), rest: fair.NewPool(bytes - bytes/4), shares: s, limit: limit,
		overdraft: make(chan struct{}, 1), inTransfer: map[string]*list.List{},
	}
	set.GetOrCreateGauge(gauge, func() float64 { return float64(m.used()) })
	return m
}

func (m *memory) used() int64 { return m.reserve.Used() + m.rest.Used() + m.overdrawn.Load() }

// cutOffFor ends one slow request, if its tenant holds more of the pool than this one does.
func (m *memory) cutOffFor(tenant string, pool *fair.Pool) {
	largest, held := pool.Largest()
	if held <= pool.Held(tenant) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	moving := m.inTransfer[largest]
	if moving == nil {
		return
	}
	if oldest := moving.Front().Value.(*holding); time.Since(oldest.began) >= slowAfter {
		m.unlist(oldest)
		oldest.cutOff.Store(true)
		oldest.interrupt()
	}
}

func (m *memory) unlist(h *holding) {
	if h.place == nil {
		return
	}
	moving := m.inTransfer[h.tenant]
	moving.Remove(h.place)
	h.place = nil
	if moving.Len() == 0 {
		delete(m.inTransfer, h.tenant)
	}
}

// holding is one request's part of a memory.
type holding struct {
	memory    *memory
	tenant    string
	interrupt func() // ends its transfer

	reserved, rest, overdrawn int64
	overdrawer                bool

	began  time.Time     // when its body began its way; zero while it holds nothing
	place  *list.Element // among the moving; guarded by the memory's lock
	cutOff atomic.Bool
}

func (m *memory) newHolding(ctx context.Context, interrupt func()) *holding {
	return &holding{memory: m, tenant: callerOf(ctx).party, interrupt: interrupt}
}

// growTo returns a refusal if there is no room in time.
func (h *holding) growTo(ctx context.Context, bytes int64) error {
	if h.cutOff.Load() {
		return h.overShare()
	}
	if h.began.IsZero() && bytes > 0 {
		h.begin()
	}
	if n := min(bytes, reservedBytes) - h.held(); n > 0 {
		if err := h.take(ctx, h.memory.reserve, &h.reserved, n); err != nil {
			return err
		}
	}
	if n := bytes - h.held(); n > 0 {
		return h.take(ctx, h.memory.rest, &h.rest, n)
	}
	return nil
}

func (h *holding) held() int64 { return h.reserved + h.rest + h.overdrawn }

// overShare is the refusal of a request that was cut off, or was too large for the room that there was.
func (h *holding) overShare() *problem {
	return h.memory.shares.refusalOfLarge(h.memory.limit, h.tenant)
}

func (h *holding) begin() {
	m := h.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inTransfer[h.tenant] == nil {
		m.inTransfer[h.tenant] = list.New()
	}
	h.began, h.place = time.Now(), m.inTransfer[h.tenant].PushBack(h)
}

// complete says that the body has arrived, so that the request is no longer cut off.
func (h *holding) complete() {
	h.memory.mu.Lock()
	defer h.memory.mu.Unlock()
	h.memory.unlist(h)
}

// take adds n to part, which is what h has of the pool, or else to its overdraft.
func (h *holding) take(ctx context.Context, pool *fair.Pool, part *int64, n int64) error {
	err := fair.ErrOverShare
	if pool.TryTake(h.tenant, n) {
		err = nil
	} else if !h.overdrawer && pool.Waiters(h.tenant) < maxWaiting {
		err = h.await(ctx, pool, n)
	}
	switch {
	case err == nil:
		*part += n
	case h.overdrawer:
		h.overdrawn += n
		h.memory.overdrawn.Add(n)
	case pool == h.memory.rest:
		return h.overShare()
	default:
		return h.memory.shares.refusal(h.memory.limit, h.tenant, err)
	}
	return nil
}

// await also ends if the request has got the right to overdraw, or has been cut off.
func (h *holding) await(ctx context.Context, pool *fair.Pool, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	stop := stream.Every(ctx, stuckAfter, func(context.Context) {
		h.memory.cutOffFor(h.tenant, pool)
		if h.cutOff.Load() || h.tryOverdraft() {
			cancel()
		}
	})
	defer stop()
	return pool.Take(ctx, h.tenant, n)
}

func (h *holding) tryOverdraft() bool {
	if h.held() == 0 { // it is in nobody's way
		return false
	}
	select {
	case h.memory.overdraft <- struct{}{}:
		h.overdrawer = true
	default:
	}
	return h.overdrawer
}

// shrinkTo gives back what is beyond bytes, in the reverse order of taking.
func (h *holding) shrinkTo(bytes int64) {
	m := h.memory
	giveBack := func(part *int64) int64 {
		n := min(*part, max(0, h.held()-bytes))
		*part -= n
		return n
	}
	m.overdrawn.Add(-giveBack(&h.overdrawn))
	if n := giveBack(&h.rest); n > 0 {
		m.rest.Release(h.tenant, n)
	}
	if n := giveBack(&h.reserved); n > 0 {
		m.reserve.Release(h.tenant, n)
	}
	if h.overdrawer && h.overdrawn == 0 {
		h.overdrawer = false
		<-m.overdraft
	}
}

// release gives back all. The holding may be used again.
func (h *holding) release() {
	h.complete()
	h.shrinkTo(0)
	h.began = time.Time{}
}
