package service

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/routing"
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

// pinger has nodes send webhooks that bypass the lanes, and waits for their results on the replies topic.
// Nodes write their status to that topic too, so the pinger also feeds the node table.
type pinger struct {
	core    *core
	replies *stream.Follower
	stopped chan struct{}

	mu       sync.Mutex
	waiting  map[string]chan<- model.Outcome // by event id
	byTenant map[string]int
}

func newPinger(ctx context.Context, c *core) (_ *pinger, err error) {
	p := &pinger{
		core: c, stopped: make(chan struct{}),
		waiting: map[string]chan<- model.Outcome{}, byTenant: map[string]int{},
	}
	if p.replies, err = stream.NewFollower(ctx, c.Stream, c.Names.Replies, stream.AtEnd, p.handleReply); err != nil {
		return nil, err
	}
	c.Metrics.GetOrCreateGauge("hooklane_api_pings_waiting", func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(len(p.waiting))
	})
	return p, nil
}

func (p *pinger) run(ctx context.Context) error {
	defer close(p.stopped)
	if err := p.replies.Run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (p *pinger) handleReply(record *stream.Record) error {
	if p.core.nodes.observe(record, time.Now()) {
		return nil
	}
	waiter := p.removeWaiter(string(record.Key))
	if waiter == nil {
		return nil // the reply is late, repeated, or for another replica
	}
	if o, err := model.DecodeOutcome(record.Value); err == nil {
		waiter <- o
	} else {
		p.core.Logger.Warn("skipped an unreadable reply", "offset", record.Offset, "error", err)
	}
	return nil
}

// addWaiter returns false if too many pings are waiting.
func (p *pinger) addWaiter(eventID string, waiter chan<- model.Outcome) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) >= maxPingsWaiting {
		return false
	}
	p.waiting[eventID] = waiter
	return true
}

// removeWaiter returns the waiter, or nil if there is none.
func (p *pinger) removeWaiter(eventID string) chan<- model.Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiting[eventID]
	delete(p.waiting, eventID)
	return waiter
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

// sendPing sends one webhook to an endpoint, which need not be saved, and returns
// the attempt. An error says that no result came, and nothing about the receiver.
func sendPing(ctx context.Context, c *call, to *registry.Endpoint, eventType string) (*Attempt, error) {
	p := c.pinger
	if err := c.limiters.pings.take(c.caller); err != nil {
		return nil, err
	}
	if !p.count(to.Tenant, +1) {
		return nil, c.shares.over(LimitOpenPings)
	}
	defer p.count(to.Tenant, -1)
	d, err := pingDelivery(ctx, c, to, eventType)
	if err != nil {
		return nil, err
	}
	result := make(chan model.Outcome, 1)
	if !p.addWaiter(d.EventID, result) {
		return nil, unavailable("too many pings are under way")
	}
	defer p.removeWaiter(d.EventID)

	ctx, cancel := context.WithTimeout(ctx, pingLifetime+replyGrace)
	defer cancel()
	record := stream.Record{Topic: c.Names.Deliveries, Key: []byte(to.ID), Value: d.Append(nil)}
	if c.broker.produce(ctx, []stream.Record{record}) != nil {
		return nil, unavailable("the broker did not take the ping")
	}
	select {
	case o := <-result:
		if o.Reason == model.ReasonOpenPings {
			return nil, c.shares.over(LimitOpenPings)
		}
		ping := showAttempt(new(history.AttemptOf(&o)))
		ping.LocalFault = o.Result.LocalFault
		return ping, nil
	case <-p.stopped:
		return nil, unavailable("the server stopped before the ping was answered")
	case <-ctx.Done():
		return nil, unavailable("no node reported on the ping in time: check that one is running")
	}
}

// pingDelivery carries the endpoint's sealed target, since the node may not know the endpoint.
func pingDelivery(ctx context.Context, c *call, to *registry.Endpoint, eventType string) (*model.Delivery, error) {
	target, err := c.Registry.SealTarget(ctx, to.ID, to.Target)
	if err != nil {
		return nil, err
	}
	now := model.MillisOf(time.Now())
	e := event.Event{Tenant: to.Tenant, ID: model.NewID(model.EventPrefix, now.Time()), Type: eventType}
	d := routing.NewDelivery(model.OriginPing, &e, now, now, pingLifetime)
	routing.Address(&d, to.ID, to.Revision, &to.Policy, "")
	d.Target = string(target)
	if eventType == pingType {
		return &d, fillPing(&d, to, nil, c.MaxEventBytes)
	}
	types, err := c.Registry.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return &d, fillPing(&d, to, types.Type(eventType), c.MaxEventBytes)
}

// fillPing gives a ping or a test its body. A type that has an example in the catalog comes as a real event
// would, but without the endpoint's filter. Any other type says only which endpoint it is for.
func fillPing(d *model.Delivery, to *registry.Endpoint, t *contract.Type, maxBytes int) error {
	format := *cmp.Or(to.Form, new(model.Form))
	format.Filter = ""
	body := fmt.Appendf(nil, `{"id":"%s","type":%s,"created_at":"%s","data":`,
		d.EventID, gjson.AppendJSONString(nil, d.EventType), d.Made.Time().Format(time.RFC3339Nano))
	version, example, found := t.Example(to.ID, format.Version)
	if !found {
		d.Body = fmt.Appendf(body, `{"endpoint_id":"%s"}}`, to.ID)
		return nil
	}
	body = fmt.Appendf(body, `%s,"api_version":"%s"}`, example, version)
	contract.NewEvent(t, event.Content{Envelope: body}, maxBytes).Fill(d, contract.NewForm(&format))
	if d.Fault != "" {
		return NewError(KindConflict, Code(model.ReasonRender), "the catalog's example cannot be sent: "+d.Message)
	}
	return nil
}
