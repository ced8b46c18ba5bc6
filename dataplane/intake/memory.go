package intake

import (
	"bytes"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"hooklane/internal/stream"
)

const (
	eventOverheadBytes = 512
	// decodedPerByte is about what an event takes once it is decoded for a filter.
	decodedPerByte = 24
)

// deferredEvent is a copy of a record, and how far it has been expanded.
type deferredEvent struct {
	record    stream.Record
	expansion *expansion // nil until it is opened

	// position is where to read again for it. That is its offset, unless the broker has lost the end of its log.
	position int64

	// What it holds of those parts of the memory. Without the first, it counts among the copies.
	reread, decoded int64
}

func sizeOf(r *stream.Record) int64 { return int64(r.Bytes()) + eventOverheadBytes }

func copyEvent(r *stream.Record) *deferredEvent {
	e := &deferredEvent{record: *r, position: r.Offset}
	e.record.Key, e.record.Value, e.record.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, h := range r.Headers {
		e.record.Headers = append(e.record.Headers, stream.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return e
}

// memory divides Config.MemoryBytes in three, so that no use can starve another.
type memory struct {
	partBytes int64
	copied    atomic.Int64        // by the readers, who wait while it is over its part
	reread    *semaphore.Weighted // taken before a read
	decoded   *semaphore.Weighted // taken only if it is free

	used atomic.Int64
}

func newMemory(bytes int64) *memory {
	part := bytes / 3
	return &memory{partBytes: part, reread: semaphore.NewWeighted(part), decoded: semaphore.NewWeighted(part)}
}

// keepDecoded reports whether an event may keep its forms until it is released.
func (m *memory) keepDecoded(e *deferredEvent) bool {
	if e.decoded > 0 {
		return true
	}
	bytes := min(m.partBytes, decodedPerByte*sizeOf(&e.record))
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
		if e.reread > 0 {
			m.reread.Release(e.reread)
		} else {
			m.copied.Add(-sizeOf(&e.record))
		}
		if e.decoded > 0 {
			m.decoded.Release(e.decoded)
		}
		m.used.Add(-sizeOf(&e.record) - e.decoded)
	}
}
