package frontend

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

const (
	// reservedBytes of each request come from the reserve, so a small request never waits for large requests.
	reservedBytes = 64 << 10
	roomTimeout   = 5 * time.Second
	// maxWaiting bounds a tenant's requests that wait, since the server buffers a part of each.
	maxWaiting = 256
	// stuckAfter is how long a request waits before it makes room, and between its tries.
	stuckAfter = 100 * time.Millisecond
	// A body that has been on its way for slowAfter may be cut off for a tenant that holds less.
	slowAfter = 2 * time.Second
)

// Memory bounds the bytes of the requests in hand, or of their answers, and shares them between tenants.
// At its share a tenant's requests wait, and in the end are refused.
//
// Shares alone would let a few tenants keep it all, by sending or reading large bodies slowly.
// So a request that waits cuts off the oldest slow request of the tenant that holds the most.
type Memory struct {
	reserve, rest *fair.Pool
	service       *service.Service
	limit         model.Limit // that its refusals name

	// Requests that each hold a part of their room could wait for one another until all were
	// refused. So one request at a time may overdraw. Its bytes come on top of the pools, and block neither.
	overdraft chan struct{}
	overdrawn atomic.Int64

	mu         sync.Mutex
	inTransfer map[string]*list.List // by tenant: the *Holding whose bodies are on their way, oldest first
}

func newMemory(gauge string, limit model.Limit, cfg Config) *Memory {
	reserve := cfg.MemoryBytes / 4
	m := &Memory{
		reserve: fair.NewPool(reserve), rest: fair.NewPool(cfg.MemoryBytes - reserve), service: cfg.Service, limit: limit,
		overdraft: make(chan struct{}, 1), inTransfer: map[string]*list.List{},
	}
	cfg.Metrics.GetOrCreateGauge(gauge, func() float64 { return float64(m.Usage().Bytes) })
	return m
}

// Usage is the state of a Memory at one moment.
type Usage struct {
	Bytes     int64
	Waiting   int  // tenants whose large requests wait for room
	Overdrawn bool // a request has the right to overdraw
}

// Usage returns the memory's present state.
func (m *Memory) Usage() Usage {
	return Usage{m.reserve.Used() + m.rest.Used() + m.overdrawn.Load(), m.rest.Waiting(), len(m.overdraft) > 0}
}

// Waiters returns how many of a tenant's large requests wait for room.
func (m *Memory) Waiters(tenant string) int { return m.rest.Waiters(tenant) }

// cutOffFor ends one slow request, if its tenant holds more of the pool than the waiting tenant does.
func (m *Memory) cutOffFor(tenant string, pool *fair.Pool) {
	largest, held := pool.Largest()
	if held <= pool.Held(tenant) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	transfers := m.inTransfer[largest]
	if transfers == nil {
		return
	}
	if oldest := transfers.Front().Value.(*Holding); time.Since(oldest.began) >= slowAfter {
		m.unlist(oldest)
		oldest.cutOff.Store(true)
		oldest.interrupt()
	}
}

func (m *Memory) unlist(h *Holding) {
	if h.element == nil {
		return
	}
	transfers := m.inTransfer[h.tenant]
	transfers.Remove(h.element)
	h.element = nil
	if transfers.Len() == 0 {
		delete(m.inTransfer, h.tenant)
	}
}

// Holding is one request's part of a memory.
type Holding struct {
	memory    *Memory
	tenant    string
	interrupt func() // ends its transfer

	reserved, rest, overdrawn int64
	overdrawer                bool

	began   time.Time     // when its transfer began; zero while it holds nothing
	element *list.Element // in its tenant's inTransfer; guarded by the memory's lock
	cutOff  atomic.Bool
}

// NewHolding returns an empty holding for the body of a request, which must be released.
// If the request is cut off, the reading of its body times out.
func (m *Memory) NewHolding(ctx context.Context, by auth.Caller) *Holding {
	tenant, _ := by.Tenant()
	return &Holding{memory: m, tenant: tenant, interrupt: requestOf(ctx).stopReading}
}

// CutOff returns an error if the request has been ended to make room for another tenant.
func (h *Holding) CutOff() error {
	if h.cutOff.Load() {
		return h.overShare()
	}
	return nil
}

// GrowTo waits until the holding has so many bytes, and returns an error if there is no room in time.
func (h *Holding) GrowTo(ctx context.Context, bytes int64) error {
	if err := h.CutOff(); err != nil {
		return err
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

func (h *Holding) held() int64 { return h.reserved + h.rest + h.overdrawn }

// overShare is the refusal of a request that was cut off, or was too large for the room that there was.
func (h *Holding) overShare() error { return h.memory.service.NoRoom(h.memory.limit, h.tenant, true) }

func (h *Holding) begin() {
	m := h.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inTransfer[h.tenant] == nil {
		m.inTransfer[h.tenant] = list.New()
	}
	h.began, h.element = time.Now(), m.inTransfer[h.tenant].PushBack(h)
}

// Complete says that the body has arrived, so that the request is no longer cut off.
func (h *Holding) Complete() {
	h.memory.mu.Lock()
	defer h.memory.mu.Unlock()
	h.memory.unlist(h)
}

// take adds n to part, which is what h has of the pool, or else to its overdraft.
func (h *Holding) take(ctx context.Context, pool *fair.Pool, part *int64, n int64) error {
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
		return h.memory.service.NoRoom(h.memory.limit, h.tenant, errors.Is(err, fair.ErrOverShare))
	}
	return nil
}

// await also ends if the request has got the right to overdraw, or has been cut off.
func (h *Holding) await(ctx context.Context, pool *fair.Pool, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	stop := task.Every(ctx, stuckAfter, func(context.Context) {
		h.memory.cutOffFor(h.tenant, pool)
		if h.cutOff.Load() || h.tryOverdraft() {
			cancel()
		}
	})
	defer stop()
	return pool.Take(ctx, h.tenant, n)
}

func (h *Holding) tryOverdraft() bool {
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
func (h *Holding) shrinkTo(bytes int64) {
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

// Release gives back all. The holding may be used again.
func (h *Holding) Release() {
	h.Complete()
	h.shrinkTo(0)
	h.began = time.Time{}
}
