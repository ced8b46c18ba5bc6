package wal

import (
	"cmp"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/model"
)

// span is the stored summary of a sequence. A sequence is a set of runs sorted by offset.
// They mostly arrive in that order, but not from the mirror, where a run's place is that of its last change.
type span struct {
	first runID
	last  int64 // no run's offset is higher
}

func (x *txn) span(r pebble.Reader, ep *endpointIndex, sequence string) (span, bool) {
	value := x.get(r, ep.sequenceKey(sequence))
	if value == nil {
		return span{}, false
	}
	return span{runID{model.Millis(number(value, 3)), number(value, 2)}, number(value, 1)}, true
}

func (x *txn) setSpan(ep *endpointIndex, sequence string, sp span) {
	x.set(ep.sequenceKey(sequence), appendNumbers(nil, int64(sp.first.deadline), sp.first.offset, sp.last))
}

// joinSequence adds a new run to its sequence.
func (x *txn) joinSequence(ep *endpointIndex, k runKey, p model.Progress) {
	sp, exists := x.span(x.batch, ep, k.sequence)
	if exists && cmp.Or(cmp.Compare(k.id.offset, sp.first.offset), k.id.compare(sp.first)) > 0 {
		x.set(ep.behindKey(k.sequence, k.id), p.Append(nil))
	} else {
		if exists {
			former := x.progress(x.get(x.batch, ep.runKey(kindProgress, sp.first)))
			x.unindex(ep, sp.first, former)
			x.set(ep.behindKey(k.sequence, sp.first), former.Append(nil))
		}
		x.index(ep, k.id, p)
		sp.first = k.id
	}
	x.setSpan(ep, k.sequence, span{sp.first, max(sp.last, k.id.offset)})
}

// leaveSequence takes the first run out of its sequence, and lets the next one go.
func (x *txn) leaveSequence(ep *endpointIndex, k runKey) {
	sp, _ := x.span(x.batch, ep, k.sequence)
	for id, p := range x.behind(x.batch, ep, k.sequence, sp) {
		x.delete(ep.behindKey(k.sequence, id))
		x.setSpan(ep, k.sequence, span{id, sp.last})
		p.Due = max(p.Due, x.now) // or scans would go back through the tombstones since it came
		x.index(ep, id, p)
		return
	}
	x.delete(ep.sequenceKey(k.sequence))
}

// behind yields, in order, the runs that wait behind the first of a sequence.
func (x *txn) behind(r pebble.Reader, ep *endpointIndex, sequence string, sp span) iter.Seq2[runID, model.Progress] {
	return func(yield func(runID, model.Progress) bool) {
		from, to := ep.behindKey(sequence, sp.first), ep.behindKey(sequence, runID{offset: sp.last + 1})
		x.scan(r, from, to, func(key, value []byte) bool {
			return yield(runID{model.Millis(number(key, 1)), number(key, 2)}, x.progress(value))
		})
	}
}
