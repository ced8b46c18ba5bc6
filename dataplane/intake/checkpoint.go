package intake

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"hooklane/internal/stream"
)

// checkpoint is what is committed for a partition.
type checkpoint struct {
	offset   int64           // of the first event that is not routed
	bookmark stream.Bookmark // zero unless tenants are behind
}

// behind is a bookmark's note, in JSON: the tenants with deferred events.
type behind map[string]deferredFrom

// deferredFrom is the offset to read a tenant's events from, their number, and their KiB. It is an array because notes are small.
type deferredFrom [3]int64

func (d deferredFrom) offset() int64 { return d[0] }
func (d deferredFrom) events() int64 { return d[1] }
func (d deferredFrom) bytes() int64  { return d[2] << 10 }

func parseBehind(b stream.Bookmark) (tenants behind, ok bool) {
	err := json.Unmarshal([]byte(b.Note), &tenants)
	return tenants, err == nil
}

// checkpoint returns where another node would go on with the partition.
func (p *partition) checkpoint() checkpoint {
	queues := slices.SortedFunc(maps.Values(p.queues), func(a, b *queue) int { return cmp.Compare(a.position(), b.position()) })
	next, tenants, bytes := p.next, behind{}, len("{}")
	for _, q := range queues {
		from := deferredFrom{q.position(), q.waitingEvents, q.waitingBytes >> 10}
		entry, _ := json.Marshal(behind{q.tenant: from}) // of a string and numbers
		if bytes += len(entry); bytes > stream.MaxNoteBytes {
			// For the tenants that do not fit, the next reader goes on from an earlier offset, and repeats some events.
			next = q.position()
			break
		}
		tenants[q.tenant] = from
	}
	maps.DeleteFunc(tenants, func(_ string, from deferredFrom) bool { return from.offset() >= next })
	if len(tenants) == 0 {
		return checkpoint{offset: next}
	}
	note, _ := json.Marshal(tenants)
	return checkpoint{queues[0].position(), stream.Bookmark{Partition: p.id, Next: next, Note: string(note)}}
}

// resume is the group's Resume.
func (b *backlog) resume(bookmark stream.Bookmark) bool {
	tenants, ok := parseBehind(bookmark)
	if !ok {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.partitions[bookmark.Partition] != nil {
		return true
	}
	p := &partition{id: bookmark.Partition, next: bookmark.Next, queues: map[string]*queue{}}
	b.partitions[p.id] = p
	for tenant, from := range tenants {
		q := b.queueOf(p, tenant)
		q.waitingEvents, q.waitingBytes = from.events(), from.bytes()
		b.setUnread(q, from.offset(), bookmark.Next)
		b.review(q)
	}
	return true
}

// checkpoints returns those of the partitions that have moved. They hold once the writer has been flushed.
func (b *backlog) checkpoints() map[stream.Partition]checkpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	moved := map[stream.Partition]checkpoint{}
	for id, p := range b.partitions {
		if p.moved {
			moved[id], p.moved = p.checkpoint(), false
		}
	}
	return moved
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

// forget drops partitions that have been halted.
func (b *backlog) forget(ids []stream.Partition) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		if p := b.partitions[id]; p != nil {
			for _, q := range p.queues {
				b.remove(q, len(q.events))
				b.setUnread(q, 0, 0)
				b.drop(q)
			}
			delete(b.partitions, id)
		}
	}
	b.announce()
}

// checkpoints commits the backlog's positions, once the deliveries before them are acknowledged.
type checkpoints struct {
	backlog   *backlog
	writer    *writer
	committer stream.Committer

	// settling is held from taking checkpoints to storing them, so that none outlives its partition.
	settling sync.Mutex

	mu      sync.Mutex
	settled map[stream.Partition]checkpoint // and not committed yet
}

func newCheckpoints(b *backlog, w *writer, log *slog.Logger) *checkpoints {
	c := &checkpoints{backlog: b, writer: w, settled: map[stream.Partition]checkpoint{}}
	c.committer = stream.Committer{
		Uncommitted: c.uncommitted, Confirm: c.confirm, Forget: c.forget,
		Failed: func(err error) { log.Warn("could not commit events", "error", err) },
	}
	return c
}

func (c *checkpoints) commit(ctx, work context.Context, member stream.Member) {
	c.settling.Lock()
	c.settle(work)
	c.settling.Unlock()
	c.committer.Commit(ctx, member)
}

// revoke is the group's Revoked. Once it returns, this node writes no delivery of the partitions' events.
func (c *checkpoints) revoke(work context.Context, member stream.Member, partitions []stream.Partition, lost bool) {
	c.settling.Lock()
	defer c.settling.Unlock()
	if c.backlog.halt(work, partitions) != nil {
		return // the intake is ending, and a worker may still have them
	}
	c.settle(work)
	c.backlog.forget(partitions)
	c.committer.Revoke(work, member, partitions, lost)
}

// settle stores nothing if work ends first.
func (c *checkpoints) settle(work context.Context) {
	moved := c.backlog.checkpoints()
	if c.writer.flush(work) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.settled, moved)
}

func (c *checkpoints) uncommitted() stream.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	progress := stream.Progress{Offsets: stream.Offsets{}}
	for p, at := range c.settled {
		progress.Offsets[p] = at.offset
		if at.bookmark != (stream.Bookmark{}) {
			progress.Bookmarks = append(progress.Bookmarks, at.bookmark)
		}
	}
	return progress
}

// confirm keeps the checkpoints that have moved on while the commit was under way.
func (c *checkpoints) confirm(stored stream.Progress) {
	bookmarks := map[stream.Partition]stream.Bookmark{}
	for _, b := range stored.Bookmarks {
		bookmarks[b.Partition] = b
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, offset := range stored.Offsets {
		if c.settled[p] == (checkpoint{offset, bookmarks[p]}) {
			delete(c.settled, p)
		}
	}
}

func (c *checkpoints) forget(partitions []stream.Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range partitions {
		delete(c.settled, p)
	}
}
