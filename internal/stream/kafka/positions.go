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
// that is out of range without reporting it, so the signs are a jump in the records,
// and a log that starts beyond the position.
type positions struct {
	log     *slog.Logger
	skipped *metrics.Counter
	rewinds *metrics.Counter
	// finished, if set, reports whether another reader has dealt with the records before an offset.
	finished func(p stream.Partition, offset int64) bool

	mu sync.Mutex
	of map[stream.Partition]position // missing where any offset will do
	// Only a member keeps epochs. They stay after forget, since a last commit follows.
	epochs map[stream.Partition]*epochs
}

type position struct {
	next     int64
	reported int64 // losses below it are counted already
}

func (s *Stream) newPositions() *positions {
	return &positions{
		log:     s.log,
		skipped: s.metrics.GetOrCreateCounter("hooklane_stream_skipped_records_total"),
		rewinds: s.metrics.GetOrCreateCounter("hooklane_stream_rewinds_total"),
		of:      map[stream.Partition]position{},
		epochs:  map[stream.Partition]*epochs{},
	}
}

// add reports whether the partition was unknown, and is now expected from next.
func (ps *positions) add(p stream.Partition, next int64) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	_, known := ps.of[p]
	if !known {
		ps.of[p] = position{next: next}
	}
	return !known
}

// begin starts a member's partition, and a new record of its epochs. from is the commit, or a bookmark beyond it.
func (ps *positions) begin(p stream.Partition, committed, from kgo.EpochOffset) {
	spans := []epochSpan{{first: committed.Offset - 1, epoch: committed.Epoch}}
	if from != committed { // of the records that are skipped, only the epoch of the last is known
		spans = append(spans, epochSpan{committed.Offset, noEpoch}, epochSpan{from.Offset - 1, from.Epoch})
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.of[p], ps.epochs[p] = position{next: from.Offset}, &epochs{spans: spans, end: from.Offset}
}

// withEpoch returns an offset as it is committed.
func (ps *positions) withEpoch(p stream.Partition, offset int64) kgo.EpochOffset {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return kgo.EpochOffset{Epoch: ps.epochs[p].before(offset), Offset: offset}
}

func (ps *positions) forget(partitions []stream.Partition) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range partitions {
		delete(ps.of, p)
	}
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

// rewind takes the client's report that a log has lost its end. No record need follow.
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

// compare counts the records that were deleted unread, given the offsets at which the logs start.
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
		if ps.finished != nil && ps.finished(p, start) {
			return
		}
		ps.log.Error("the broker deleted records before they were read; raise the topic's retention",
			"topic", p.Topic, "partition", p.Index, "offset", from, "records", start-from)
		ps.skipped.AddInt64(start - from)
	}
}

const (
	noEpoch = -1
	// maxEpochs is how many changes of leader may lie between a commit and the reading.
	maxEpochs = 64
)

// epochs remembers which leader wrote the records that were read of one partition.
//
// A broker that loses the end of a log gives the same offsets to new records. An
// offset alone then points past records that nobody has read. With the epoch of the
// record before it, the next reader asks where that epoch ended, and goes on from there.
type epochs struct {
	spans []epochSpan // by offset
	end   int64       // after the last record that was read
	// truncated holds the log as it was read before it lost its end. The caller
	// may still commit an offset of that log, until it gets the new records.
	truncated *epochs
}

// epochSpan reaches from its first offset to the next span's.
type epochSpan struct {
	first int64
	epoch int32
}

// read takes the records of a fetch, of which there is at least one.
func (e *epochs) read(records []*kgo.Record) {
	first, last := records[0], records[len(records)-1]
	if first.Offset < e.end {
		e.truncate(first.Offset)
	}
	e.end = last.Offset + 1
	if e.isLatest(last.LeaderEpoch) {
		return // epochs never fall, so all the records have this one
	}
	for _, r := range records {
		if !e.isLatest(r.LeaderEpoch) {
			e.spans = append(e.spans, epochSpan{first: r.Offset, epoch: r.LeaderEpoch})
		}
	}
	e.spans = e.spans[max(len(e.spans)-maxEpochs, 0):]
}

func (e *epochs) isLatest(epoch int32) bool {
	return len(e.spans) > 0 && e.spans[len(e.spans)-1].epoch == epoch
}

func (e *epochs) truncate(offset int64) {
	e.truncated = &epochs{spans: slices.Clone(e.spans), end: e.end}
	e.spans = slices.DeleteFunc(e.spans, func(s epochSpan) bool { return s.first >= offset })
}

// before returns the epoch of the last record that was read before an offset.
func (e *epochs) before(offset int64) int32 {
	if e == nil {
		return noEpoch
	}
	if offset > e.end {
		return e.truncated.before(offset)
	}
	for _, s := range slices.Backward(e.spans) {
		if s.first < offset {
			return s.epoch
		}
	}
	return noEpoch
}
