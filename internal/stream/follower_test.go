package stream_test

import (
	"context"
	"testing"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// truncated first reports ends that its log no longer reaches, as a leader does that then loses its last records.
type truncated struct {
	stream.Stream
	lost int64
}

func (s *truncated) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	ends, err := s.Stream.Ends(ctx, topic)
	ends[stream.Partition{Topic: topic}] += s.lost
	s.lost = 0
	return ends, err
}

func TestReadToEndDoesNotWaitForRecordsThatWereLost(t *testing.T) {
	t.Parallel()
	s, names := streamtest.Local(t)
	must(t, s.Produce(t.Context(), streamtest.Numbered(names.Config, 0, 3)))
	visits := 0
	must(t, stream.ReadToEnd(t.Context(), &truncated{s, 2}, names.Config, func(*stream.Record) error {
		visits++
		return nil
	}))
	if visits != 3 {
		t.Errorf("visited %d of 3 records", visits)
	}
}
