package wal

import (
	"fmt"

	"hooklane/internal/backlog"
	"hooklane/internal/invariant"
	"hooklane/internal/model"
)

const (
	// maxProbeScan bounds the search for a probe that Retry-After allows.
	maxProbeScan = 10_000
	// maxUntriedScan bounds one query's search for an untried run. The next query goes on from there.
	maxUntriedScan = 1000
	// runOverheadBytes makes runs with small bodies count for something too.
	runOverheadBytes = 1 << 10
)

// queryTxn answers one query.
type queryTxn struct {
	*txn
	ep            *endpointIndex
	budget, spent int // bytes
}

// run lends what the query asks for, and adds it to the reply.
func (qx *queryTxn) run(q backlog.Query, reply *backlog.Reply) {
	if qx.ep.count == qx.ep.lentCount || qx.store.catchingUp[qx.ep.partition] || qx.err != nil {
		return
	}
	// Matches come first, so that the runs that wait are theirs, even the expired ones.
	if q.Unmatched > 0 && qx.ep.firstUnmatched != lastID {
		reply.Matches = qx.matches(q)
	}
	if q.Probe != 0 {
		reply.Probe = qx.probe(q)
	}
	if q.Due > 0 && qx.ep.firstDue.due <= q.Now {
		qx.ep.unseen = duePosition{}
		reply.Due = qx.lendDue(&qx.ep.firstDue, q.Now, q.Due)
	}
	if q.Untried {
		reply.Due = append(reply.Due, qx.untried(q)...)
	}
	if q.Unseen > len(reply.Due) {
		reply.Due = append(reply.Due, qx.lendDue(&qx.ep.unseen, q.Now, q.Unseen-len(reply.Due))...)
	}
	if qx.ep.firstID.deadline < q.Expired {
		reply.Expired = qx.expired(q)
	}
}

func (qx *queryTxn) hasBudget() bool { return qx.spent < qx.budget && qx.err == nil }

// lendDue lends up to n due runs from a cursor on, and moves the cursor to the first run that it has not passed.
func (qx *queryTxn) lendDue(cursor *duePosition, now model.Millis, n int) (runs []*backlog.Run) {
	*cursor = qx.visitDue(*cursor, now, func(id runID) bool {
		if len(runs) == n {
			return false
		}
		runs = append(runs, qx.lend(id, qx.progressOf(id)))
		return true
	})
	return runs
}

// visitDue visits the due runs that can be lent, from a position on, until visit returns
// false or the budget is spent. It returns the position of the first run that it has not passed.
func (qx *queryTxn) visitDue(from duePosition, now model.Millis, visit func(runID) bool) duePosition {
	ep, stop := qx.ep, lastDue
	from = later(from, ep.firstDue)
	if from == lastDue {
		return stop
	}
	qx.scan(qx.store.db, ep.dueKey(from), ep.dueKey(lastDue), func(key, _ []byte) bool {
		at := duePosition{model.Millis(number(key, 3)), idAtEnd(key)}
		if ep.isLent(at.id) || at.due == model.DueUnmatched || at.id.deadline < now { // expired finds the last kind
			return true
		}
		if at.due > now || !qx.hasBudget() || !visit(at.id) {
			stop = at
		}
		return stop == lastDue
	})
	return stop
}

func (qx *queryTxn) progressOf(id runID) model.Progress {
	return qx.progress(qx.get(qx.store.db, qx.ep.runKey(kindProgress, id)))
}

func (qx *queryTxn) expired(q backlog.Query) (runs []*backlog.Run) {
	ep, stop := qx.ep, lastID
	qx.scanRuns(qx.store.db, ep, kindProgress, ep.firstID, func(id runID, value []byte) bool {
		switch p := qx.progress(value); {
		case ep.isLent(id), p.Unmatched():
		case id.deadline >= q.Expired || !qx.hasBudget():
			stop = id
			return false
		default:
			run := qx.lend(id, p)
			runs = append(append(runs, run), qx.expiredBehind(run, q)...)
		}
		return true
	})
	ep.firstID = stop
	return runs
}

// expiredBehind lends the expired runs that follow the first of a sequence, so
// that a long one need not expire at one run an exchange.
func (qx *queryTxn) expiredBehind(first *backlog.Run, q backlog.Query) (runs []*backlog.Run) {
	if first.Sequence == "" {
		return nil
	}
	sp, _ := qx.span(qx.store.db, qx.ep, first.Sequence)
	for id, p := range qx.behind(qx.store.db, qx.ep, first.Sequence, sp) {
		if id.deadline >= q.Expired || qx.ep.isLent(id) || !qx.hasBudget() {
			break
		}
		runs = append(runs, qx.lend(id, p))
	}
	return runs
}

func (qx *queryTxn) probe(q backlog.Query) (run *backlog.Run) {
	ep, seen := qx.ep, 0
	fit := func(id runID, p model.Progress) bool {
		return !ep.isLent(id) && !p.Unmatched() && p.NotBefore <= q.Now && id.deadline >= q.Now
	}
	if q.ProbeEvent != "" {
		for _, k := range qx.keysOfEvent(ep, q.ProbeEvent, runID{}) {
			if p, at := qx.find(ep, k); at == indexed && fit(k.id, p) {
				return qx.lend(k.id, p)
			}
		}
	}
	from := later(ep.firstID, runID{deadline: q.Now})
	if from == lastID {
		return nil
	}
	start, end := ep.runKey(kindProgress, from), ep.runKey(kindProgress, lastID)
	qx.scanFromEnd(qx.store.db, start, end, q.Probe, func(key, value []byte) bool {
		if id, p := idAtEnd(key), qx.progress(value); fit(id, p) {
			run = qx.lend(id, p)
		}
		seen++
		return run == nil && seen < maxProbeScan
	})
	return run
}

func (qx *queryTxn) lend(id runID, p model.Progress) *backlog.Run {
	if invariant.Enabled {
		qx.checkLoan(id)
	}
	ep := qx.ep
	run := &backlog.Run{Progress: p, Partition: ep.partition, Offset: id.offset, Stored: true}
	var err error
	run.Delivery, err = qx.readDelivery(ep, id)
	if err != nil {
		qx.check(fmt.Errorf("the run at offset %d of partition %d: %w", id.offset, ep.partition, err))
	}
	ep.lend(id, p)
	qx.spent += len(run.Body) + runOverheadBytes
	return run
}

// untried lends the longest due run that has used no step of its schedule.
func (qx *queryTxn) untried(q backlog.Query) (runs []*backlog.Run) {
	seen := 0
	qx.ep.untried = qx.visitDue(qx.ep.untried, q.Now, func(id runID) bool {
		if len(runs) == 1 || seen == maxUntriedScan {
			return false
		}
		seen++
		if p := qx.progressOf(id); p.Step == 0 {
			runs = append(runs, qx.lend(id, p))
		}
		return true
	})
	return runs
}
