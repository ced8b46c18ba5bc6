package dispatch

import (
	"context"
	"fmt"
	"time"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// pinger sends pings around the lanes, and answers them on the replies topic.
// A ping is not retried or stored: whoever asked gives up within seconds.
type pinger struct {
	cfg       *Config
	meters    *meters
	succeeded chan<- string
	slots     *fair.Pool // one for each ping between send and its reply
	done      chan *ping
	refused   chan *model.Delivery // for want of a slot
}

type ping struct {
	*model.Delivery
	result model.Result
	done   chan<- *ping
}

func newPinger(cfg *Config, m *meters, succeeded chan<- string) *pinger {
	const maxRefused = 1024
	return &pinger{
		cfg: cfg, meters: m, succeeded: succeeded, slots: fair.NewPool(int64(cfg.MaxPings)),
		done: make(chan *ping, cfg.MaxPings), refused: make(chan *model.Delivery, maxRefused),
	}
}

// send never blocks.
func (pg *pinger) send(d *model.Delivery) {
	left := time.Until(d.Deadline.Time())
	if left <= 0 {
		pg.meters.pingsDropped.Inc()
		return
	}
	if !pg.slots.TryTake(d.Tenant, 1) {
		pg.meters.pingsDropped.Inc()
		select {
		case pg.refused <- d:
		default: // whoever asked times out
		}
		return
	}
	pg.meters.pingsSent.Inc()
	p := &ping{Delivery: d, done: pg.done}
	if e, _ := pg.cfg.Catalog.Endpoint(d.Endpoint); e != nil && e.Policy.Timeout > 0 {
		left = min(left, time.Duration(e.Policy.Timeout))
	}
	to := prepare(pg.cfg, d.Endpoint, []byte(d.Target), left)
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
	var out stream.Outbox
	for {
		select {
		case p := <-pg.done:
			pg.reply(ctx, &out, p)
			for range len(pg.done) {
				pg.reply(ctx, &out, <-pg.done)
			}
		case d := <-pg.refused:
			pg.refuse(&out, d)
			for range len(pg.refused) {
				pg.refuse(&out, <-pg.refused)
			}
		case <-ctx.Done():
			return nil
		}
		if err := out.Flush(ctx, pg.cfg.Stream); err != nil && ctx.Err() == nil {
			return fmt.Errorf("answer pings: %w", err)
		}
	}
}

func (pg *pinger) refuse(out *stream.Outbox, d *model.Delivery) {
	reply := replyTo(d, *localFault(model.FaultRefused, "the sender has too many pings under way"))
	reply.Reason = model.ReasonOpenPings
	out.Add(pg.cfg.Names.Replies, d.EventID, reply.Append)
}

func replyTo(d *model.Delivery, r model.Result) model.Outcome {
	return model.Outcome{
		Kind: model.OutcomeAttempt, Time: clock(), Tenant: d.Tenant, Endpoint: d.Endpoint,
		EventID: d.EventID, EventType: d.EventType, EventTime: d.EventTime, Deadline: d.Deadline,
		Status: model.DeliveryFailed, Attempts: 1, Trigger: model.TriggerPing, Result: r,
	}
}

func (pg *pinger) reply(ctx context.Context, out *stream.Outbox, p *ping) {
	pg.slots.Release(p.Tenant, 1)
	reply := replyTo(p.Delivery, p.result)
	if p.result.Delivered() {
		reply.Status = model.DeliveryDelivered
		send(ctx, pg.succeeded, p.Endpoint)
	}
	out.Add(pg.cfg.Names.Replies, p.EventID, reply.Append)
}
