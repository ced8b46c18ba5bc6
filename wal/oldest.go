package wal

import (
	"cmp"
	"slices"

	"hooklane/internal/model"
)

// maxOldestSeeks bounds how long FindOldest keeps the next exchange waiting.
const maxOldestSeeks = 1000

// oldestRun is the run of an endpoint that expires first, lent or not. Unless it is
// exact, that run has gone, and none of the others is older.
type oldestRun struct {
	id    runID
	made  model.Millis
	exact bool
}

// Oldest returns when the oldest run was made, as FindOldest last found it, or
// zero if the log is empty.
func (l *Store) Oldest() model.Millis {
	if l.Waiting() == 0 {
		return 0
	}
	return model.Millis(l.oldest.Load())
}

// FindOldest updates Oldest. Like Exchange, it must not run beside one. It reads
// at most one run of an endpoint, and only if that may be the oldest of all.
// After loading thousands of endpoints it takes some calls to see them all.
func (l *Store) FindOldest() error {
	oldest := model.Never
	for _, ep := range l.endpoints {
		if ep.count > 0 && ep.oldest.exact {
			oldest = min(oldest, ep.oldest.made)
		}
	}
	var unsure []*endpointIndex
	for _, ep := range l.endpoints {
		if ep.count > 0 && !ep.oldest.exact && ep.oldest.made < oldest {
			unsure = append(unsure, ep)
		}
	}
	slices.SortFunc(unsure, func(a, b *endpointIndex) int {
		return cmp.Or(cmp.Compare(a.oldest.made, b.oldest.made), cmp.Compare(b.count, a.count))
	})
	x := txn{store: l} // it only reads
	for _, ep := range unsure[:min(len(unsure), maxOldestSeeks)] {
		if ep.oldest.made >= oldest {
			break
		}
		x.scanRuns(l.db, ep, kindBody, ep.oldest.id, func(id runID, value []byte) bool {
			d, err := decodeStored(value) // lending reports the damage
			ep.oldest = oldestRun{id: id, made: d.Made, exact: err == nil}
			return false
		})
		if ep.oldest.exact {
			oldest = min(oldest, ep.oldest.made)
		}
	}
	if oldest == model.Never {
		oldest = 0
	}
	l.oldest.Store(int64(oldest))
	return x.err
}
