package dispatch

import (
	"cmp"
	"slices"
	"sync"

	"hooklane/internal/stream"
	"hooklane/lanes"
)

// tracker knows how far each partition of a topic can be committed. It is safe
// for concurrent use.
type tracker struct {
	topic string

	mu         sync.Mutex
	partitions map[int32]*progress
}

type progress struct {
	open      []entry // by offset; the first is never settled
	settled   int     // of those in open
	next      int64   // after the last record read
	committed int64
}

type entry struct {
	offset  int64
	settled bool
}

func newTracker(topic string) *tracker {
	return &tracker{topic: topic, partitions: map[int32]*progress{}}
}

// read notes records in the order of the topic. Offsets may have gaps.
func (t *tracker) read(records []stream.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range records {
		r := &records[i]
		p := t.partitions[r.Partition]
		if p == nil {
			p = new(progress)
			t.partitions[r.Partition] = p
		}
		if r.Offset < p.next {
			p.rewind(r.Offset)
		}
		p.open, p.next = append(p.open, entry{offset: r.Offset}), r.Offset+1
	}
}

// rewind forgets the records from an offset on. A broker that has lost the end
// of its log gives their offsets to others, and open must stay sorted.
func (p *progress) rewind(offset int64) {
	p.open, p.settled = slices.DeleteFunc(p.open, func(e entry) bool { return e.settled || e.offset >= offset }), 0
}

func (t *tracker) settle(positions []lanes.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, at := range positions {
		if p := t.partitions[at.Partition]; p != nil {
			p.settle(at.Offset)
		}
	}
}

func (p *progress) settle(offset int64) {
	i, found := slices.BinarySearchFunc(p.open, offset, func(e entry, offset int64) int {
		return cmp.Compare(e.offset, offset)
	})
	if !found || p.open[i].settled {
		return
	}
	p.open[i].settled = true
	p.settled++
	for len(p.open) > 0 && p.open[0].settled {
		p.open = p.open[1:]
		p.settled--
	}
	// One receiver that hangs must not make the tracker remember all that came after it.
	if p.settled > len(p.open)/2 {
		p.open, p.settled = slices.DeleteFunc(p.open, func(e entry) bool { return e.settled }), 0
	}
}

// Uncommitted returns the offsets that have moved since they were last confirmed.
func (t *tracker) Uncommitted() stream.Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	offsets := stream.Offsets{}
	for index, p := range t.partitions {
		offset := p.next
		if len(p.open) > 0 {
			offset = p.open[0].offset
		}
		if offset != p.committed {
			offsets[stream.Partition{Topic: t.topic, Index: index}] = offset
		}
	}
	return stream.Progress{Offsets: offsets}
}

// Confirm takes the offsets that have been committed.
func (t *tracker) Confirm(stored stream.Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for partition, offset := range stored.Offsets {
		if p := t.partitions[partition.Index]; p != nil {
			p.committed = offset
		}
	}
}

// Forget drops partitions that have moved away.
func (t *tracker) Forget(partitions []stream.Partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range partitions {
		delete(t.partitions, p.Index)
	}
}
