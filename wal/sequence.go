package wal

import (
	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/model"
)

// span holds the offsets of the first and the last run of a sequence.
type span struct{ first, last int64 }

func (x *exchange) span(r pebble.Reader, sh *shelf, sequence string) (span, bool) {
	value := x.get(r, sh.sequenceKey(sequence))
	if value == nil {
		return span{}, false
	}
	return span{number(value, 2), number(value, 1)}, true
}

func (x *exchange) setSpan(sh *shelf, sequence string, sp span) {
	x.set(sh.sequenceKey(sequence), appendNumbers(nil, sp.first, sp.last))
}

// join adds a run to the end of its sequence, and reports whether it may be sent.
func (x *exchange) join(sh *shelf, run *model.Run) bool {
	sp, exists := x.span(x.batch, sh, run.Sequence)
	switch {
	case !exists:
		x.setSpan(sh, run.Sequence, span{run.Offset, run.Offset})
		return true
	case run.Offset <= sp.last:
		// The topic was made anew, so offsets no longer tell the order. The run
		// goes on its own rather than wait where nothing would find it.
		return true
	default:
		x.setSpan(sh, run.Sequence, span{sp.first, run.Offset})
		x.set(sh.behindKey(run.Sequence, run.Offset), appendNumbers(nil, int64(run.Deadline), int64(run.Due)))
		return false
	}
}

// leave takes the first run out of its sequence, and lets the next one go.
func (x *exchange) leave(sh *shelf, run *model.Run) {
	sp, exists := x.span(x.batch, sh, run.Sequence)
	if !exists || sp.first != run.Offset {
		return
	}
	if sp.first == sp.last {
		x.delete(sh.sequenceKey(run.Sequence))
		return
	}
	var next slot
	x.behind(x.batch, sh, run.Sequence, sp, func(at slot) bool {
		next = at
		return false
	})
	x.delete(sh.behindKey(run.Sequence, next.id.offset))
	x.setSpan(sh, run.Sequence, span{next.id.offset, sp.last})
	x.index(sh, next.id, model.Progress{Due: next.due})
}

// behind visits, in order, the runs that wait behind the first of a sequence.
func (x *exchange) behind(r pebble.Reader, sh *shelf, sequence string, sp span, visit func(slot) bool) {
	from, to := sh.behindKey(sequence, sp.first+1), sh.behindKey(sequence, sp.last+1)
	x.scan(r, from, to, model.Oldest, func(key, value []byte) bool {
		return visit(slot{model.Millis(number(value, 1)), runID{model.Millis(number(value, 2)), number(key, 1)}})
	})
}
