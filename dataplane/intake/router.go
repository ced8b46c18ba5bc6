package intake

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/catalog"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// flushBytes bounds a batch, however wide an event fans out.
const flushBytes = 2 << 20

var (
	errNoSuchEndpoint = errors.New("endpoint is not one of the tenant's endpoints, or has been deleted")
	errIDReused       = &event.Error{
		Code: string(model.ReasonIDReused), Field: "id",
		Message: "id is that of a recent event with another type or other data: give each event an id of its own",
	}
)

// routerState is what all routers share.
type routerState struct {
	cfg        *Config
	repeats    *repeatTable
	identities map[string]string // by topic
	live       bool              // not in a rewind, which reads events that were routed before

	routed, unmatched, unusable, early, repeated   result
	excluded, erased                               result
	deliveries, filtered, evictions, unknownFields *metrics.Counter
}

// result is one of the things that can become of a record.
type result struct {
	name  string
	count *metrics.Counter
}

func newRouterState(cfg *Config) *routerState {
	events := func(name string) result {
		return result{name, cfg.Metrics.NewCounter(`hooklane_events_total{result="` + name + `"}`)}
	}
	return &routerState{
		cfg: cfg, repeats: newRepeatTable(cfg.Repeats),
		routed: events("routed"), unmatched: events("unmatched"), unusable: events("unusable"),
		early: events("early"), repeated: events("repeated"), excluded: events("excluded"), erased: events("erased"),
		deliveries:    cfg.Metrics.NewCounter("hooklane_deliveries_total"),
		filtered:      cfg.Metrics.NewCounter("hooklane_deliveries_filtered_total"),
		evictions:     cfg.Metrics.NewCounter("hooklane_repeat_window_evictions_total"),
		unknownFields: cfg.Metrics.NewCounter("hooklane_events_with_unknown_fields_total"),
	}
}

// router turns events into deliveries and dead letters. It belongs to one goroutine.
type router struct {
	*routerState
	writer *writer
	// The router fills one batch while the writer has the other.
	batch *batch
	body  []byte

	// These are as of the last call of begin.
	began time.Time
	now   model.Millis
	types contract.Catalog
}

func (g *routerState) newRouter(w *writer) *router {
	written := make(chan *batch, 2)
	written <- &batch{written: written}
	return &router{routerState: g, writer: w, batch: &batch{written: written}}
}

// begin must come before each group of events, once the catalog has every change that was confirmed before them.
func (rt *router) begin(now time.Time) {
	rt.began, rt.now, rt.types = now, model.MillisOf(now), rt.cfg.Catalog.Types()
}

// submit hands what has been made to the writer. After an error the router must not be used.
func (rt *router) submit(ctx context.Context) (err error) {
	if !rt.batch.empty() {
		rt.batch, err = rt.writer.submit(ctx, rt.batch)
	}
	return err
}

func (rt *router) submitIfFull(ctx context.Context) error {
	if rt.batch.out.Bytes() < flushBytes {
		return nil
	}
	return rt.submit(ctx)
}

// tenantOf is much quicker than reading the event. It is empty if the record names no tenant.
// The record must be ready.
func (c *Config) tenantOf(r *stream.Record) string { return c.Sources.Topic(r.Topic).PeekTenant(r) }

// open reads a live record into x, and checks it. If it is to make no delivery, x is finished.
// It fails only if ctx ends.
func (rt *router) open(ctx context.Context, x *expansion, r *stream.Record) error {
	x.record, x.span = r, rt.cfg.Tracer.Begin(r)
	if s := rt.cfg.Sources[r.Topic]; s != nil && routing.TooEarly(model.MillisOf(r.Time), s.From) {
		rt.finish(x, rt.early)
		return nil
	}
	parseErr := rt.parse(ctx, x)
	if errors.Is(parseErr, source.ErrInterrupted) {
		return parseErr
	}
	if x.event.HasWarnings() {
		rt.unknownFields.Inc()
	}
	if why := rt.admit(x, parseErr); why != nil {
		rt.reject(x, why)
		rt.deadLetter(x, why)
	}
	return nil
}

// parse reads the event of x's record. Its errors are those of source.Topic.Read.
func (rt *router) parse(ctx context.Context, x *expansion) (err error) {
	topic := rt.cfg.Sources.Topic(x.record.Topic)
	if topic.NeedsRegistry() { // the time to decode does not follow from a record's size
		defer func(began time.Time) { x.unpaid += time.Since(began) }(time.Now())
	}
	x.event, err = topic.Read(ctx, x.record, rt.cfg.MaxEventBytes)
	if err == nil {
		x.span.Name(x.event.Tenant, x.event.ID, x.event.Type)
	}
	return err
}

