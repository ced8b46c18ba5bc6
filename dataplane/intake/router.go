package intake

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// flushBytes bounds the deliveries held at once, however wide an event fans out.
const flushBytes = 4 << 20

// router makes the records that follow from events.
type router struct {
	cfg  Config
	out  stream.Outbox
	body []byte

	routed, unmatched, unusable, deliveries *metrics.Counter
}

func newRouter(cfg Config) *router {
	events := func(result string) *metrics.Counter {
		return cfg.Metrics.NewCounter(`hooklane_events_total{result="` + result + `"}`)
	}
	return &router{
		cfg:    cfg,
		routed: events("routed"), unmatched: events("unmatched"), unusable: events("unusable"),
		deliveries: cfg.Metrics.NewCounter("hooklane_deliveries_total"),
	}
}

// route returns nil once all that follows from the records is acknowledged.
func (rt *router) route(ctx context.Context, records []stream.Record) error {
	now := model.MillisOf(time.Now())
	for i := range records {
		r := &records[i]
		if r.Value == nil {
			continue
		}
		e, err := rt.read(r)
		if err != nil {
			rt.bury(now, r, err)
			err = rt.flushIfFull(ctx)
		} else {
			err = rt.fanOut(ctx, now, r, &e)
		}
		if err != nil {
			return err
		}
	}
	return rt.out.Flush(ctx, rt.cfg.Stream)
}

func (rt *router) flushIfFull(ctx context.Context) error {
	if rt.out.Bytes() < flushBytes {
		return nil
	}
	return rt.out.Flush(ctx, rt.cfg.Stream)
}

// read parses an event, and takes what it leaves out from its record.
func (rt *router) read(r *stream.Record) (event.Event, error) {
	e, err := event.Parse(r.Value, rt.cfg.MaxEventBytes)
	if err != nil {
		return e, err
	}
	if e.Tenant == "" {
		if e.Tenant, err = model.ParseTenant(string(r.Key)); err != nil {
			return e, fmt.Errorf("the event has no tenant, and the record's key, which stands in for it, %w", err)
		}
	}
	if e.ID == "" {
		e.ID, err = idOf(r)
	}
	return e, err
}

// idOf names an event that has no id, the same each time it is read.
func idOf(r *stream.Record) (string, error) {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Key, event.HeaderID) {
			id := strings.TrimSpace(string(h.Value))
			if err := model.CheckEventID(id); err != nil {
				return "", fmt.Errorf("the header %s %w", event.HeaderID, err)
			}
			return id, nil
		}
	}
	// The time keeps ids apart when a topic is made anew and its offsets start again.
	return model.DeriveID(model.EventPrefix, r.Topic, strconv.Itoa(int(r.Partition)),
		strconv.FormatInt(r.Offset, 10), strconv.FormatInt(r.Time.UnixMilli(), 10)), nil
}

func (rt *router) fanOut(ctx context.Context, now model.Millis, r *stream.Record, e *event.Event) error {
	d := model.Delivery{
		Origin: model.OriginEvent, EventTime: model.MillisOf(r.Time), Made: now, Deadline: now.Add(rt.cfg.RetryWindow),
		Tenant: e.Tenant, EventID: e.ID, EventType: e.Type,
	}
	for _, to := range rt.cfg.Catalog.EndpointsOf(e.Tenant) {
		// An event that names its endpoint needs no subscription.
		wanted := e.Endpoint == "" && model.Matches(to.Events, e.Type) || strings.EqualFold(e.Endpoint, to.ID)
		if !wanted || !to.Status.Collects() {
			continue
		}
		if d.Body == nil {
			rt.body = e.AppendBody(rt.body[:0], r.Time)
			d.Body = rt.body
		}
		d.Endpoint, d.Revision, d.Sequence = to.ID, to.Revision, ""
		if to.Policy.Ordered {
			d.Sequence = model.SequenceOf(e.OrderingKey)
		}
		rt.out.Add(rt.cfg.Names.Deliveries, to.ID, d.Append)
		rt.deliveries.Inc()
		if err := rt.flushIfFull(ctx); err != nil {
			return err
		}
	}
	if d.Body == nil {
		rt.unmatched.Inc()
	} else {
		rt.routed.Inc()
	}
	return nil
}

func (rt *router) bury(now model.Millis, r *stream.Record, why error) {
	const maxKeyBytes = 1 << 10
	dead := model.Dead{
		Time: now, Reason: event.CodeInvalid, Message: why.Error(),
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Value: r.Value,
	}
	if refusal, ok := errors.AsType[*event.Error](why); ok {
		dead.Reason = model.Reason(refusal.Code)
	}
	dead.Trim(rt.cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	rt.out.Add(rt.cfg.Names.Dead, string(r.Key[:min(len(r.Key), maxKeyBytes)]), dead.Append)
	rt.unusable.Inc()
	// Each power of two is logged, so that a topic full of them cannot flood the log.
	if n := rt.unusable.Get(); n&(n-1) == 0 {
		rt.cfg.Logger.Warn("an event cannot be used, and goes to the dead topic",
			"topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "reason", dead.Message, "so_far", n)
	}
}
