package local

import (
	"context"
	"slices"
	"sync/atomic"

	"hooklane/internal/stream"
)

// pollBytes is shared by a reader's topics, each of which may exceed its part by a run.
const pollBytes = 2 << 20

// cursor is a reader's place in one topic.
type cursor struct {
	topic  *topic
	from   offsets // records before these are skipped
	run    uint64  // the next to read; written under Stream.mu
	reader *reader
}

type reader struct {
	s       *Stream
	cursors []*cursor
	wake    chan struct{}
	paused  atomic.Bool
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
	run := t.firstRun()
	if start == stream.AtEnd {
		run = t.next
	}
	r := newReader(s)
	r.addLocked(t, run, make(offsets, t.partitions))
	return r, nil
}

func (t *topic) firstRun() uint64 {
	if t.compact {
		return 1
	}
	return t.floor
}

func newReader(s *Stream) *reader { return &reader{s: s, wake: make(chan struct{}, 1)} }

func (r *reader) addLocked(t *topic, run uint64, from offsets) {
	c := &cursor{topic: t, from: from, run: run, reader: r}
	r.cursors = append(r.cursors, c)
	t.cursors[c] = true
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
		if r.records, r.buffer = r.records[:0], r.buffer[:0]; cap(r.buffer) > 2*pollBytes {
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
		case <-r.s.closing:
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
	if r.paused.Load() {
		return false, nil
	}
	for _, c := range r.cursors {
		r.s.mu.Lock()
		end := c.topic.next
		r.s.mu.Unlock()
		if c.run == end {
			continue
		}
		if end, err = r.read(c, end); err != nil {
			return false, err
		}
		r.s.mu.Lock()
		c.run, moved = end, true
		r.s.mu.Unlock()
	}
	return moved, nil
}

// read takes runs up to end or to the topic's part of a poll, and returns where it stopped.
func (r *reader) read(c *cursor, end uint64) (uint64, error) {
	limit := len(r.buffer) + pollBytes/len(r.cursors)
	err := scan(r.s.db, between(c.topic.id, c.run, end), func(key, run []byte) (more bool, err error) {
		start := len(r.buffer)
		r.buffer = append(r.buffer, run...)
		r.records, err = decodeRun(r.records, slices.Clip(r.buffer[start:]), c.topic.name, c.from)
		if more = len(r.buffer) < limit; !more {
			end = runNumber(key) + 1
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
