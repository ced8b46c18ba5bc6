package wal

import (
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// watermarks records how far into a partition the runs that were stored reach.
type watermarks struct {
	highest     int64 // the offset of any run that was read from this partition
	highestRank int64 // of any run
	// Ordered runs are all stored, in the order of the topic, so one pair tells
	// which have been seen. The time guards against a topic that was made anew,
	// whose offsets start again.
	ordered     int64
	orderedMade model.Millis
}

func (m *watermarks) addOrdered(r *backlog.Run) {
	m.ordered, m.orderedMade = r.Offset, max(m.orderedMade, r.Made)
}

func (m *watermarks) encode() []byte {
	return appendNumbers(nil, m.highestRank, m.highest, m.ordered, int64(m.orderedMade))
}

func decodeMarks(value []byte) watermarks {
	m := watermarks{highest: number(value, 3), ordered: number(value, 2), orderedMade: model.Millis(number(value, 1))}
	m.highestRank = number(value[:8], 1) // version 1 stored none, and then this is highest
	return m
}

func (l *Store) setMarks(partition int32, m watermarks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks[partition] = m
}

// marksOf returns a partition's marks, to read or change until the commit.
func (x *txn) marksOf(partition int32) *watermarks {
	if x.marks[partition] == nil {
		x.marks[partition] = new(x.store.storedMarks(partition))
	}
	return x.marks[partition]
}

// storedMarks is for the goroutine that writes them, which needs no lock.
func (l *Store) storedMarks(partition int32) watermarks {
	if m, marked := l.marks[partition]; marked {
		return m
	}
	return watermarks{highest: -1, highestRank: -1}
}

// Covers reports whether a run that was read from the deliveries topic has been
// settled by the log before, and must not be offered again. Records are read a
// second time after a crash, from the last commit.
func (l *Store) Covers(r *backlog.Run) (bool, error) {
	l.mu.Lock()
	m, marked := l.marks[r.Partition]
	l.mu.Unlock()
	if !marked || r.Offset > m.highest {
		return false, nil
	}
	if r.Sequence != "" && r.Offset <= m.ordered && r.Made <= m.orderedMade {
		return true, nil
	}
	x := txn{store: l} // it only reads
	ep := endpointIndex{endpoint: r.Endpoint, partition: r.Partition}
	stored := x.get(l.db, ep.runKey(kindBody, idOf(r))) != nil || x.hasLaterGeneration(&ep, r)
	return stored, x.err
}

// hasLaterGeneration reports whether the log has a record's run under a later deadline, which a resend gave it.
func (x *txn) hasLaterGeneration(ep *endpointIndex, r *backlog.Run) bool {
	return slices.ContainsFunc(x.keysOfEvent(ep, r.EventID, idOf(r)), func(k runKey) bool {
		return k.id.offset == r.Rank() && x.get(x.store.db, ep.runKey(kindBody, k.id)) != nil
	})
}
