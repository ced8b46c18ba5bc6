package intake

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"hooklane/internal/stream"
)

const (
	eventOverheadBytes = 512
	// decodedPerByte is about how much memory each byte of an event takes once it is decoded for a filter.
	decodedPerByte = 24
)

// deferredEvent is a copy of a record, and how far it has been expanded.
type deferredEvent struct {
	record    stream.Record
	expansion *expansion // nil until it is opened

	// position is the offset to read the event from again. It is the record's offset, unless the log was truncated.
	position int64

	pool    *readPool // the pool that it was reread into; nil if a reader copied it
	taken   int64     // the bytes that it holds of pool
	decoded int64     // the bytes that it holds of memory.decoded
}

func sizeOf(r *stream.Record) int64 { return int64(r.Bytes()) + eventOverheadBytes }

func copyEvent(r *stream.Record) *deferredEvent {
	return &deferredEvent{record: r.Clone(), position: r.Offset}
}

// memory divides Config.MemoryBytes in three parts, for copies, decoded events and rereads, so that no use can starve
// another.
type memory struct {
	partBytes int64
	copied    atomic.Int64        // the readers wait while this is over partBytes
	decoded   *semaphore.Weighted // nothing waits for this

	// These two pools share the part for rereads. A flood's events keep their memory until they have had their turns,
	// which can take minutes. So some memory is reserved for the rereads that are little work.
	reads, reserve *readPool

	used atomic.Int64
}

// readPool serves rereads in the order in which they come.
type readPool struct {
	size  int64
	bytes *semaphore.Weighted
	scans *semaphore.Weighted // bounded, since each scan has its own connection and buffers

	mu      sync.Mutex
	waiting []*reread // they have their room, and wait for a scan
}

func newReadPool(size int64) *readPool {
	const maxScans = 2
	return &readPool{size: size, bytes: semaphore.NewWeighted(size), scans: semaphore.NewWeighted(maxScans)}
}

// beginScan adds a reread to those that wait. Once a scan is free, it returns the first of them, if any is left, and
// those that can share its scan. Unless there is an error, the caller must then call endScan.
func (p *readPool) beginScan(ctx context.Context, r *reread) (group []*reread, _ error) {
	p.mu.Lock()
	p.waiting = append(p.waiting, r)
	p.mu.Unlock()
	if err := p.scans.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, func(r *reread) bool {
		joins := len(group) == 0 || group[0].sharesScan(r)
		if joins {
			group = append(group, r)
		}
		return joins
	})
	return group, nil
}

// endScan frees the scan, and the room that the rereads have not filled.
func (p *readPool) endScan(group []*reread) {
	p.scans.Release(1)
	for _, r := range group {
		p.bytes.Release(r.room - r.taken)
	}
}

func newMemory(bytes int64) *memory {
	part := bytes / 3
	return &memory{
		partBytes: part, decoded: semaphore.NewWeighted(part),
		reads: newReadPool(part - part/4), reserve: newReadPool(part / 4),
	}
}

// admit waits until a reread has room. An event that is larger than a pool takes the whole pool.
func (m *memory) admit(ctx context.Context, r *reread) error {
	r.pool, r.room = m.reads, min(max(r.firstBytes, r.wantBytes), m.reads.size)
	if r.pool.bytes.TryAcquire(r.room) {
		return nil
	}
	if r.lightEvents > 0 {
		r.pool, r.room = m.reserve, min(max(r.firstBytes, minReadBytes), m.reserve.size)
	}
	return r.pool.bytes.Acquire(ctx, r.room)
}

// keepReread adds a copy of a record to a reread, and reports whether there was room for the copy.
func (m *memory) keepReread(r *reread, record *stream.Record) bool {
	size := sizeOf(record)
	taken := min(size, r.pool.size)
	if r.taken+taken > r.room || r.pool == m.reserve && len(r.events) == r.lightEvents {
		r.next, r.nextBytes = record.Offset, size
		return false
	}
	e := copyEvent(record)
	e.pool, e.taken = r.pool, taken
	r.events = append(r.events, e)
	r.bytes += size
	r.taken += taken
	r.next = record.Offset + 1
	m.used.Add(size)
	return true
}

// keepDecoded reports whether an event may stay decoded until it is released.
func (m *memory) keepDecoded(e *deferredEvent) bool {
	if e.decoded > 0 {
		return true
	}
	bytes := min(m.partBytes, decodedPerByte*int64(e.expansion.bytes()+eventOverheadBytes))
	if !m.decoded.TryAcquire(bytes) {
		return false
	}
	e.decoded = bytes
	m.used.Add(bytes)
	return true
}

func (m *memory) keepCopy(r *stream.Record) *deferredEvent {
	m.copied.Add(sizeOf(r))
	m.used.Add(sizeOf(r))
	return copyEvent(r)
}

func (m *memory) release(events []*deferredEvent) {
	for _, e := range events {
		if e.pool != nil {
			e.pool.bytes.Release(e.taken)
		} else {
			m.copied.Add(-sizeOf(&e.record))
		}
		if e.decoded > 0 {
			m.decoded.Release(e.decoded)
		}
		m.used.Add(-sizeOf(&e.record) - e.decoded)
	}
}
