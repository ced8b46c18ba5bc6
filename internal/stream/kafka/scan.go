package kafka

import (
	"cmp"
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// Scan implements stream.Stream. It waits out transient faults, and for a transaction
// that is open in the range.
func (s *Stream) Scan(ctx context.Context, p stream.Partition, from, to int64, visit func(*stream.Record) bool) error {
	// Outside the log, the client would wait for records to come.
	starts, err := s.Starts(ctx, p.Topic)
	if err != nil {
		return err
	}
	ends, err := s.Ends(ctx, p.Topic)
	from, to = max(from, starts[p]), min(to, ends[p])
	if err != nil || from >= to {
		return err
	}
	r := s.newReader()
	begin := map[stream.Partition]kgo.Offset{p: kgo.NewOffset().At(from)}
	if err := r.start(kgo.ConsumePartitions(byTopic(begin))); err != nil {
		return err
	}
	defer r.Close()
	for from < to {
		if err := cmp.Or(context.Cause(s.life), ctx.Err(), r.err); err != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, auditInterval)
		r.fetch(waiting)
		silent := waiting.Err() != nil
		cancel()
		for i := range r.records {
			record := &r.records[i]
			if from <= record.Offset && record.Offset < to && !visit(record) {
				return nil
			}
		}
		// A marker, which fetch leaves out, may be all that shows that the range is passed.
		r.fetches.EachRecord(func(record *kgo.Record) { from = max(from, record.Offset+1) })
		if silent { // retention may have deleted the rest of the range, and no later record need come
			if starts, err = s.Starts(ctx, p.Topic); err != nil {
				return err
			}
			from = max(from, starts[p])
		}
	}
	return nil
}

// SkipGaps implements stream.Stream.
func (s *Stream) SkipGaps(ctx context.Context, from stream.Offsets) (stream.Offsets, error) {
	resumed, err := s.ResumeAt(ctx, from.Positions())
	if err != nil {
		return nil, err
	}
	defer resumed.Close()
	r, next, found := resumed.(*reader), maps.Clone(from), map[stream.Partition]bool{}
	for len(found) < len(from) && cmp.Or(s.life.Err(), ctx.Err(), r.err) == nil {
		r.fetch(ctx)
		r.fetches.EachRecord(func(record *kgo.Record) {
			switch p := (stream.Partition{Topic: record.Topic, Index: record.Partition}); {
			case found[p]:
			case record.Attrs.IsControl():
				next[p] = record.Offset + 1
			default:
				next[p], found[p] = record.Offset, true
				r.client.PauseFetchPartitions(map[string][]int32{p.Topic: {p.Index}})
			}
		})
	}
	return next, r.err
}
