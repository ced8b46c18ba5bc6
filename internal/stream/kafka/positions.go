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
	// epochs is only a member's. It outlasts forget, since a last commit follows that.
	epochs map[stream.Partition]*epochs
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
		epochs:  map[stream.Partition]*epochs{},
	}
}

func (ps *positions) set(p stream.Partition, next int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.of[p] = position{next: next}
}

// add reports whether the partition was unknown, and is now expected from offset 0.
func (ps *positions) add(p stream.Partition) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	_, known := ps.of[p]
	if !known {
		ps.of[p] = position{}
	}
	return !known
}

// keepEpochs starts the record of a partition's epochs anew.
func (ps *positions) keepEpochs(p stream.Partition, from kgo.EpochOffset) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.epochs[p] = epochsFrom(from.Offset, from.Epoch)
}

// skip moves a partition that has just begun on to its bookmark.
func (ps *positions) skip(p stream.Partition, to kgo.EpochOffset) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.of[p] = position{next: to.Offset}
	ps.epochs[p].skip(to)
}

// withEpochs returns offsets in the form that is committed.
func (ps *positions) withEpochs(offsets stream.Offsets) map[stream.Partition]kgo.EpochOffset {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	stamped := make(map[stream.Partition]kgo.EpochOffset, len(offsets))
	for p, offset := range offsets {
		stamped[p] = kgo.EpochOffset{Epoch: ps.epochs[p].before(offset), Offset: offset}
	}
	return stamped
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
		ps.reportRewind(p, at.next, first)
		at.reported = 0
	}
	at.next = f.Records[len(f.Records)-1].Offset + 1
	ps.of[p] = at
	if e := ps.epochs[p]; e != nil {
		e.read(f.Records)
	}
}

// rewind takes the client's word that a log has lost its end. No record need follow.
func (ps *positions) rewind(loss *kgo.ErrDataLoss) {
	p := stream.Partition{Topic: loss.Topic, Index: loss.Partition}
	ps.reportRewind(p, loss.ConsumedTo, loss.ResetTo)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if _, known := ps.of[p]; known {
		ps.of[p] = position{next: loss.ResetTo}
	}
}

func (ps *positions) reportRewind(p stream.Partition, from, to int64) {
	ps.rewinds.Inc()
	ps.log.Error("the broker no longer has records that were read; reading again from an earlier offset",
		"topic", p.Topic, "partition", p.Index, "offset", from, "resumed_at", to)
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
