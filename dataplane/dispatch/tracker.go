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
	open    []entry // by offset; the first is never settled
	settled int     // of those in open
	next    int64   // after the last record read
	read    age

	// lastSettled has the highest settled offset of the endpoints in open, and of some others.
	lastSettled map[keyHash]int64
	resumed     *noteReader // nil unless the records of a former reader's note are being read again

	committed int64
	bookmark  stream.Bookmark // of that commit
}

type entry struct {
	offset   int64
	endpoint keyHash
	settled  bool
}

func newTracker(topic string) *tracker {
	return &tracker{topic: topic, partitions: map[int32]*progress{}}
}

func (t *tracker) progressOf(partition int32) *progress {
	p := t.partitions[partition]
	if p == nil {
		p = &progress{lastSettled: map[keyHash]int64{}}
		t.partitions[partition] = p
	}
	return p
}

// resume takes the bookmark of a partition's commit. Reading must still begin at the commit, so it returns false.
func (t *tracker) resume(b stream.Bookmark) (taken bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.progressOf(b.Partition.Index); p.next == 0 {
		p.resumed = readNote(b)
	}
	return false
}

// read notes records in the order of the topic, and appends to unsettled those that a former reader had not settled.
// Offsets may have gaps.
func (t *tracker) read(unsettled []*stream.Record, records []stream.Record) []*stream.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range records {
		r := &records[i]
		p := t.progressOf(r.Partition)
		if r.Offset < p.next {
			p.rewind(r.Offset)
		}
		p.next, p.read = r.Offset+1, p.read.with(r)
		if p.wasSettled(r) {
			p.lastSettled[hashOf(r)] = r.Offset
			continue
		}
		p.open = append(p.open, entry{offset: r.Offset, endpoint: hashOf(r)})
		unsettled = append(unsettled, r)
	}
	return unsettled
}

func (p *progress) wasSettled(r *stream.Record) bool {
	note := p.resumed
	if note == nil || !note.covers(r) {
		p.resumed = nil
		return false
	}
	if r.Offset == note.next-1 {
		p.resumed = nil
	}
	return note.settled(r)
}

// rewind forgets the records from an offset on. A broker that has lost the end
// of its log gives their offsets to others, and open must stay sorted.
func (p *progress) rewind(offset int64) {
	p.open, p.settled = slices.DeleteFunc(p.open, func(e entry) bool { return e.settled || e.offset >= offset }), 0
	p.resumed = nil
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
	endpoint := p.open[i].endpoint
	p.lastSettled[endpoint] = max(p.lastSettled[endpoint], offset)
	for len(p.open) > 0 && p.open[0].settled {
		p.open = p.open[1:]
		p.settled--
	}
	// One receiver that hangs must not make the tracker remember all that came after it.
	if p.settled > len(p.open)/2 {
		p.open, p.settled = slices.DeleteFunc(p.open, func(e entry) bool { return e.settled }), 0
	}
}

// Uncommitted returns the offsets and the bookmarks that have changed since they were last confirmed.
func (t *tracker) Uncommitted() stream.Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed := stream.Progress{Offsets: stream.Offsets{}}
	for index, p := range t.partitions {
		if p.resumed != nil || p.next == 0 { // the commit that is there knows more
			continue
		}
		id := stream.Partition{Topic: t.topic, Index: index}
		offset, bookmark := p.checkpoint(id)
		if offset == p.committed && bookmark == p.bookmark {
			continue
		}
		changed.Offsets[id] = offset
		if bookmark.Note != "" {
			changed.Bookmarks = append(changed.Bookmarks, bookmark)
		}
	}
	return changed
}

// checkpoint returns what to commit. The bookmark is zero if all that was read is settled.
func (p *progress) checkpoint(id stream.Partition) (int64, stream.Bookmark) {
	if len(p.open) == 0 {
		clear(p.lastSettled)
		return p.next, stream.Bookmark{}
	}
	var note noteWriter
	next, listedWithLater, stillOpen := p.next, map[keyHash]bool{}, map[keyHash]int64{}
	for _, e := range p.open {
		if e.settled || listedWithLater[e.endpoint] {
			continue
		}
		last := p.lastSettled[e.endpoint]
		stillOpen[e.endpoint], listedWithLater[e.endpoint] = last, e.offset >= last
		if !note.add(listing{offset: e.offset, andLater: e.offset >= last}) {
			next = min(next, e.offset)
		}
	}
	p.lastSettled = stillOpen
	return p.open[0].offset, stream.Bookmark{Partition: id, Next: next, Note: note.note(p.read)}
}

// Confirm takes the offsets and the bookmarks that have been committed.
func (t *tracker) Confirm(stored stream.Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for partition, offset := range stored.Offsets {
		if p := t.partitions[partition.Index]; p != nil {
			p.committed, p.bookmark = offset, stream.Bookmark{}
		}
	}
	for _, b := range stored.Bookmarks {
		if p := t.partitions[b.Partition.Index]; p != nil {
			p.bookmark = b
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
