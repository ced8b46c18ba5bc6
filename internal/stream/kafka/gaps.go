package kafka

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// SkipGaps implements stream.Stream.
func (s *Stream) SkipGaps(ctx context.Context, from stream.Offsets) (stream.Offsets, error) {
	resumed, err := s.ResumeAt(ctx, from.Positions())
	if err != nil {
		return nil, err
	}
	defer resumed.Close()
	r, next, found := resumed.(*reader), maps.Clone(from), map[stream.Partition]bool{}
	for len(found) < len(from) && r.err == nil && ctx.Err() == nil && s.life.Err() == nil {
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
