package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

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

// epochsFrom begins at a position that has come with an epoch, or with noEpoch.
func epochsFrom(next int64, epoch int32) *epochs {
	return &epochs{spans: []epochSpan{{first: next - 1, epoch: epoch}}, end: next}
}

// skip passes records without reading them. Only the epoch of the last is known.
func (e *epochs) skip(to kgo.EpochOffset) {
	e.spans = append(e.spans, epochSpan{first: e.end, epoch: noEpoch}, epochSpan{first: to.Offset - 1, epoch: to.Epoch})
	e.end = to.Offset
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
