package intake

import (
	"cmp"
	"context"
	"maps"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/stream"
)

// checkpoint is what is committed for a partition.
type checkpoint struct {
	offset   int64           // of the first event that is not routed
	bookmark stream.Bookmark // zero unless tenants are behind
	// truncations tells equal offsets apart once the broker has given them to other records.
	truncations int
}

// deferredTenants is a bookmark's note, in JSON: the tenants with deferred events.
type deferredTenants map[string]deferredFrom

// deferredFrom is the offset to read a tenant's deferred events from, their number, and their size in KiB. It is an
// array because a bookmark's note has little room.
type deferredFrom [3]int64

func (d deferredFrom) offset() int64 { return d[0] }
func (d deferredFrom) events() int64 { return d[1] }
func (d deferredFrom) bytes() int64  { return d[2] << 10 }

func parseDeferredTenants(b stream.Bookmark) (tenants deferredTenants, ok bool) {
	err := json.Unmarshal([]byte(b.Note), &tenants)
	return tenants, err == nil
}

// checkpoint returns where another node would go on with the partition.
func (p *partition) checkpoint() checkpoint {
	queues := slices.SortedFunc(maps.Values(p.queues), func(a, b *queue) int { return cmp.Compare(a.position(), b.position()) })
	next, tenants, bytes := p.next, deferredTenants{}, len("{}")
	for _, q := range queues {
		from := deferredFrom{q.position(), q.waitingEvents, q.waitingBytes >> 10}
		entry, _ := json.Marshal(deferredTenants{q.tenant: from}) // of a string and numbers
		bytes += len(entry)
		if bytes > stream.MaxNoteBytes {
			// For the tenants that do not fit, the next reader goes on from an earlier offset, and repeats some events.
			next = q.position()
			break
		}
		tenants[q.tenant] = from
	}
	maps.DeleteFunc(tenants, func(_ string, from deferredFrom) bool { return from.offset() >= next })
	if len(tenants) == 0 {
		return checkpoint{offset: next, truncations: p.truncations}
	}
	note, _ := json.Marshal(tenants)
	bookmark := stream.Bookmark{Partition: p.id, Next: next, Note: string(note)}
	return checkpoint{queues[0].position(), bookmark, p.truncations}
}

// resume restores a partition's queues from its bookmark. Their events are then read from the topic again.
func (b *backlog) resume(bookmark stream.Bookmark) bool {
	tenants, ok := parseDeferredTenants(bookmark)
	if !ok {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.partitions[bookmark.Partition] != nil {
		return true
	}
	p := b.addPartition(bookmark.Partition, bookmark.Next)
	for tenant, from := range tenants {
		q := b.queueOf(p, tenant)
		q.waitingEvents, q.waitingBytes = from.events(), from.bytes()
		b.setUnread(q, from.offset(), bookmark.Next)
		b.reschedule(q)
	}
	p.committed = p.checkpoint()
	return true
}

// halt ends the work on some partitions, and waits for the turns that are under way.
func (b *backlog) halt(ctx context.Context, ids []stream.Partition) error {
	return b.await(ctx, func() (halted bool) {
		halted = true
		for _, id := range ids {
			if p := b.partitions[id]; p != nil {
				p.leaving = true
				halted = halted && !p.inTurn()
			}
		}
		return halted
	})
}

func (p *partition) inTurn() bool {
	for _, q := range p.queues {
		if q.inTurn {
			return true
		}
	}
	return false
}

// checkpoints is the intake's stream.Tracker. It commits the backlog's positions,
// once the deliveries before them are acknowledged.
type checkpoints struct {
	backlog *backlog
	writer  *writer
	work    context.Context // bounds the wait for the writer

	pending map[*partition]checkpoint // what Uncommitted last returned
}

// Uncommitted takes the checkpoints first and then flushes the writer, so that they
// cover no event whose deliveries are still on their way.
func (c *checkpoints) Uncommitted() stream.Progress {
	progress := stream.Progress{Offsets: stream.Offsets{}}
	c.pending = map[*partition]checkpoint{}
	c.backlog.mu.Lock()
	for _, p := range c.backlog.partitions {
		at := p.checkpoint()
		if at == p.committed {
			continue
		}
		c.pending[p], progress.Offsets[p.id] = at, at.offset
		if at.bookmark != (stream.Bookmark{}) {
			progress.Bookmarks = append(progress.Bookmarks, at.bookmark)
		}
	}
	c.backlog.mu.Unlock()
	if c.writer.flush(c.work) != nil {
		return stream.Progress{}
	}
	return progress
}

func (c *checkpoints) Confirm(stream.Progress) {
	for p, at := range c.pending {
		p.committed = at
	}
}

// revoked returns once this node will write no more deliveries of the partitions' events.
func (c *checkpoints) revoked(work context.Context, partitions []stream.Partition, _ bool) {
	if c.backlog.halt(work, partitions) == nil {
		_ = c.writer.flush(work) // it fails only when the intake is ending
	}
}

func (c *checkpoints) Forget(ids []stream.Partition) {
	b := c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		p := b.partitions[id]
		if p == nil || !p.leaving || p.inTurn() {
			continue // halt gave up, because the intake is ending; a worker may still have the partition
		}
		for _, q := range p.queues {
			b.remove(q, len(q.events))
			b.setUnread(q, 0, 0)
			b.drop(q)
		}
		delete(b.partitions, id)
	}
	b.signalChange()
}
