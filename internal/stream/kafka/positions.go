package kafka

import (
	"log/slog"
	"sync"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// positions knows where each partition should go on. The client leaves an offset
// that is out of range without telling us, so the jump is the only sign.
type positions struct {
	log     *slog.Logger
	skipped *metrics.Counter
	rewinds *metrics.Counter

	mu   sync.Mutex
	next stream.Offsets // missing or negative where any offset will do
}

func newPositions(log *slog.Logger, set *metrics.Set) *positions {
	return &positions{
		log:     log,
		skipped: set.GetOrCreateCounter("hooklane_stream_skipped_records_total"),
		rewinds: set.GetOrCreateCounter("hooklane_stream_rewinds_total"),
		next:    stream.Offsets{},
	}
}

func (ps *positions) set(p stream.Partition, next int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.next[p] = next
}

// advance takes a fetch that has records.
func (ps *positions) advance(f kgo.FetchTopicPartition) {
	p := stream.Partition{Topic: f.Topic, Index: f.Partition}
	ps.mu.Lock()
	expected, known := ps.next[p]
	ps.next[p] = f.Records[len(f.Records)-1].Offset + 1
	ps.mu.Unlock()

	first := f.Records[0].Offset
	switch missed := min(first, f.LogStartOffset) - expected; {
	case !known || expected < 0:
	case missed > 0:
		ps.skipped.AddInt64(missed)
		ps.log.Error("the broker deleted records before they were read; raise the topic's retention",
			"topic", p.Topic, "partition", p.Index, "offset", expected, "records", missed)
	case first < expected:
		ps.rewinds.Inc()
		ps.log.Error("the broker no longer has records that were read; reading again from an earlier offset",
			"topic", p.Topic, "partition", p.Index, "offset", expected, "resumed_at", first)
	}
}
