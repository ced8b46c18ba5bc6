package local

import (
	"context"
	"maps"
	"math"

	"hooklane/internal/stream"
)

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
		if t = *view; p.Index < 0 || p.Index >= t.partitions {
			to = from
			return nil
		}
		to = min(to, t.ends[p.Index])
		first, err = t.firstUnread(s.db, t.next, func(m mark) bool { return m.ends[p.Index] <= from })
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
	return scan(s.db, between(t.id, first, t.next), func(_, run []byte) (more bool, err error) {
		if records, err = decodeRun(records[:0], run, t.name, all); err != nil {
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
