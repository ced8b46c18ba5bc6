package intake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/internal/window"
)

const (
	// A reread brings between minReadBytes and maxReadBytes of a queue's events, or one event that is larger.
	minReadBytes = 256 << 10
	maxReadBytes = 4 << 20
	// A reread ends after maxPassedBytes of other tenants' records, so that a sparse queue gives up its memory in
	// time.
	maxPassedBytes = 64 << 20
	// Rereads share a scan if they begin within sharedScanOffsets of each other.
	sharedScanOffsets = 4096
	// lightCost is about the most work that one reread may bring into the reserve pool.
	lightCost = 8 << 20
	// rereadRetryWait is the pause before another try, when a reread can get no further for now.
	rereadRetryWait = time.Second
)

// reread is the fetching of a queue's next events from their topic.
type reread struct {
	queue       *queue
	from, end   int64
	truncations int // of the partition, when it was planned

	firstBytes int64 // of the first event; zero if that is not known
	wantBytes  int64
	// lightEvents is how many events may be read into the reserve pool. It is zero if the tenant has had a turn
	// lately, or if even one event is much work.
	lightEvents int

	// The memory that the reread was given.
	pool *readPool
	room int64

	// What the reread has brought.
	events    []*deferredEvent
	bytes     int64 // of the events
	taken     int64 // how much of room they take
	next      int64 // where the next reread begins
	nextBytes int64 // of the event there; zero if that is not known
}

// readBytes returns how much to read at once. The queues together take about half of the memory for rereads.
func (b *backlog) readBytes() int64 {
	return min(max(minReadBytes, b.memory.partBytes/int64(2*max(1, b.rereadingQueues))), maxReadBytes)
}

// planReread is called with the lock held.
func (b *backlog) planReread(q *queue) *reread {
	r := &reread{
		queue: q, from: q.unread, end: q.end, truncations: q.partition.truncations, next: q.unread,
		firstBytes: q.unreadBytes, wantBytes: b.readBytes(),
	}
	if b.scheduler.isIdle(b.allowances.slotOf(q.tenant)) {
		_, endpoints := b.cfg.Catalog.Tenant(q.tenant)
		r.lightEvents = int(lightCost / (window.Cost(int(q.unreadBytes)) * int64(max(1, len(endpoints)))))
	}
	return r
}

// rereadAll reads the events that were left on the topic, as their queues run low.
func (b *backlog) rereadAll(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error {
		return b.await(ctx, func() (done bool) {
			for _, r := range b.planned {
				reads.Go(func() error { return b.refill(ctx, r) })
			}
			b.planned = nil
			return false
		})
	})
	return reads.Wait()
}

// refill waits until a reread has memory and a scan is free. It then carries out the reread that has waited longest,
// together with those that can share its scan. It may find that none is left.
func (b *backlog) refill(ctx context.Context, r *reread) error {
	if err := b.memory.admit(ctx, r); err != nil {
		return err
	}
	group, err := r.pool.beginScan(ctx, r)
	if err != nil {
		return err
	}
	if len(group) > 0 {
		err = b.scan(ctx, group)
	}
	r.pool.endScan(group)
	if len(group) == 0 {
		return nil
	}
	if errors.Is(err, errShortLog) || errors.Is(err, errNoSchemaYet) {
		err = task.Sleep(ctx, rereadRetryWait)
	}
	if err == nil {
		// Another node may have deferred these events, so this node's catalog may still lack their config.
		err = b.cfg.Catalog.Sync(ctx)
	}
	b.endRereads(group, err == nil)
	if err != nil {
		return fmt.Errorf("read deferred events of %s again: %w", group[0].queue.partition.id.Topic, err)
	}
	return nil
}

// endRereads hands the events to their queues.
func (b *backlog) endRereads(group []*reread, succeeded bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range group {
		q, p := r.queue, r.queue.partition
		q.rereading = false
		if !succeeded || p.leaving || p.truncations != r.truncations {
			b.memory.release(r.events)
		} else {
			q.events = append(q.events, r.events...)
			q.bytes += r.bytes
			b.setUnread(q, r.next, q.end)
			q.unreadBytes = r.nextBytes
		}
		b.reschedule(q)
	}
}

