package wal

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// watermarks records how far into a partition the runs that were stored reach.
type watermarks struct {
	highest int64 // of any run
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
	return appendNumbers(nil, m.highest, m.ordered, int64(m.orderedMade))
}

func decodeMarks(value []byte) watermarks {
	return watermarks{number(value, 3), number(value, 2), model.Millis(number(value, 1))}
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
	return watermarks{highest: -1}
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
	ep := endpointIndex{endpoint: r.Endpoint, partition: r.Partition}
	if stored, err := l.hasBody(&ep, idOf(r)); stored || err != nil {
		return stored, err
	}
	return l.hasLaterGeneration(&ep, r)
}

func (l *Store) hasBody(ep *endpointIndex, id runID) (bool, error) {
	_, closer, err := l.db.Get(ep.runKey(kindBody, id))
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, closer.Close()
}

// hasLaterGeneration reports whether the log has a record's run under another deadline, which a resend gave it.
func (l *Store) hasLaterGeneration(ep *endpointIndex, r *backlog.Run) (found bool, err error) {
	from, to := ep.eventKey(r.EventID, idOf(r)), ep.eventKey(r.EventID, lastID)
	it, err := l.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for seen, more := 0, it.First(); more && seen < maxRunsOfEvent; seen, more = seen+1, it.Next() {
		if id := idAtEnd(it.Key()); id.offset == r.Offset {
			return l.hasBody(ep, id)
		}
	}
	return false, nil
}
