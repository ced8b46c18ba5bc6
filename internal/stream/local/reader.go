package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"hooklane/internal/stream"
)

// pollBytes is shared by a reader's topics, each of which may exceed its part by a chunk.
const pollBytes = 2 << 20

// cursor is a reader's place in one topic.
type cursor struct {
	topic *topic
	from  offsets // records before these are skipped
	chunk uint64  // the next to read; written under Stream.mu
}

type reader struct {
	s       *Stream
	cursors []*cursor
	wake    chan struct{}
	paused  atomic.Pointer[[]string] // the topics that are not read; nil at first
	closed  bool

	records []stream.Record
	buffer  []byte // what the records point into
}

// Follow implements stream.Stream.
func (s *Stream) Follow(_ context.Context, topic string, start stream.Start) (stream.Reader, error) {
	s.admin.Lock()
	defer s.admin.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.topicLocked(topic)
	if err != nil {
		return nil, err
	}
	c := &cursor{topic: t, from: make(offsets, t.partitions), chunk: t.firstChunk()}
	if start == stream.AtEnd {
		c.chunk = t.next
	}
	t.cursors[c] = newReader(s, c)
	return t.cursors[c], nil
}

// ResumeAt implements stream.Stream. It reads a partition that has no position from its beginning.
func (s *Stream) ResumeAt(_ context.Context, from stream.Positions) (stream.Reader, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	s.admin.Lock()
	defer s.admin.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	cursors := map[*topic]*cursor{}
	for p, at := range from {
		t, err := s.topicLocked(p.Topic)
		if err != nil || p.Index < 0 || p.Index >= t.partitions {
			return nil, cmp.Or(err, fmt.Errorf("topic %s has no partition %d", p.Topic, p.Index))
		}
		if cursors[t] == nil {
			cursors[t] = &cursor{topic: t, from: make(offsets, t.partitions), chunk: t.next}
		}
		cursors[t].from[p.Index] = at.Offset
	}
	r := newReader(s, slices.Collect(maps.Values(cursors))...)
	for t, c := range cursors {
		t.cursors[c] = r
	}
	s.mu.Unlock() // for the search, which reads the disk
	defer s.mu.Lock()
	for t, c := range cursors {
		var err error
		if c.chunk, err = t.firstUnread(s.db, c.chunk, func(at watermark) bool { return c.from.covers(at.ends) }); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

func (t *topic) firstChunk() uint64 {
	if t.compact {
		return 1
	}
	return t.floor
}

func newReader(s *Stream, cursors ...*cursor) *reader {
	return &reader{s: s, cursors: cursors, wake: make(chan struct{}, 1)}
}

// notify wakes the reader if it is waiting in Poll.
func (r *reader) notify() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *reader) Poll(ctx context.Context) ([]stream.Record, error) {
	if r.closed {
		return nil, stream.ErrClosed
	}
	for ctx.Err() == nil {
		clear(r.records)
		r.records, r.buffer = r.records[:0], r.buffer[:0]
		if cap(r.buffer) > 2*pollBytes {
			r.buffer = nil
		}
		moved, err := r.fill()
		switch {
		case err != nil:
			return nil, err
		case len(r.records) > 0:
			return r.records, nil
		case moved:
			continue
		}
		select {
		case <-r.wake:
		case <-ctx.Done():
		case <-r.s.life.Done():
		}
	}
	return nil, ctx.Err()
}

// fill reads from each topic, and reports whether any had something new.
func (r *reader) fill() (moved bool, err error) {
	if err := r.s.enter(); err != nil {
		return false, err
	}
	defer r.s.leave()
	paused := r.paused.Load()
	for _, c := range r.cursors {
		r.s.mu.Lock()
		end := c.topic.next
		r.s.mu.Unlock()
		if c.chunk == end || paused != nil && slices.Contains(*paused, c.topic.name) {
			continue
		}
		if end, err = r.read(c, end); err != nil {
			return false, err
		}
		r.s.mu.Lock()
		c.chunk, moved = end, true
		r.s.mu.Unlock()
	}
	return moved, nil
}

// read takes chunks up to end or to the topic's part of a poll, and returns where it stopped.
func (r *reader) read(c *cursor, end uint64) (uint64, error) {
	limit := len(r.buffer) + pollBytes/len(r.cursors)
	err := scan(r.s.db, between(c.topic.id, c.chunk, end), func(key, chunk []byte) (more bool, err error) {
		start := len(r.buffer)
		r.buffer = append(r.buffer, chunk...)
		r.records, err = decodeChunk(r.records, slices.Clip(r.buffer[start:]), c.topic.name, c.from)
		more = len(r.buffer) < limit
		if !more {
			end = chunkNumber(key) + 1
		}
		return more, err
	})
	return end, err
}

func (r *reader) Close() error {
	r.closed = true
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	for _, c := range r.cursors {
		delete(c.topic.cursors, c)
	}
	return nil
}

// Starts implements stream.Stream.
func (s *Stream) Starts(_ context.Context, name string) (stream.Offsets, error) {
	var first offsets
	err := s.inspect(name, func(t *topic) error {
		first = make(offsets, t.partitions)
		return t.trimmed(s.db, first)
	})
	return first.of(name), err
}

// Scan implements stream.Stream.
func (s *Stream) Scan(ctx context.Context, p stream.Partition, from, to int64, visit func(*stream.Record) bool) error {
	var t topic
	var first uint64
	err := s.inspect(p.Topic, func(view *topic) (err error) {
		t = *view
		if p.Index < 0 || p.Index >= t.partitions {
			to = from
			return nil
		}
		to = min(to, t.ends[p.Index])
		first, err = t.firstUnread(s.db, t.next, func(m watermark) bool { return m.ends[p.Index] <= from })
		return err
	})
	if err != nil || from >= to {
		return err
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	var records []stream.Record
	all := make(offsets, t.partitions)
	return scan(s.db, between(t.id, first, t.next), func(_, chunk []byte) (more bool, err error) {
		if records, err = decodeChunk(records[:0], chunk, t.name, all); err != nil {
			return false, err
		}
		for i := range records {
			r := &records[i]
			if r.Partition != p.Index || r.Offset < from {
				continue
			}
			if r.Offset >= to || !visit(r) || r.Offset == to-1 {
				return false, nil
			}
		}
		return true, ctx.Err()
	})
}

// SkipGaps implements stream.Stream. Only a compacted topic has gaps, since there are no transactions.
func (s *Stream) SkipGaps(ctx context.Context, from stream.Offsets) (stream.Offsets, error) {
	next := maps.Clone(from)
	for p, offset := range from {
		err := s.Scan(ctx, p, offset, math.MaxInt64, func(r *stream.Record) bool {
			next[p] = r.Offset
			return false
		})
		if err != nil && ctx.Err() == nil {
			return nil, err
		}
	}
	return next, nil
}

// inspect calls look with a copy of a topic's state, while nothing is trimmed.
func (s *Stream) inspect(name string, look func(*topic) error) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	s.admin.Lock()
	defer s.admin.Unlock()
	s.mu.Lock()
	t, err := s.topicLocked(name)
	var copied topic
	if err == nil {
		copied = *t
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return look(&copied)
}
