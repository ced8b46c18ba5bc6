package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/window"
)

const progressInterval = 2 * time.Second

// Rewind routes again what the nodes have routed since a time. It joins no group and moves no offset, so the nodes go
// on with live events meanwhile. It has a router of its own, and calls the router's steps itself.
type Rewind struct {
	Broker   stream.Broker
	To       time.Time
	Tenant   string // if set, only this tenant's events are routed
	DryRun   bool   // count, and write nothing
	Progress func(RewindStats)
}

// RewindStats is how far a rewind has come.
type RewindStats struct {
	Passed, Total int64 // offsets
	Deliveries    uint64
	// Events, by what became of them.
	Routed, Unmatched, Early, Repeated, Unusable, Excluded, Erased uint64
}

// rewinder is a Rewind at work.
type rewinder struct {
	*Rewind
	router   *router
	budget   budget
	ranges   map[stream.Partition]stream.Range
	deferred map[stream.Partition]deferredTenants // the nodes have yet to route these tenants' events

	passed, total int64 // offsets
	reported      time.Time
}

// dryRunStream takes the place of the stream in a dry run.
type dryRunStream struct {
	stream.Stream
	window *window.Window
}

func (d dryRunStream) Produce(_ context.Context, records []stream.Record) error {
	d.window.Answer(window.MarksOf(records))
	return nil
}

// Run needs cfg.Catalog to be running. The stats are valid after an error too, though the last deliveries that they
// count may not have been written.
func (rw *Rewind) Run(ctx context.Context, cfg Config) (_ RewindStats, err error) {
	if rw.DryRun {
		cfg.Stream = dryRunStream{window: cfg.Window}
	}
	state := newRouterState(&cfg)
	if state.identities, err = source.Identities(ctx, rw.Broker, cfg.topics()); err != nil {
		return RewindStats{}, err
	}
	w := &rewinder{
		Rewind: rw, router: state.newRouter(newWriter(&cfg)),
		ranges: map[stream.Partition]stream.Range{}, deferred: map[stream.Partition]deferredTenants{},
	}
	for _, topic := range cfg.topics() {
		if err := w.plan(ctx, topic); err != nil {
			return RewindStats{}, err
		}
	}
	err = w.router.writer.serve(ctx, w.read)
	return w.stats(), err
}

// plan finds a topic's ranges, and warns where they are not what the time suggests.
func (w *rewinder) plan(ctx context.Context, topic string) error {
	cfg := w.router.cfg
	from, err := w.Broker.OffsetsAt(ctx, topic, w.To)
	if err != nil {
		return err
	}
	oldest, err := w.Broker.OffsetsAt(ctx, topic, time.UnixMilli(0))
	if err != nil {
		return err
	}
	committed, err := w.Broker.Committed(ctx, cfg.Names.IntakeGroup, topic)
	if err != nil {
		return err
	}
	bookmarks, err := w.Broker.Bookmarks(ctx, cfg.Names.IntakeGroup, topic)
	if err != nil {
		return err
	}
	for _, b := range bookmarks {
		if tenants, ok := parseDeferredTenants(b); ok {
			committed[b.Partition], w.deferred[b.Partition] = b.Next, tenants
		}
	}
	trimmed := 0
	for p, offset := range from {
		until, ok := committed[p]
		if !ok {
			if until, _, err = cfg.Sources.Start(ctx, p); err != nil {
				return err
			}
		}
		if offset < until {
			w.ranges[p] = stream.Range{Next: offset, End: until}
			w.total += until - offset
		}
		if offset > 0 && offset == oldest[p] {
			trimmed++
		}
	}
	if trimmed > 0 {
		cfg.Logger.Warn("the time is before what the topic still holds; "+
			"any events that the broker has deleted cannot be routed again", "topic", topic, "partitions", trimmed)
	}
	if s := cfg.Sources[topic]; s != nil {
		if _, began := s.Began(); w.To.Before(began) {
			cfg.Logger.Warn("the time is before where the nodes began this topic, so events that they skipped are routed too",
				"topic", topic, "began", began)
		}
	}
	return nil
}