// admit follows parse, and is given its error. It finishes an event that is rightly left out, and gives any other
// event its tenant's endpoints. It returns an error if the event is unusable, and the caller must then call reject.
func (rt *router) admit(x *expansion, parseErr error) error {
	if errors.Is(parseErr, source.ErrExcluded) {
		rt.finish(x, rt.excluded)
		return nil
	}
	if parseErr != nil {
		x.event = event.Event{Tenant: rt.cfg.tenantOf(x.record)}
	}
	tenant, endpoints := rt.cfg.Catalog.Tenant(x.event.Tenant)
	named := func(to *catalog.Endpoint) bool { return routing.Names(x.event.Endpoint, to.ID) }
	switch {
	case rt.isErased(x.record, tenant.Erasure): // before the dead letters, which would be another copy
		rt.finish(x, rt.erased)
	case parseErr != nil:
		return parseErr
	case routing.TooEarly(model.MillisOf(x.record.Time), tenant.DeliverFrom):
		rt.finish(x, rt.early)
		rt.reportUnrouted(x, model.RoutingEarly, "")
	case x.event.Endpoint != "" && !slices.ContainsFunc(endpoints, named):
		return errNoSuchEndpoint
	default:
		x.endpoints = endpoints
		return rt.check(x, tenant.Erasure.Time())
	}
	return nil
}

// check compares an event with its type's schema and with the recent events.
func (rt *router) check(x *expansion, tenantDeleted model.Millis) error {
	x.typ = rt.types.Type(x.event.Type)
	if x.typ != nil && x.typ.Validate {
		began := time.Now()
		err := rt.payloadsOf(x).Validate()
		x.unpaid += time.Since(began)
		if err != nil {
			return err
		}
	}
	var found repeatKind
	x.fingerprint, found = rt.repeats.compare(rt.now, &x.event, tenantDeleted)
	if found == reusedID {
		return errIDReused
	}
	if found == repeat {
		rt.finish(x, rt.repeated)
	}
	return nil
}

func (rt *router) finish(x *expansion, r result) {
	x.result = r.name
	r.count.Inc()
	if x.span != nil {
		x.span.SetResult(r.name, r == rt.unusable)
		rt.batch.spans = append(rt.batch.spans, x.span)
	}
}

func (rt *router) isErased(r *stream.Record, e *model.Erasure) bool {
	return e != nil && e.CoversRecord(rt.identities[r.Topic], r.TopicPartition(), r.Offset, model.MillisOf(r.Time))
}

// reject finishes an event that is unusable.
func (rt *router) reject(x *expansion, why error) {
	r := x.record
	rt.finish(x, rt.unusable)
	// Only each power of two is logged, so that a topic full of unusable events cannot flood the log.
	if n := rt.unusable.count.Get(); n&(n-1) == 0 {
		rt.cfg.Logger.Warn("an event cannot be used",
			"topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "reason", why.Error(), "so_far", n)
	}
}

// deadLetter keeps the tenant and the id beside the value, since a dead letter has no headers to find them in.
func (rt *router) deadLetter(x *expansion, why error) {
	const maxKeyBytes = 1 << 10
	r := x.record
	dead := model.Dead{
		Time: rt.now, Reason: event.CodeInvalid, Message: why.Error(), Tenant: x.event.Tenant, EventID: x.event.ID,
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Recorded: model.MillisOf(r.Time), Value: r.Value,
	}
	if refusal, ok := errors.AsType[*event.Error](why); ok {
		dead.Reason = model.Reason(refusal.Code)
	}
	dead.Trim(rt.cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	rt.batch.out.Add(rt.cfg.Names.Dead, string(r.Key[:min(len(r.Key), maxKeyBytes)]), dead.Append)
	rt.reportUnrouted(x, model.RoutingUnusable, dead.Reason)
}

// reportUnrouted lets the history say why an event has no delivery. The history lacks a record that cannot be read.
func (rt *router) reportUnrouted(x *expansion, routed model.Routing, reason model.Reason) {
	e := &x.event
	if !rt.live || e.ID == "" {
		return
	}
	o := model.Outcome{
		Kind: model.OutcomeUnrouted, Time: rt.now, Tenant: e.Tenant, Routing: routed, Reason: reason,
		EventID: e.ID, EventType: e.Type, EventTime: model.MillisOf(x.record.Time),
	}
	rt.batch.out.Add(rt.cfg.Names.Outcomes, e.Tenant, o.Append)
}
