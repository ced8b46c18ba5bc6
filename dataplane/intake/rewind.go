package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/window"
)

const (
	progressInterval = 2 * time.Second
	// A reader sees no sign of transaction markers and aborted records, so only silence shows that a range ends in
	// them. Silence is silentWaits waits in a row, each followed by an answer from the partitions' leaders.
	silentWaits = 2
	silentWait  = 5 * time.Second
	// maxMarkers is how many silent offsets at the end of a range are taken for transaction markers.
	maxMarkers = 16
)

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
	router      *router
	deferred    map[stream.Partition]deferredTenants // the nodes have yet to route these
	next, until stream.Offsets                       // of the partitions that are not finished
	total       int64
}

// dryRunStream takes the place of the stream in a dry run.
type dryRunStream struct {
	stream.Stream
	window *window.Window
}

func (d dryRunStream) Produce(_ context.Context, records []stream.Record) error {
	var partitioner stream.Partitioner
	for i := range records {
		records[i].Partition = partitioner.Of(records[i].Key, d.window.Partitions())
	}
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
		next: stream.Offsets{}, until: stream.Offsets{}, deferred: map[stream.Partition]deferredTenants{},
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
			w.next[p], w.until[p] = offset, until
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

func (w *rewinder) read(ctx context.Context) error {
	if len(w.next) == 0 {
		return nil
	}
	reader, err := w.Broker.ResumeAt(ctx, w.next.Positions())
	if err != nil {
		return err
	}
	defer reader.Close()
	var reported time.Time
	for len(w.next) > 0 {
		if time.Since(reported) >= progressInterval {
			w.Progress(w.stats())
			reported = time.Now()
		}
		records, err := w.poll(ctx, reader)
		if err != nil {
			return err
		}
		if len(records) == 0 {
			break
		}
		if err := w.router.cfg.Catalog.Sync(ctx); err != nil {
			return err
		}
		if err := w.route(ctx, records); err != nil {
			return err
		}
	}
	for p, next := range w.next {
		if left := w.until[p] - next; left > maxMarkers {
			return fmt.Errorf("the last %d offsets of partition %d of %s gave no records: either they are all of "+
				"aborted transactions, or the broker is stalling and the rewind must be run again", left, p.Index, p.Topic)
		}
		w.router.cfg.Logger.Warn("the last offsets gave no records, as those of transaction markers do",
			"topic", p.Topic, "partition", p.Index, "from", next, "to", w.until[p])
	}
	return nil
}

// poll returns no records once the unfinished partitions have fallen silent. Live events on the finished partitions do
// not break that silence.
func (w *rewinder) poll(ctx context.Context, reader stream.Reader) ([]stream.Record, error) {
	unfinished := func(r stream.Record) bool {
		_, ok := w.next[r.TopicPartition()]
		return ok
	}
	for silent := 0; silent < silentWaits; {
		wait, cancel := context.WithTimeout(ctx, silentWait)
		records, err := reader.Poll(wait)
		for err == nil && !slices.ContainsFunc(records, unfinished) {
			records, err = reader.Poll(wait)
		}
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return records, err
		}
		silent++
		if !w.leadersAnswer(ctx) {
			w.router.cfg.Logger.Warn("waiting for the brokers")
			silent = 0
		}
	}
	return nil, nil
}

func (w *rewinder) leadersAnswer(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, silentWait)
	defer cancel()
	return !slices.ContainsFunc(w.router.cfg.topics(), func(topic string) bool {
		_, err := w.Broker.Ends(ctx, topic)
		return err != nil
	})
}

// route moves past some records, and routes those that are in the rewind's range.
func (w *rewinder) route(ctx context.Context, records []stream.Record) error {
	w.router.begin(time.Now())
	var b budget
	for i := range records {
		r, p := &records[i], records[i].TopicPartition()
		if _, unfinished := w.next[p]; !unfinished {
			continue
		}
		inRange := r.Offset < w.until[p] && model.MillisOf(r.Time) >= model.MillisOf(w.To)
		if inRange && r.Value != nil && !w.isDeferred(p, r) {
			if err := w.routeRecord(ctx, r, &b); err != nil {
				return err
			}
		}
		w.next[p] = r.Offset + 1
		if w.next[p] >= w.until[p] {
			delete(w.next, p)
		}
	}
	return w.router.submit(ctx)
}

// routeRecord differs from the live router's open in three ways. It ignores where the topic began, since a rewind has
// a time of its own. It can be limited to one tenant. And it writes no dead letter, since a node has done so once.
func (w *rewinder) routeRecord(ctx context.Context, r *stream.Record, b *budget) error {
	x := expansion{record: r}
	parseErr := w.router.parse(&x)
	if parseErr == nil && w.Tenant != "" && w.Tenant != x.event.Tenant {
		return nil
	}
	if why := w.router.admit(&x, parseErr); why != nil {
		w.router.reject(&x, why)
	}
	return expandPaced(ctx, w.router, &x, b)
}

func (w *rewinder) isDeferred(p stream.Partition, r *stream.Record) bool {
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
	t := RewindStats{
		Passed: w.total, Total: w.total, Deliveries: rt.deliveries.Get(), Routed: rt.routed.count.Get(),
		Unmatched: rt.unmatched.count.Get(), Early: rt.early.count.Get(), Repeated: rt.repeated.count.Get(),
		Unusable: rt.unusable.count.Get(), Excluded: rt.excluded.count.Get(), Erased: rt.erased.count.Get(),
	}
	for p, next := range w.next {
		t.Passed -= w.until[p] - next
	}
	return t
}
