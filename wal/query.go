package wal

import (
	"fmt"
	"math"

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
	if q.Search != nil {
		reply.Found = qx.search(*q.Search)
	}
	if q.Probe != 0 {
		reply.Probe = qx.probe(q)
	}
	if q.Due > 0 && qx.ep.firstDue.due <= q.Now {
		qx.ep.unseen = duePosition{}
		reply.Due = qx.lendDue(&qx.ep.firstDue, q.Now, q.Due, anyStep)
	}
	if q.Untried {
		reply.Due = append(reply.Due, qx.lendDue(&qx.ep.untried, q.Now, 1, noStep)...)
	}
	if q.Unseen > len(reply.Due) {
		reply.Due = append(reply.Due, qx.lendDue(&qx.ep.unseen, q.Now, q.Unseen-len(reply.Due), anyStep)...)
	}
	if qx.ep.firstID.deadline < q.Expired {
		reply.Expired = qx.expired(q)
	}
}

func (qx *queryTxn) hasBudget() bool { return qx.spent < qx.budget && qx.err == nil }

// These say how many steps of its schedule a run may have used.
const (
	noStep  = 0
	anyStep = math.MaxInt
)

// lendDue lends up to n due runs that have used at most maxStep steps of their schedules. It starts from a cursor,
// and moves the cursor to the first run that it has not passed.
func (qx *queryTxn) lendDue(cursor *duePosition, now model.Millis, n, maxStep int) (runs []*backlog.Run) {
	ep, from, skipped := qx.ep, later(*cursor, qx.ep.firstDue), 0
	*cursor = lastDue
	if from == lastDue {
		return nil
	}
	qx.scan(qx.store.db, ep.dueKey(from), ep.dueKey(lastDue), func(key, _ []byte) bool {
		at := duePosition{model.Millis(number(key, 3)), idAtEnd(key)}
		if ep.isLent(at.id) || at.due == model.DueUnmatched || at.id.deadline < now { // expired finds the last kind
			return true
		}
		if at.due > now || !qx.hasBudget() || len(runs) == n || skipped == maxUntriedScan {
			*cursor = at
			return false
		}
		if p := qx.progressOf(at.id); p.Step <= maxStep {
			runs = append(runs, qx.lend(at.id, p))
		} else {
			skipped++
		}
		return true
	})
	return runs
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
	run := &backlog.Run{Progress: p, Partition: ep.partition, Offset: backlog.OffsetOf(id.offset), Stored: true}
	var err error
	run.Delivery, err = qx.readDelivery(ep, id)
	if err != nil {
		qx.check(fmt.Errorf("the run at offset %d of partition %d: %w", id.offset, ep.partition, err))
	}
	ep.lend(id, p)
	qx.spent += len(run.Body) + runOverheadBytes
	return run
}
