package wal

import (
	"encoding/binary"
	"errors"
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

func (sh *shelf) eventPrefix(eventID string) []byte {
	return append(binary.AppendUvarint(sh.key(kindEvent), uint64(len(eventID))), eventID...)
}

func (sh *shelf) eventKey(eventID string, id runID) []byte {
	return appendNumbers(sh.eventPrefix(eventID), int64(id.deadline), id.offset)
}

// countValue marks the count if every run has its event key. An older Hooklane
// reads only the count, and drops the mark whenever it adds or removes a run.
func (sh *shelf) countValue() []byte {
	if sh.firstUnkeyed == lastID {
		return appendNumbers(nil, 1, int64(sh.count))
	}
	return appendNumbers(nil, int64(sh.count))
}

func allKeyed(countValue []byte) bool { return len(countValue) > 8 }

// scanUnmatched visits the unmatched runs that are not lent, until visit returns false.
func (x *exchange) scanUnmatched(r pebble.Reader, sh *shelf, visit func(runID) bool) {
	from, to := slot{model.DueUnmatched, sh.firstUnmatched}, slot{model.DueUnmatched, lastID}
	sh.firstUnmatched = lastID
	x.scan(r, sh.dueKey(from), sh.dueKey(to), backlog.Oldest, func(key, _ []byte) bool {
		id := idAtEnd(key)
		if sh.isLent(id) || visit(id) {
			return true
		}
		sh.firstUnmatched = id
		return false
	})
}

// addEventKeys makes some of the keys that the queries' unmatched runs wait for.
func (x *exchange) addEventKeys(queries []backlog.Query) {
	left := keyingBytes
	for _, q := range queries {
		sh := x.touch(q.Endpoint, q.Partition)
		if q.Unmatched == 0 || sh.firstUnkeyed == lastID || sh.firstUnmatched == lastID {
			continue
		}
		x.scanUnmatched(x.batch, sh, func(runID) bool { return false })
		if sh.firstUnmatched != lastID {
			left -= x.keyRuns(sh, max(1, left/2)) // half, so that a large backlog leaves some to the others
		}
	}
}

// keyRuns makes event keys from about this many bytes of bodies, and returns how many it read.
func (x *exchange) keyRuns(sh *shelf, bytes int) (read int) {
	from := sh.runKey(kindBody, sh.firstUnkeyed)
	sh.firstUnkeyed = lastID
	x.scan(x.batch, from, sh.runKey(kindBody, lastID), backlog.Oldest, func(key, value []byte) bool {
		if read >= bytes {
			sh.firstUnkeyed = idAtEnd(key)
			return false
		}
		read += len(value) + runOverheadBytes
		if d, err := decodeStored(value); x.check(err) {
			x.set(sh.eventKey(d.EventID, idAtEnd(key)), []byte(d.Sequence))
		}
		return x.err == nil
	})
	sh.changed = sh.changed || sh.firstUnkeyed == lastID
	return read
}

// keysOfEvent returns the keys of an event's runs. Some may be of runs that an older Hooklane has removed.
func (ln *lender) keysOfEvent(eventID string) (keys []runKey) {
	sh := ln.shelf
	ln.scan(ln.log.db, sh.eventPrefix(eventID), sh.eventKey(eventID, lastID), backlog.Oldest, func(key, value []byte) bool {
		keys = append(keys, runKey{idAtEnd(key), string(value), eventID})
		return len(keys) < maxRunsOfEvent
	})
	return keys
}

// matches lends unmatched runs, each with what the log has of its event.
func (ln *lender) matches(q backlog.Query) (matches []backlog.Match) {
	sh, lent := ln.shelf, 0
	if sh.firstUnkeyed != lastID {
		return nil
	}
	ln.scanUnmatched(ln.log.db, sh, func(id runID) bool {
		if lent == q.Unmatched || !ln.spare() {
			return false
		}
		lent++
		run := ln.lend(id, ln.progress(ln.get(ln.log.db, sh.runKey(kindProgress, id))))
		i := slices.IndexFunc(matches, func(m backlog.Match) bool { return m.Resends[0].EventID == run.EventID })
		if i < 0 {
			i, matches = len(matches), append(matches, ln.match(run.EventID))
		}
		matches[i].Resends = append(matches[i].Resends, run)
		return true
	})
	return matches
}

func (ln *lender) match(eventID string) backlog.Match {
	sh := ln.shelf
	m := backlog.Match{Ending: ln.recall(sh, eventID)}
	for _, k := range ln.keysOfEvent(eventID) {
		p, at := ln.find(sh, k)
		if at == absent || p.Unmatched() {
			continue
		}
		if k.sequence != "" {
			sp, _ := ln.span(ln.log.db, sh, k.sequence)
			m.Followed = m.Followed || sp.last > k.id.offset
		}
		if !sh.isLent(k.id) {
			m.Waiting = append(m.Waiting, ln.lend(k.id, p))
		}
	}
	return m
}

// hasLaterEdition reports whether the log has a record's run under another deadline, which a resend gave it.
func (l *Log) hasLaterEdition(sh *shelf, r *backlog.Run) (found bool, err error) {
	from, to := sh.eventKey(r.EventID, idOf(r)), sh.eventKey(r.EventID, lastID)
	it, err := l.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for seen, more := 0, it.First(); more && seen < maxRunsOfEvent; seen, more = seen+1, it.Next() {
		if id := idAtEnd(it.Key()); id.offset == r.Offset {
			return l.hasBody(sh, id)
		}
	}
	return false, nil
}
