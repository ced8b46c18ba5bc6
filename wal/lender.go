package wal

import (
	"fmt"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

const (
	// maxProbeScan bounds the search for a probe that Retry-After allows.
	maxProbeScan = 10_000
	// runOverheadBytes makes runs with small bodies count for something too.
	runOverheadBytes = 1 << 10
)

// lender answers one query.
type lender struct {
	*exchange
	shelf         *shelf
	budget, spent int // bytes
}

func (ln *lender) answer(q backlog.Query, a *backlog.Answer) {
	if ln.shelf.count == ln.shelf.out || ln.log.catchingUp[ln.shelf.partition] || ln.err != nil {
		return
	}
	// Matches come first, so that the runs that wait are theirs, even the expired ones.
	if q.Unmatched > 0 && ln.shelf.firstUnmatched != lastID {
		a.Matches = ln.matches(q)
	}
	if q.Probe != 0 {
		a.Probe = ln.probe(q)
	}
	if q.Due > 0 && ln.shelf.firstDue.due <= q.Now {
		a.Due = ln.due(q)
	}
	if q.Untried {
		a.Due = append(a.Due, ln.untried(q)...)
	}
	if q.Unseen > len(a.Due) {
		q.Unseen -= len(a.Due)
		a.Due = append(a.Due, ln.unseen(q)...)
	}
	if ln.shelf.firstID.deadline < q.Expired {
		a.Expired = ln.expired(q)
	}
}

func (ln *lender) spare() bool { return ln.spent < ln.budget && ln.err == nil }

func (ln *lender) due(q backlog.Query) (runs []*backlog.Run) {
	sh := ln.shelf
	sh.cursors.unseen = slot{}
	runs, sh.firstDue = ln.lendDue(sh.firstDue, q.Now, q.Due)
	return runs
}

// lendDue lends up to n due runs from a slot on. It also returns the slot of the first run that it has not passed.
func (ln *lender) lendDue(from slot, now model.Millis, n int) (runs []*backlog.Run, next slot) {
	next = ln.visitDue(from, now, func(id runID) bool {
		if len(runs) == n {
			return false
		}
		runs = append(runs, ln.lend(id, ln.progressOf(id)))
		return true
	})
	return runs, next
}

// visitDue visits the due runs that can be lent, from a slot on, until visit returns
// false or the budget is spent. It returns the slot of the first run that it has not passed.
func (ln *lender) visitDue(from slot, now model.Millis, visit func(runID) bool) slot {
	sh, stop := ln.shelf, lastSlot
	from = later(from, sh.firstDue)
	if from == lastSlot {
		return stop
	}
	ln.scan(ln.log.db, sh.dueKey(from), sh.dueKey(lastSlot), backlog.Oldest, func(key, _ []byte) bool {
		at := slot{model.Millis(number(key, 3)), idAtEnd(key)}
		if sh.isLent(at.id) || at.due == model.DueUnmatched || at.id.deadline < now { // the last is for expired to find
			return true
		}
		if at.due > now || !ln.spare() || !visit(at.id) {
			stop = at
		}
		return stop == lastSlot
	})
	return stop
}

func (ln *lender) progressOf(id runID) model.Progress {
	return ln.progress(ln.get(ln.log.db, ln.shelf.runKey(kindProgress, id)))
}

func (ln *lender) expired(q backlog.Query) (runs []*backlog.Run) {
	sh, stop := ln.shelf, lastID
	ln.scan(ln.log.db, sh.runKey(kindProgress, sh.firstID), sh.runKey(kindProgress, lastID), backlog.Oldest, func(key, value []byte) bool {
		switch id, p := idAtEnd(key), ln.progress(value); {
		case sh.isLent(id), p.Unmatched():
		case id.deadline >= q.Expired || !ln.spare():
			stop = id
			return false
		default:
			run := ln.lend(id, p)
			runs = append(append(runs, run), ln.expiredBehind(run, q)...)
		}
		return true
	})
	sh.firstID = stop
	return runs
}

// expiredBehind lends the expired runs that follow the first of a sequence, so
// that a long one need not expire at one run an exchange.
func (ln *lender) expiredBehind(first *backlog.Run, q backlog.Query) (runs []*backlog.Run) {
	if first.Sequence == "" {
		return nil
	}
	sp, _ := ln.span(ln.log.db, ln.shelf, first.Sequence)
	for id, p := range ln.behind(ln.log.db, ln.shelf, first.Sequence, sp) {
		if id.deadline >= q.Expired || ln.shelf.isLent(id) || !ln.spare() {
			break
		}
		runs = append(runs, ln.lend(id, p))
	}
	return runs
}

func (ln *lender) probe(q backlog.Query) (run *backlog.Run) {
	sh, seen := ln.shelf, 0
	fit := func(id runID, p model.Progress) bool {
		return !sh.isLent(id) && !p.Unmatched() && p.NotBefore <= q.Now && id.deadline >= q.Now
	}
	if q.ProbeEvent != "" {
		for _, k := range ln.keysOfEvent(q.ProbeEvent) {
			if p, at := ln.find(sh, k); at == indexed && fit(k.id, p) {
				return ln.lend(k.id, p)
			}
		}
	}
	from := runID{deadline: q.Now}
	if sh.firstID.compare(from) > 0 {
		from = sh.firstID
	}
	if from == lastID {
		return nil
	}
	ln.scan(ln.log.db, sh.runKey(kindProgress, from), sh.runKey(kindProgress, lastID), q.Probe, func(key, value []byte) bool {
		if id, p := idAtEnd(key), ln.progress(value); fit(id, p) {
			run = ln.lend(id, p)
		}
		seen++
		return run == nil && seen < maxProbeScan
	})
	return run
}

func (ln *lender) lend(id runID, p model.Progress) *backlog.Run {
	sh := ln.shelf
	run := &backlog.Run{Progress: p, Partition: sh.partition, Offset: id.offset, Stored: true}
	var err error
	if run.Delivery, err = ln.readDelivery(ln.log.db, sh, id); err != nil {
		ln.check(fmt.Errorf("the run at offset %d of partition %d: %w", id.offset, sh.partition, err))
	}
	sh.lend(id, p)
	ln.spent += len(run.Body) + runOverheadBytes
	return run
}
