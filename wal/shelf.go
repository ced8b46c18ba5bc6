package wal

import "hooklane/internal/model"

// shelf is what memory holds of one endpoint's runs.
type shelf struct {
	endpoint  string
	partition int32
	count     int
	lent      map[runID]model.Progress // as stored

	// No run that is not lent sorts before these.
	firstDue slot
	firstID  runID

	answer  int // its place in the answers of this exchange, counting from 1
	changed bool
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

func (sh *shelf) behindKey(sequence string, offset int64) []byte {
	return appendNumbers(append(sh.key(kindBehind), sequence...), offset)
}

func (sh *shelf) lend(id runID, p model.Progress) {
	if sh.lent == nil {
		sh.lent = map[runID]model.Progress{}
	}
	sh.lent[id] = p
}

func (sh *shelf) isLent(id runID) bool {
	_, lent := sh.lent[id]
	return lent
}

// offer lets scans find a run.
func (sh *shelf) offer(at slot) {
	if at.compare(sh.firstDue) < 0 {
		sh.firstDue = at
	}
	if at.id.compare(sh.firstID) < 0 {
		sh.firstID = at.id
	}
}

func (sh *shelf) backlog() model.Backlog {
	if sh.count == len(sh.lent) {
		sh.firstDue, sh.firstID = lastSlot, lastID
	}
	if len(sh.lent) == 0 {
		sh.lent = nil // a map never shrinks
	}
	return model.Backlog{Count: sh.count, NextDue: sh.firstDue.due, NextDeadline: sh.firstID.deadline}
}
