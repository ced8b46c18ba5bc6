package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	pingType = "webhook.ping"
	testType = "webhook.test"

	pingLifetime    = 10 * time.Second
	replyGrace      = 2 * time.Second // for the result of a ping that took all its time
	maxPingsWaiting = 8192
	// maxTenantPings bounds one tenant's pings on all nodes together.
	maxTenantPings = 64
)

// pinger has nodes send webhooks that go around the lanes.
type pinger struct {
	broker   *broker
	names    stream.Names
	registry *registry.Registry
	limit    *limiter
	shares   *shares
	maxBytes int
	log      *slog.Logger
	replies  stream.Reader
	nodes    *nodeTable // who share the topic
	stopped  chan struct{}

	mu       sync.Mutex
	waiting  map[string]chan<- model.Outcome // by event id
	byTenant map[string]int
}

func newPinger(ctx context.Context, cfg Config, b *broker, limit *limiter, s *shares, nodes *nodeTable) (*pinger, error) {
	replies, err := cfg.Stream.Follow(ctx, cfg.Names.Replies, stream.AtEnd)
	if err != nil {
		return nil, fmt.Errorf("follow topic %s: %w", cfg.Names.Replies, err)
	}
	p := &pinger{
		broker: b, names: cfg.Names, registry: cfg.Registry, limit: limit, maxBytes: cfg.MaxEventBytes, log: cfg.Logger,
		replies: replies, nodes: nodes, shares: s, stopped: make(chan struct{}),
		waiting: map[string]chan<- model.Outcome{}, byTenant: map[string]int{},
	}
	cfg.Metrics.GetOrCreateGauge("hooklane_api_pings_waiting", func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(len(p.waiting))
	})
	return p, nil
}

func (p *pinger) run(ctx context.Context) error {
	defer close(p.stopped)
	for {
		records, err := p.replies.Poll(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read topic %s: %w", p.names.Replies, err)
		}
		for _, record := range records {
			if p.nodes.observe(&record, time.Now()) {
				continue
			}
			waiter := p.claim(string(record.Key))
			if waiter == nil {
				continue // late, repeated, or another replica's
			}
			if o, err := model.DecodeOutcome(record.Value); err == nil {
				waiter <- o
			} else {
				p.log.Warn("skipped an unreadable reply", "offset", record.Offset, "error", err)
			}
		}
	}
}

// expect registers a waiter, unless there are too many.
func (p *pinger) expect(eventID string, waiter chan<- model.Outcome) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) >= maxPingsWaiting {
		return false
	}
	p.waiting[eventID] = waiter
	return true
}

// count adds to the pings that a tenant has under way, unless that would be too many.
func (p *pinger) count(tenant string, n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch pings := p.byTenant[tenant] + n; {
	case pings > maxTenantPings:
		return false
	case pings == 0:
		delete(p.byTenant, tenant)
	default:
		p.byTenant[tenant] = pings
	}
	return true
}

// claim removes a waiter and returns it, or nil.
func (p *pinger) claim(eventID string) chan<- model.Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiting[eventID]
	delete(p.waiting, eventID)
	return waiter
}

// ping sends one webhook to e's target, which need not be saved, and returns
// the attempt. An error says that no result came, and nothing about the receiver.
func (p *pinger) ping(ctx context.Context, e *registry.Endpoint, eventType string) (*Attempt, error) {
	if err := p.limit.take(callerOf(ctx)); err != nil {
		return nil, err
	}
	if !p.count(e.Tenant, +1) {
		return nil, p.shares.over(limitPings)
	}
	defer p.count(e.Tenant, -1)
	d, err := p.delivery(ctx, e, eventType)
	if err != nil {
		return nil, err
	}
	result := make(chan model.Outcome, 1)
	if !p.expect(d.EventID, result) {
		return nil, unavailable("too many pings are under way")
	}
	defer p.claim(d.EventID)

	ctx, cancel := context.WithTimeout(ctx, pingLifetime+replyGrace)
	defer cancel()
	if p.broker.produce(ctx, []stream.Record{{Topic: p.names.Deliveries, Key: []byte(e.ID), Value: d.Append(nil)}}) != nil {
		return nil, unavailable("the broker did not take the ping")
	}
	select {
	case o := <-result:
		if o.Reason == model.ReasonOpenPings {
			return nil, p.shares.over(limitPings)
		}
		return showPing(&o), nil
	case <-p.stopped:
		return nil, unavailable("the server stopped before the ping was answered")
	case <-ctx.Done():
		return nil, unavailable("no node reported on the ping in time: check that one is running")
	}
}

func (p *pinger) delivery(ctx context.Context, e *registry.Endpoint, eventType string) (*model.Delivery, error) {
	target, err := p.registry.SealTarget(ctx, e.ID, e.Target)
	if err != nil {
		return nil, err
	}
	now := model.MillisOf(time.Now())
	d := &model.Delivery{
		Origin: model.OriginPing, Revision: e.Revision, EventTime: now, Made: now, Deadline: now.Add(pingLifetime),
		Endpoint: e.ID, Tenant: e.Tenant, EventID: model.NewID(model.EventPrefix, now.Time()), EventType: eventType,
		Target: string(target),
	}
	if eventType == pingType {
		return d, fillPing(d, e, nil, p.maxBytes)
	}
	types, err := p.registry.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return d, fillPing(d, e, types.Type(eventType), p.maxBytes)
}
