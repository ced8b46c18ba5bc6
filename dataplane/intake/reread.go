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
	// lightCost is about the most work that one reread may bring into the reserve pool.
	lightCost = 8 << 20
	// shortLogWait is the pause before another try, when a broker says that the log ends before a queue's events.
	shortLogWait = time.Second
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

// refill carries out a reread, and hands the events to their queue.
func (b *backlog) refill(ctx context.Context, r *reread) error {
	err := b.fetch(ctx, r)
	if err == nil {
		// Another node may have deferred these events, so this node's catalog may still lack their config.
		err = b.cfg.Catalog.Sync(ctx)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	q, p := r.queue, r.queue.partition
	q.rereading = false
	if err != nil || p.leaving || p.truncations != r.truncations {
		b.memory.release(r.events)
	} else {
		q.events = append(q.events, r.events...)
		q.bytes += r.bytes
		b.setUnread(q, r.next, q.end)
		q.unreadBytes = r.nextBytes
	}
	if err != nil {
		return fmt.Errorf("read deferred events of %s again: %w", p.id.Topic, err)
	}
	b.reschedule(q)
	return nil
}

func (b *backlog) fetch(ctx context.Context, r *reread) error {
	if err := b.memory.admit(ctx, r); err != nil {
		return err
	}
	defer func() { r.pool.bytes.Release(r.room - r.taken) }()

	err := b.scan(ctx, r)
	if errors.Is(err, errShortLog) {
		return task.Sleep(ctx, shortLogWait)
	}
	return err
}

// scan copies the queue's events while they fit in the reread's room.
func (b *backlog) scan(ctx context.Context, r *reread) error {
	if err := r.pool.scans.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.pool.scans.Release(1)

	p, passed := r.queue.partition.id, 0
	empty, lost, err := scanRange(ctx, b.cfg.Stream, p, r.from, r.end, func(record *stream.Record) bool {
		b.rereadBytes.Add(record.Bytes())
		if record.Value == nil || b.cfg.tenantOf(record) != r.queue.tenant {
			r.next = record.Offset + 1
			passed += record.Bytes()
			return passed <= maxPassedBytes
		}
		return b.memory.keepReread(r, record)
	})
	if empty {
		r.next = r.end
	}
	if lost > 0 {
		b.cfg.Logger.Error("the broker deleted records before the deferred events among them were routed; "+
			"raise the topic's retention", "topic", p.Topic, "partition", p.Index, "offset", r.from, "records", lost)
		b.lost.AddInt64(lost)
	}
	return err
}

var errShortLog = errors.New("the broker is out of date or has lost records")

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
