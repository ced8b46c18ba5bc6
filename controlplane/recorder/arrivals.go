package recorder

import (
	"context"
	"maps"
	"sync"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	arrivalsInterval = 30 * time.Second
	arrivalsTimeout  = 5 * time.Second
)

// arrivals tells a record that was just written with an old timestamp from a record that has waited
// for the recorder. It notes where the topics end: what lies past an end was written afterwards.
type arrivals struct {
	stream stream.Stream
	topics []string

	mu sync.Mutex
	// The newer measurement is of no use for the records that were on their way when it was noted.
	newer, older topicEnds
}

// topicEnds is where partitions ended at a time or soon after.
type topicEnds struct {
	at      model.Millis
	offsets stream.Offsets
}

// note skips a topic that does not answer, whose records then go by their timestamps.
func (a *arrivals) note(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, arrivalsTimeout)
	defer cancel()
	ends := topicEnds{at: model.MillisOf(time.Now()), offsets: stream.Offsets{}}
	for _, topic := range a.topics {
		if offsets, err := a.stream.Ends(ctx, topic); err == nil {
			maps.Copy(ends.offsets, offsets)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.newer, a.older = ends, a.newer
}

// writtenAfter returns a recent time at which a record was not yet on its topic, or false if none is known.
func (a *arrivals) writtenAfter(r *stream.Record) (model.Millis, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ends := range []topicEnds{a.newer, a.older} {
		if end, found := ends.offsets[r.TopicPartition()]; found && r.Offset >= end {
			return ends.at, true
		}
	}
	return 0, false
}
