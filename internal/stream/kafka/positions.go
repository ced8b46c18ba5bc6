package kafka

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// positions knows where each partition should go on. The client leaves an offset
// that is out of range without telling us, so the signs are a jump in the records,
// and a log that starts beyond the position.
type positions struct {
	log     *slog.Logger
	skipped *metrics.Counter
	rewinds *metrics.Counter

	mu sync.Mutex
	of map[stream.Partition]position // missing where any offset will do
}

type position struct {
	next     int64
	reported int64 // losses below it are counted already
}

func newPositions(log *slog.Logger, set *metrics.Set) *positions {
	return &positions{
		log:     log,
		skipped: set.GetOrCreateCounter("hooklane_stream_skipped_records_total"),
		rewinds: set.GetOrCreateCounter("hooklane_stream_rewinds_total"),
		of:      map[stream.Partition]position{},
	}
}

// set takes a negative offset to mean the beginning, wherever that is.
func (ps *positions) set(p stream.Partition, next int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if next < 0 {
		delete(ps.of, p)
	} else {
		ps.of[p] = position{next: next}
	}
}

func (ps *positions) forget(partitions []stream.Partition) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range partitions {
		delete(ps.of, p)
	}
}

func (ps *positions) topics() (topics []string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for p := range ps.of {
		if !slices.Contains(topics, p.Topic) {
			topics = append(topics, p.Topic)
		}
	}
	return topics
}

// advance takes a fetch that has records. Compaction and transactions leave gaps
// too, but do not move the log's start.
func (ps *positions) advance(f kgo.FetchTopicPartition) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, first := stream.Partition{Topic: f.Topic, Index: f.Partition}, f.Records[0].Offset
	ps.countLocked(p, min(first, f.LogStartOffset))
	at := ps.of[p]
	if first < at.next {
		ps.rewinds.Inc()
		ps.log.Error("the broker no longer has records that were read; reading again from an earlier offset",
			"topic", p.Topic, "partition", p.Index, "offset", at.next, "resumed_at", first)
		at.reported = 0
	}
	at.next = f.Records[len(f.Records)-1].Offset + 1
	ps.of[p] = at
}

// compare takes the offsets at which logs start.
func (ps *positions) compare(starts stream.Offsets) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for p, start := range starts {
		ps.countLocked(p, start)
	}
}

func (ps *positions) countLocked(p stream.Partition, start int64) {
	at, known := ps.of[p]
	if from := max(at.next, at.reported); known && from < start {
		ps.of[p] = position{next: at.next, reported: start}
		ps.log.Error("the broker deleted records before they were read; raise the topic's retention",
			"topic", p.Topic, "partition", p.Index, "offset", from, "records", start-from)
		ps.skipped.AddInt64(start - from)
	}
}
