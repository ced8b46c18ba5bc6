package dispatch

import (
	"context"
	"fmt"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
)

// pinger sends pings around the lanes, and answers them on the replies topic.
// A ping is not retried or stored: whoever asked gives up within seconds.
type pinger struct {
	*Dispatcher
	slots *fair.Pool // one for each ping between send and its reply
	done  chan *ping // has room for every slot, and for maxRefusedPings
}

// maxRefusedPings is how many pings may wait to be told that there was no slot for them.
const maxRefusedPings = 1024

type ping struct {
	*model.Delivery
	result model.Result
	reason model.Reason // set if the ping got no slot
	done   chan<- *ping
}

func newPinger(d *Dispatcher) *pinger {
	slots := d.cfg.MaxPings
	return &pinger{Dispatcher: d, slots: fair.NewPool(int64(slots)), done: make(chan *ping, slots+maxRefusedPings)}
}

// send never blocks. Only the reader calls it.
func (pg *pinger) send(d *model.Delivery) {
	left := time.Until(d.Deadline.Time())
	if left <= 0 {
		pg.meters.pingsDropped.Inc()
		return
	}
	p := &ping{Delivery: d, done: pg.done}
	if !pg.slots.TryTake(d.Tenant, 1) {
		pg.meters.pingsDropped.Inc()
		if len(pg.done) < maxRefusedPings { // otherwise whoever asked times out
			p.reason = model.ReasonOpenPings
			p.Report(conns.LocalFailure(model.FaultRefused, "the sender has too many pings under way"))
		}
		return
	}
	pg.meters.pingsSent.Inc()
	if e, _ := pg.cfg.Catalog.Endpoint(d.Endpoint); e != nil && e.Policy.Timeout > 0 {
		left = min(left, time.Duration(e.Policy.Timeout))
	}
	to := prepare(pg.cfg, d.Endpoint, []byte(d.Target), left)
	if tenant, _ := pg.cfg.Catalog.Tenant(d.Tenant); !tenant.AllowsRegion(pg.cfg.Region) {
		to.refusal = new(conns.LocalFailure(model.FaultRefused, "the sender has no node in the tenant's region just now"))
	}
	if to.refusal != nil {
		to.refusal.StartedAt = time.Now()
		p.Report(*to.refusal)
		return
	}
	to.send(context.Background(), pg.cfg, d, 1, p)
}

// Report implements egress.Reporter.
func (p *ping) Report(r model.Result) {
	p.result = r
	p.done <- p
}

func (pg *pinger) run(ctx context.Context) error {
	var out stream.RecordBuffer
	for {
		select {
		case p := <-pg.done:
			pg.reply(ctx, &out, p)
			for range len(pg.done) {
				pg.reply(ctx, &out, <-pg.done)
			}
		case <-ctx.Done():
			return nil
		}
		if err := out.Flush(ctx, pg.cfg.Stream); err != nil && ctx.Err() == nil {
			return fmt.Errorf("answer pings: %w", err)
		}
	}
}

func (pg *pinger) reply(ctx context.Context, out *stream.RecordBuffer, p *ping) {
	if p.reason == "" {
		pg.slots.Release(p.Tenant, 1)
	}
	reply := model.Outcome{
		Kind: model.OutcomeAttempt, Time: clock(), Tenant: p.Tenant, Endpoint: p.Endpoint,
		EventID: p.EventID, EventType: p.EventType, EventTime: p.EventTime, Deadline: p.Deadline,
		Status: model.DeliveryFailed, Attempts: 1, Trigger: model.TriggerPing, Result: p.result, Reason: p.reason,
	}
	if p.result.Delivered() {
		reply.Status = model.DeliveryDelivered
		pg.loop.call(ctx, func(s *lanes.Scheduler) { s.PingSucceeded(clock(), p.Endpoint) })
	}
	out.Add(pg.cfg.Names.Replies, p.EventID, reply.Append)
}
