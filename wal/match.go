package wal

import (
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A resend is stored like any run, but as unmatched. A query for unmatched runs lends
// it together with the other runs of its event, which the event keys find with one seek.
//
// Event keys are not on the retries topic: each node makes its own from the runs. A log
// that an older Hooklane wrote has none. An endpoint's are then made from its bodies when
// its first resend comes, a few with each exchange, and its resends wait for the last.

const (
	// maxRunsOfEvent bounds a look-up, however often one id was published.
	maxRunsOfEvent = 8
	// keyingBytes is how much one exchange reads to make the event keys that are missing.
	keyingBytes = 4 << 20
)

func (ep *endpointIndex) eventKey(eventID string, id runID) []byte {
	key := append(binary.AppendUvarint(ep.key(kindEvent), uint64(len(eventID))), eventID...)
	return appendNumbers(key, int64(id.deadline), id.offset)
}

// countValue marks the count if every run has its event key. An older Hooklane
// reads only the count, and drops the mark whenever it adds or removes a run.
func (ep *endpointIndex) countValue() []byte {
	if ep.firstUnkeyed == lastID {
		return appendNumbers(nil, 1, int64(ep.count))
	}
	return appendNumbers(nil, int64(ep.count))
}

func allKeyed(countValue []byte) bool { return len(countValue) > 8 }

// scanUnmatched visits the unmatched runs that are not lent, until visit returns false.
func (x *txn) scanUnmatched(r pebble.Reader, ep *endpointIndex, visit func(runID) bool) {
	from, to := duePosition{model.DueUnmatched, ep.firstUnmatched}, duePosition{model.DueUnmatched, lastID}
	ep.firstUnmatched = lastID
	x.scan(r, ep.dueKey(from), ep.dueKey(to), func(key, _ []byte) bool {
		id := idAtEnd(key)
		if ep.isLent(id) || visit(id) {
			return true
		}
		ep.firstUnmatched = id
		return false
	})
}

// addEventKeys makes some of the keys that the queries' unmatched runs wait for.
func (x *txn) addEventKeys(queries []backlog.Query) {
	left := keyingBytes
	for _, q := range queries {
		ep := x.touch(q.Endpoint, q.Partition)
		if q.Unmatched == 0 || ep.firstUnkeyed == lastID || ep.firstUnmatched == lastID {
			continue
		}
		x.scanUnmatched(x.batch, ep, func(runID) bool { return false })
		if ep.firstUnmatched != lastID {
			left -= x.keyRuns(ep, max(1, left/2)) // half, so that a large backlog leaves some to the others
		}
	}
}

// keyRuns makes event keys from about this many bytes of bodies, and returns how many it read.
func (x *txn) keyRuns(ep *endpointIndex, bytes int) (read int) {
	from := ep.firstUnkeyed
	ep.firstUnkeyed = lastID
	x.scanRuns(x.batch, ep, kindBody, from, func(id runID, value []byte) bool {
		if read >= bytes {
			ep.firstUnkeyed = id
			return false
		}
		read += len(value) + runOverheadBytes
		if d, err := decodeStored(value); x.check(err) {
			x.set(ep.eventKey(d.EventID, id), []byte(d.Sequence))
		}
		return x.err == nil
	})
	ep.changed = ep.changed || ep.firstUnkeyed == lastID
	return read
}

// keysOfEvent returns the keys of an event's runs, from one run on. Some may be of runs that an older
// Hooklane has removed.
func (x *txn) keysOfEvent(ep *endpointIndex, eventID string, from runID) (keys []runKey) {
	x.scan(x.store.db, ep.eventKey(eventID, from), ep.eventKey(eventID, lastID), func(key, value []byte) bool {
		keys = append(keys, runKey{idAtEnd(key), string(value), eventID})
		return len(keys) < maxRunsOfEvent
	})
	return keys
}

// matches lends unmatched runs, each with what the log has of its event.
func (qx *queryTxn) matches(q backlog.Query) (matches []backlog.Match) {
	ep, lent := qx.ep, 0
	if ep.firstUnkeyed != lastID {
		return nil
	}
	qx.scanUnmatched(qx.store.db, ep, func(id runID) bool {
		if lent == q.Unmatched || !qx.hasBudget() {
			return false
		}
		lent++
		run := qx.lend(id, qx.progressOf(id))
		i := slices.IndexFunc(matches, func(m backlog.Match) bool { return m.Resends[0].EventID == run.EventID })
		if i < 0 {
			i, matches = len(matches), append(matches, qx.match(run.EventID))
		}
		matches[i].Resends = append(matches[i].Resends, run)
		return true
	})
	return matches
}

func (qx *queryTxn) match(eventID string) backlog.Match {
	ep := qx.ep
	m := backlog.Match{Completion: qx.completion(ep, eventID)}
	for _, k := range qx.keysOfEvent(ep, eventID, runID{}) {
		p, at := qx.find(ep, k)
		if at == absent || p.Unmatched() {
			continue
		}
		if k.sequence != "" {
			sp, _ := qx.span(qx.store.db, ep, k.sequence)
			m.Followed = m.Followed || sp.last > k.id.offset
		}
		if !ep.isLent(k.id) {
			m.Waiting = append(m.Waiting, qx.lend(k.id, p))
		}
	}
	return m
}
