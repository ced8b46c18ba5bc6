package intake

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
)

const (
	// A queue with less than readAheadBytes in memory reads up to rereadBytes more of its events.
	readAheadBytes = 1 << 20
	rereadBytes    = 4 << 20
	// maxPassedBytes of other tenants' records end a read, so that a sparse queue gives up its memory in time.
	maxPassedBytes = 64 << 20
)

// rereadAll reads the events that were left on the topic, as their queues run low.
func (b *backlog) rereadAll(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error {
		bytes := min(b.memory.partBytes, max(rereadBytes, int64(b.cfg.MaxEventBytes+stream.RecordOverheadBytes)))
		for {
			q, err := b.nextHungry(ctx)
			if err != nil {
				return err
			}
			if err := b.memory.reread.Acquire(ctx, bytes); err != nil {
				return err
			}
			reads.Go(func() error { return b.refill(ctx, q, bytes) })
		}
	})
	return reads.Wait()
}

func (b *backlog) nextHungry(ctx context.Context) (q *queue, err error) {
	err = b.await(ctx, func() bool {
		if len(b.hungry) > 0 {
			q, b.hungry[0] = b.hungry[0], nil
			b.hungry = b.hungry[1:]
		}
		return q != nil
	})
	return q, err
}

// refill reads a queue's next events into the memory that has been taken for them, and gives back the rest.
func (b *backlog) refill(ctx context.Context, q *queue, room int64) error {
	b.mu.Lock()
	p := q.partition
	from, end, rewinds, leaving := q.unread, q.end, p.rewinds, p.leaving
	b.mu.Unlock()

	var s scanned
	var err error
	if !leaving {
		s, err = b.scan(ctx, q, from, end, room)
	}
	b.memory.reread.Release(room - s.taken)
	if err == nil {
		// Another node may have read these first, so this one has yet to make sure of their config.
		err = b.cfg.Catalog.Sync(ctx)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	q.inRead = false
	if err != nil || p.leaving || p.rewinds != rewinds {
		b.memory.release(s.events)
	} else {
		q.events = append(q.events, s.events...)
		q.bytes += s.bytes
		p.moved = true
		b.setUnread(q, s.next, q.end)
	}
	if err != nil {
		return fmt.Errorf("read deferred events of %s again: %w", p.id.Topic, err)
	}
	b.review(q)
	return nil
}

// scanned is what one read has brought.
type scanned struct {
	events []*deferredEvent
	bytes  int64 // of the events
	taken  int64 // of the memory
	next   int64 // where the next read begins
}

func (b *backlog) scan(ctx context.Context, q *queue, from, end, room int64) (scanned, error) {
	s, first, passed := scanned{next: end}, end, 0
	err := b.cfg.Stream.Scan(ctx, q.partition.id, from, end, func(r *stream.Record) bool {
		first = min(first, r.Offset)
		own := r.Value != nil && b.cfg.tenantOf(r) == q.tenant
		fits := len(s.events) == 0 || s.taken+sizeOf(r) <= room
		if passed > maxPassedBytes || own && !fits {
			s.next = r.Offset
			return false
		}
		b.reread.Add(r.Bytes())
		if !own {
			passed += r.Bytes()
			return true
		}
		e := copyEvent(r)
		e.reread = min(sizeOf(r), room)
		s.events = append(s.events, e)
		s.bytes += sizeOf(r)
		s.taken += e.reread
		b.memory.used.Add(sizeOf(r))
		return true
	})
	if err == nil && first > from {
		err = b.reportLoss(ctx, q.partition.id, from, first)
	}
	return s, err
}

// reportLoss tells of deferred events that retention has deleted. Compaction and
// transactions leave gaps too, but do not move the log's start.
func (b *backlog) reportLoss(ctx context.Context, p stream.Partition, from, first int64) error {
	starts, err := b.cfg.Stream.Starts(ctx, p.Topic)
	if lost := min(starts[p], first) - from; err == nil && lost > 0 {
		b.cfg.Logger.Error("the broker deleted records before the deferred events among them were routed; raise the topic's retention",
			"topic", p.Topic, "partition", p.Index, "offset", from, "records", lost)
		b.lost.AddInt64(lost)
	}
	return err
}
