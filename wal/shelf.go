package wal

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// shelf is what memory holds of one endpoint's runs.
type shelf struct {
	endpoint  string
	partition int32
	tenant    string
	count     int
	size      size
	lent      map[runID]loan
	out       int // runs that are both here and lent

	// No run that is not lent sorts before these. The unmatched runs have a bound
	// of their own, or each would send the next scan back through all the tombstones.
	firstDue       slot
	firstID        runID
	firstUnmatched runID
	cursors        cursors

	// The runs from this one on may lack event keys. It is lastID if none does.
	firstUnkeyed runID

	eldest eldest

	answer  int // its place in the answers of this exchange, counting from 1
	changed bool
}

// A loan is a run that the lanes have.
type loan struct {
	progress model.Progress // when it was lent
	gone     bool           // a former owner has removed the run since
}

func newShelf(endpoint string, partition int32) *shelf {
	return &shelf{
		endpoint: endpoint, partition: partition,
		firstDue: lastSlot, firstID: lastID, firstUnmatched: lastID, firstUnkeyed: lastID,
	}
}

func (sh *shelf) key(k kind) []byte { return endpointKey(sh.partition, k, sh.endpoint) }

func (sh *shelf) runKey(k kind, id runID) []byte {
	return appendNumbers(sh.key(k), int64(id.deadline), id.offset)
}

func (sh *shelf) dueKey(at slot) []byte {
	return appendNumbers(sh.key(kindDue), int64(at.due), int64(at.id.deadline), at.id.offset)
}

func (sh *shelf) sequenceKey(sequence string) []byte {
	return append(sh.key(kindSequence), sequence...)
}

func (sh *shelf) behindKey(sequence string, id runID) []byte {
	return appendNumbers(append(sh.key(kindBehind), sequence...), id.offset, int64(id.deadline))
}

// add counts a run that has come, or with -1 one that has gone.
func (sh *shelf) add(id runID, n int) {
	sh.count += n
	sh.changed = true
	if l, lent := sh.lent[id]; lent {
		sh.lent[id] = loan{l.progress, n < 0}
		sh.out += n
	}
}

func (sh *shelf) lend(id runID, p model.Progress) {
	if sh.lent == nil {
		sh.lent = map[runID]loan{}
	}
	sh.lent[id] = loan{progress: p}
	sh.out++
}

// giveBack ends a loan, and reports whether there was one.
func (sh *shelf) giveBack(id runID) bool {
	l, lent := sh.lent[id]
	if lent && !l.gone {
		sh.out--
	}
	delete(sh.lent, id)
	return lent
}

// unchanged reports whether a change only gives a run back as it was lent.
func (sh *shelf) unchanged(c backlog.Change) bool {
	l, lent := sh.lent[idOf(c.Run)]
	return c.Op == backlog.OpPut && c.Run.Stored && lent && l.progress == c.Run.Progress
}

func (sh *shelf) isLent(id runID) bool {
	_, lent := sh.lent[id]
	return lent
}

// offer lets scans find a run.
func (sh *shelf) offer(id runID, p model.Progress) {
	at := slot{p.Due, id}
	if at.due == model.DueUnmatched {
		if at.id.compare(sh.firstUnmatched) < 0 {
			sh.firstUnmatched = at.id
		}
		return
	}
	sh.firstDue = earlier(sh.firstDue, at)
	sh.cursors.offered(at, p)
	if at.id.compare(sh.firstID) < 0 {
		sh.firstID = at.id
	}
}

func (sh *shelf) backlog() backlog.Backlog {
	if sh.count == sh.out {
		sh.firstDue, sh.firstID, sh.firstUnmatched = lastSlot, lastID, lastID
	}
	if len(sh.lent) == 0 {
		sh.lent = nil // a map never shrinks
	}
	return backlog.Backlog{
		Count: sh.count, Bytes: sh.size.full, NextDue: sh.firstDue.due, NextDeadline: sh.firstID.deadline,
		Unmatched:  sh.firstUnmatched != lastID,
		NextUnseen: later(sh.firstDue, sh.cursors.unseen).due, NextUntried: later(sh.firstDue, sh.cursors.untried).due,
	}
}
