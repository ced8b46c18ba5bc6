package service

import (
	"cmp"
	"context"
	"errors"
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
	p.mu.Lock()
	waiter := p.waiting[string(record.Key)]
	delete(p.waiting, string(record.Key))
	p.mu.Unlock()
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

// expect counts a ping as under way until done is called, and has its outcome sent to the waiter.
func (p *pinger) expect(e *event.Event, waiter chan<- model.Outcome) (done func(), _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.byTenant[e.Tenant] >= maxTenantPings:
		return nil, p.core.shares.over(LimitOpenPings)
	case len(p.waiting) >= maxPingsWaiting:
		return nil, unavailable("too many pings are under way")
	}
	p.waiting[e.ID] = waiter
	p.byTenant[e.Tenant]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waiting, e.ID)
		p.byTenant[e.Tenant]--
		if p.byTenant[e.Tenant] == 0 {
			delete(p.byTenant, e.Tenant)
		}
	}, nil
}

// sendPing sends one webhook to an endpoint, which need not be saved, and returns
// the attempt. An error says that no result came, and nothing about the receiver.
func sendPing(ctx context.Context, c *call, to *registry.Endpoint, eventType string) (*Attempt, error) {
	if err := c.limiters.pings.take(c.caller); err != nil {
		return nil, err
	}
	e := &event.Event{Tenant: to.Tenant, ID: model.NewID(model.EventPrefix, time.Now()), Type: eventType}
	if eventType != pingType { // an example looks like a real event in all else, and the id is signed
		e.ID = model.NewID(model.TestEventPrefix, time.Now())
	}
	result := make(chan model.Outcome, 1)
	done, err := c.pinger.expect(e, result)
	if err != nil {
		return nil, err
	}
	defer done()
	d, err := pingDelivery(ctx, c, to, e)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, pingLifetime+replyGrace)
	defer cancel()
	var out stream.RecordBuffer
	out.AddTo(c.Names.Deliveries, c.Registry.PlacementOf(to).Partition, to.ID, d.Append)
	if c.broker.produce(ctx, out.Records()) != nil {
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
	case <-c.pinger.stopped:
		return nil, unavailable("the server stopped before the ping was answered")
	case <-ctx.Done():
		return nil, unavailable("no node reported on the ping in time: check that one is running")
	}
}

// pingDelivery carries the endpoint's sealed target, since the node may not know the endpoint.
func pingDelivery(ctx context.Context, c *call, to *registry.Endpoint, e *event.Event) (*model.Delivery, error) {
	target, err := c.Registry.SealTarget(ctx, to.ID, to.Target)
	if err != nil {
		return nil, err
	}
	now := model.MillisOf(time.Now())
	d := routing.NewDelivery(model.OriginPing, e, now, now, pingLifetime)
	routing.Address(&d, to.ID, to.Revision, 0, &to.Policy, "")
	d.Target = string(target)
	if e.Type == pingType {
		return &d, fillPing(&d, to, nil, c.MaxEventBytes)
	}
	t, err := visibleType(ctx, c, e.Type)
	if err != nil && !errors.Is(err, registry.ErrNoEventType) {
		return nil, err
	}
	return &d, fillPing(&d, to, t, c.MaxEventBytes)
}

// fillPing gives a ping or a test its body. A type that has an example in the catalog comes as a real event
// would, but without the endpoint's filter. Any other type says only which endpoint it is for.
// Either passes through the endpoint's template, since its receiver may take nothing else.
func fillPing(d *model.Delivery, to *registry.Endpoint, t *contract.Type, maxBytes int) error {
	format := *cmp.Or(to.Format, new(model.PayloadFormat))
	format.Filter = ""
	body := fmt.Appendf(nil, `{"id":"%s","type":%s,"created_at":"%s","data":`,
		d.EventID, gjson.AppendJSONString(nil, d.EventType), d.Made.Time().Format(time.RFC3339Nano))
	compiled, batched := contract.NewFormat(&format), to.Policy.Batch.On()
	version, example, found := t.Example(to.ID, format.Version)
	if found {
		body = fmt.Appendf(body, `%s,"api_version":"%s"}`, example, version)
		contract.NewEvent(t, event.Content{Envelope: body}, maxBytes).Fill(d, compiled)
		contract.Render(d, compiled, batched)
	} else {
		d.Body = fmt.Appendf(body, `{"endpoint_id":"%s"}}`, to.ID)
		contract.RenderPing(d, compiled, batched)
	}
	switch {
	case d.Fault != "" && found:
		return NewError(KindConflict, Code(model.ReasonRender), "the catalog's example cannot be sent: "+d.Message)
	case d.Fault != "":
		return NewError(KindConflict, Code(model.ReasonRender), "the ping cannot be sent: "+d.Message)
	case batched:
		d.Body = contract.JoinBatch(d.Body)
	}
	return nil
}