// read routes the ranges one after another. That keeps the order of each partition, which is all that a node keeps.
func (w *rewinder) read(ctx context.Context) error {
	// Every event in the ranges was published before this moment, so one sync covers them all.
	if err := w.router.cfg.Catalog.Sync(ctx); err != nil {
		return err
	}
	for p, offsets := range w.ranges {
		for offsets.Next < offsets.End {
			if err := w.scan(ctx, p, &offsets); err != nil {
				return err
			}
		}
	}
	return w.router.submit(ctx)
}

// scan routes the records of a range, and moves the range's start past them. The offsets that are left after the last
// record, such as transaction markers, take another call.
func (w *rewinder) scan(ctx context.Context, p stream.Partition, left *stream.Range) (routeErr error) {
	from := left.Next
	empty, lost, err := scanRange(ctx, w.Broker, p, from, left.End, func(r *stream.Record) (more bool) {
		now := time.Now()
		if now.Sub(w.reported) >= progressInterval {
			w.Progress(w.stats())
			w.reported = now
		}
		// Timestamps need not rise, so the range may hold records from before the rewind's time.
		if !w.router.cfg.Sources.Topic(r.Topic).IsTombstone(r) && model.MillisOf(r.Time) >= model.MillisOf(w.To) {
			w.router.begin(now)
			routeErr = w.routeRecord(ctx, r)
		}
		w.passed += r.Offset + 1 - left.Next
		left.Next = r.Offset + 1
		return routeErr == nil
	})
	if lost > 0 {
		w.router.cfg.Logger.Error("the broker deleted records before the rewind reached them",
			"topic", p.Topic, "partition", p.Index, "offset", from, "records", lost)
	}
	if empty {
		w.passed += left.End - from
		left.Next = left.End
	}
	if errors.Is(err, errShortLog) {
		return fmt.Errorf("%w, and the rewind must be run again", err)
	}
	return cmp.Or(routeErr, err)
}

// routeRecord differs from the live router's open in three ways. It ignores where the topic began, since a rewind has
// a time of its own. It can be limited to one tenant. And it writes no dead letter, since a node has done so once.
func (w *rewinder) routeRecord(ctx context.Context, r *stream.Record) error {
	if err := w.router.cfg.Sources.Topic(r.Topic).Await(ctx, r); err != nil || w.isDeferred(r) {
		return err
	}
	x := expansion{record: r}
	parseErr := w.router.parse(ctx, &x)
	if errors.Is(parseErr, source.ErrInterrupted) {
		return parseErr
	}
	if parseErr == nil && w.Tenant != "" && w.Tenant != x.event.Tenant {
		return nil
	}
	if why := w.router.admit(&x, parseErr); why != nil {
		w.router.reject(&x, why)
	}
	return expandPaced(ctx, w.router, &x, &w.budget)
}

func (w *rewinder) isDeferred(r *stream.Record) bool {
	p := r.TopicPartition()
	if len(w.deferred[p]) == 0 {
		return false
	}
	from, isBehind := w.deferred[p][w.router.cfg.tenantOf(r)]
	return isBehind && r.Offset >= from.offset()
}

// expandPaced expands an event to its end within the window, so that live events do not wait behind its deliveries.
func expandPaced(ctx context.Context, rt *router, x *expansion, b *budget) error {
	for {
		done, err := rt.expand(ctx, x, b)
		if done || err != nil {
			return err
		}
		if err := rt.submit(ctx); err != nil {
			return err
		}
		*b = budget{time: time.Hour}
		if b.bytes, err = rt.cfg.Window.Await(ctx); err != nil {
			return err
		}
	}
}

func (w *rewinder) stats() RewindStats {
	rt := w.router
	return RewindStats{
		Passed: w.passed, Total: w.total, Deliveries: rt.deliveries.Get(), Routed: rt.routed.count.Get(),
		Unmatched: rt.unmatched.count.Get(), Early: rt.early.count.Get(), Repeated: rt.repeated.count.Get(),
		Unusable: rt.unusable.count.Get(), Excluded: rt.excluded.count.Get(), Erased: rt.erased.count.Get(),
	}
}