// sharesScan reports whether two rereads are so close in one partition that each would pass over the other's events.
func (r *reread) sharesScan(other *reread) bool {
	return r.queue.partition == other.queue.partition &&
		max(r.from-other.from, other.from-r.from) <= sharedScanOffsets
}

// scan copies the first reread's events while they fit in its room, and the others' that it passes on the way.
func (b *backlog) scan(ctx context.Context, group []*reread) error {
	first, open := group[0], map[string]*reread{}
	p, from := first.queue.partition.id, first.from
	for _, r := range group {
		open[r.queue.tenant], from = r, min(from, r.from)
	}
	passed, scannedTo := 0, from
	topic, waitsForSchema := b.cfg.Sources.Topic(p.Topic), false
	empty, lost, err := scanRange(ctx, b.cfg.Stream, p, from, first.end, func(record *stream.Record) bool {
		b.rereadBytes.Add(record.Bytes())
		if !topic.Ready(record) { // nothing says whose it is, so it cannot be passed
			waitsForSchema = true
			return false
		}
		var r *reread
		if !topic.IsTombstone(record) {
			r = open[b.cfg.tenantOf(record)]
		}
		if r != nil && r.from <= record.Offset && record.Offset < r.end && !b.memory.keepReread(r, record) {
			delete(open, r.queue.tenant)
			if r == first || record.Offset < first.from { // the way to the first could be long, and for nothing
				return false
			}
		}
		scannedTo = record.Offset + 1
		if r != first {
			passed += record.Bytes()
		}
		return passed <= maxPassedBytes
	})
	if empty {
		scannedTo = first.end
	}
	for _, r := range open {
		r.next = min(max(r.next, scannedTo), r.end)
		if r.next == r.from { // the scan ended before it
			r.nextBytes = r.firstBytes
		}
	}
	if lost > 0 {
		b.cfg.Logger.Error("the broker deleted records before the deferred events among them were routed; "+
			"raise the topic's retention", "topic", p.Topic, "partition", p.Index, "offset", from, "records", lost)
		b.lost.AddInt64(lost)
	}
	if err == nil && waitsForSchema && len(first.events) == 0 {
		return errNoSchemaYet
	}
	return err
}

// After these errors a reread waits for a moment, and is then planned again.
var (
	errShortLog    = errors.New("the broker is out of date or has lost records")
	errNoSchemaYet = errors.New("the schema of a record is being fetched")
)

// scanRange is Stream.Scan, and also reports what that passes over in silence. empty means that the range is known
// to hold no record. lost is how many of the range's first offsets retention has deleted. The error is errShortLog
// if no record was found, and the partition ends before the range does.
func scanRange(
	ctx context.Context, s stream.Stream, p stream.Partition, from, end int64, visit func(*stream.Record) (more bool),
) (empty bool, lost int64, err error) {
	first := end
	scan := func() error {
		return s.Scan(ctx, p, from, end, func(r *stream.Record) bool {
			first = min(first, r.Offset)
			return visit(r)
		})
	}
	err = scan()
	// Compaction and transactions leave gaps. But a scan also finds nothing if it hears of an
	// earlier end, from a broker that is out of date. So a gap counts only inside a known log.
	if err == nil && first == end {
		var ends stream.Offsets
		if ends, err = s.Ends(ctx, p.Topic); err != nil {
			return false, 0, err
		}
		if ends[p] < end {
			return false, 0, fmt.Errorf("partition %d of %s ends at offset %d, before %d: %w",
				p.Index, p.Topic, ends[p], end, errShortLog)
		}
		err = scan()
	}
	if err != nil || first == from {
		return false, 0, err
	}
	// Of all gaps, only those of retention move the log's start.
	starts, err := s.Starts(ctx, p.Topic)
	return first == end, max(0, min(starts[p], first)-from), err
}
