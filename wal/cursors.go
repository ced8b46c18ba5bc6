package wal

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// maxUntriedScan bounds one query's search for an untried run. The next goes on from there.
const maxUntriedScan = 1000

// cursors are a shelf's places in the due index, for a lane that looks through
// its backlog without sending most of it. The zero cursors are at the start.
type cursors struct {
	unseen  duePosition // Query.Unseen has come past every run that sorts before it
	untried duePosition // no run with an unused schedule that is not lent sorts before it
}

// placed takes note of a run that has a new place in the due index.
func (c *cursors) placed(at duePosition) {
	if at.due != model.DueUnmatched {
		c.unseen = earlier(c.unseen, at)
	}
}

// exposed takes note of a run that queries can find, for the first time or again.
func (c *cursors) exposed(at duePosition, p model.Progress) {
	if p.Step == 0 {
		c.untried = earlier(c.untried, at)
	}
}

func earlier(a, b duePosition) duePosition {
	if b.compare(a) < 0 {
		return b
	}
	return a
}

func later(a, b duePosition) duePosition {
	if b.compare(a) > 0 {
		return b
	}
	return a
}

func (qx *queryTxn) unseen(q backlog.Query) (runs []*backlog.Run) {
	c := &qx.ep.cursors
	runs, c.unseen = qx.lendDue(c.unseen, q.Now, q.Unseen)
	return runs
}

func (qx *queryTxn) untried(q backlog.Query) (runs []*backlog.Run) {
	c, seen := &qx.ep.cursors, 0
	c.untried = qx.visitDue(c.untried, q.Now, func(id runID) bool {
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
