package registry

import (
	"context"
	"errors"
	"math"
	"testing"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// truncated is a stream whose topic loses its last record after the first look at its end.
type truncated struct {
	stream.Stream
	looked bool
}

func (s *truncated) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	if _, limited := ctx.Deadline(); limited {
		return nil, errors.New("a longer outage of the brokers would end the process")
	}
	ends, err := s.Stream.Ends(ctx, topic)
	if err == nil && !s.looked {
		s.looked = true
		ends[stream.Partition{Topic: topic}]++
	}
	return ends, err
}

func TestAScanWaitsForBrokersButNotForRecordsThatAreGone(t *testing.T) {
	t.Parallel()
	s, names := streamtest.Local(t)
	r := &Registry{cfg: Config{Stream: &truncated{Stream: s}, Names: names}}
	must(t, r.readTopic(t.Context(), new(topicState), math.MaxInt64, nil))
}
