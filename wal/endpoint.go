package wal

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// laneKey names an endpoint's runs in one partition. While the endpoint moves, two partitions have some.
type laneKey struct {
	endpoint  string
	partition int32
}

func laneOf(r *backlog.Run) laneKey { return laneKey{r.Endpoint, r.Partition} }

// endpointIndex is what memory holds of one endpoint's runs.
type endpointIndex struct {
	endpoint  string
	partition int32
	tenant    string
	count     int
	size      size
	offsets   offsetFilter
	lent      map[runID]loan
	lentCount int // runs that are both here and lent

	// No run that is not lent sorts before these. The unmatched runs have a bound
	// of their own, or each would send the next scan back through all the tombstones.
	firstDue       duePosition
	firstID        runID
	firstUnmatched runID

	// These two cursors are for a lane that looks through its backlog without sending most of it.
	unseen  duePosition // Query.Unseen has come past every run that sorts before this
	untried duePosition // no run that is not lent, and has used no step of its schedule, sorts before this

	// The runs from this one on may lack event keys. It is lastID if none does.
	firstUnkeyed runID

	oldest oldestRun

	reply   int  // its place in the replies of this transaction, counting from 1
	changed bool // its count and size must be stored with this transaction
}

// A loan is a run that the lanes have.
type loan struct {
	progress model.Progress // when it was lent
	gone     bool           // a former owner has removed the run since
}

func (ep *endpointIndex) key(k kind) []byte { return endpointKey(ep.partition, k, ep.endpoint) }

func (ep *endpointIndex) runKey(k kind, id runID) []byte {
	return appendNumbers(ep.key(k), int64(id.deadline), id.offset)
}

func (ep *endpointIndex) dueKey(at duePosition) []byte {
	return appendNumbers(ep.key(kindDue), int64(at.due), int64(at.id.deadline), at.id.offset)
}

func (ep *endpointIndex) sequenceKey(sequence string) []byte {
	return append(ep.key(kindSequence), sequence...)
}

func (ep *endpointIndex) behindKey(sequence string, id runID) []byte {
	return appendNumbers(append(ep.key(kindBehind), sequence...), id.offset, int64(id.deadline))
}

// add counts a run that has come, or with -1 one that has gone.
func (ep *endpointIndex) add(id runID, n int) {
	ep.count += n
	ep.changed = true
	if l, lent := ep.lent[id]; lent {
		ep.lent[id] = loan{l.progress, n < 0}
		ep.lentCount += n
	}
}

func (ep *endpointIndex) lend(id runID, p model.Progress) {
	if ep.lent == nil {
		ep.lent = map[runID]loan{}
	}
	ep.lent[id] = loan{progress: p}
	ep.lentCount++
}

// giveBack ends a loan, and reports whether there was one.
func (ep *endpointIndex) giveBack(id runID) bool {
	l, lent := ep.lent[id]
	if lent && !l.gone {
		ep.lentCount--
	}
	delete(ep.lent, id)
	return lent
}

// unchanged reports whether a change only gives a run back as it was lent.
func (ep *endpointIndex) unchanged(c backlog.Change) bool {
	l, lent := ep.lent[idOf(c.Run)]
	return c.Op == backlog.OpPut && c.Run.Stored && lent && l.progress == c.Run.Progress
}

func (ep *endpointIndex) isLent(id runID) bool {
	_, lent := ep.lent[id]
	return lent
}

// expose lets scans find a run.
func (ep *endpointIndex) expose(id runID, p model.Progress) {
	if p.Unmatched() {
		ep.firstUnmatched = earlier(ep.firstUnmatched, id)
		return
	}
	at := duePosition{p.Due, id}
	ep.firstDue, ep.firstID = earlier(ep.firstDue, at), earlier(ep.firstID, id)
	if p.Step == 0 {
		ep.untried = earlier(ep.untried, at)
	}
}

func (ep *endpointIndex) summary() backlog.Summary {
	if ep.count == ep.lentCount {
		ep.firstDue, ep.firstID, ep.firstUnmatched = lastDue, lastID, lastID
	}
	if len(ep.lent) == 0 {
		ep.lent = nil // a map never shrinks
	}
	return backlog.Summary{
		Count: ep.count, Bytes: ep.size.full, NextDue: ep.firstDue.due, NextDeadline: ep.firstID.deadline,
		Unmatched:  ep.firstUnmatched != lastID,
		NextUnseen: later(ep.firstDue, ep.unseen).due, NextUntried: later(ep.firstDue, ep.untried).due,
	}
}
