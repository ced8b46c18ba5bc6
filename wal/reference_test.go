package wal_test

import (
	"cmp"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// reference is one endpoint's part of the log, done the plain way: a slice in
// the order of the topic, searched in full for every query.
type reference []*entry

type entry struct {
	run  backlog.Run
	lent bool
}

func (e *entry) lend() *backlog.Run {
	e.lent = true
	run := e.run
	return &run
}

func byAge(a, b *entry) int {
	return cmp.Or(cmp.Compare(a.run.Deadline, b.run.Deadline), cmp.Compare(a.run.Offset, b.run.Offset))
}

func (r *reference) change(c backlog.Change) {
	i := slices.IndexFunc(*r, func(e *entry) bool { return e.run.Offset == c.Run.Offset })
	e := &entry{run: *c.Run}
	e.run.Stored = true
	switch {
	case c.Op == backlog.OpRemove:
		*r = slices.Delete(*r, i, i+1)
	case i < 0:
		*r = append(*r, e)
	default:
		(*r)[i] = e
	}
}

// free returns, oldest first, the runs that are neither lent nor behind another.
func (r reference) free() (free []*entry) {
	seen := map[string]bool{}
	for _, e := range r {
		if !e.lent && !e.run.Unmatched() && (e.run.Sequence == "" || !seen[e.run.Sequence]) {
			free = append(free, e)
		}
		seen[e.run.Sequence] = true
	}
	slices.SortFunc(free, byAge)
	return free
}

func (r reference) live(now model.Millis) []*entry {
	return slices.DeleteFunc(r.free(), func(e *entry) bool { return e.run.Deadline < now })
}

func (r reference) probe(q backlog.Query) *backlog.Run {
	allowed := slices.DeleteFunc(r.live(q.Now), func(e *entry) bool { return e.run.NotBefore > q.Now })
	named := slices.IndexFunc(allowed, func(e *entry) bool { return e.run.EventID == q.ProbeEvent })
	switch {
	case q.Probe == 0 || len(allowed) == 0:
		return nil
	case named >= 0:
		return allowed[named].lend()
	case q.Probe == backlog.Oldest:
		return allowed[0].lend()
	default:
		return allowed[len(allowed)-1].lend()
	}
}

func (r reference) due(q backlog.Query) (runs []*backlog.Run) {
	live := r.live(q.Now)
	slices.SortStableFunc(live, func(a, b *entry) int { return cmp.Compare(a.run.Due, b.run.Due) })
	for _, e := range live {
		if e.run.Due <= q.Now && len(runs) < q.Due {
			runs = append(runs, e.lend())
		}
	}
	return runs
}

func (r reference) expired(q backlog.Query) (runs []*backlog.Run) {
	for _, head := range r.free() {
		for _, e := range r {
			if e != head && (e.run.Sequence == "" || e.run.Sequence != head.run.Sequence) {
				continue
			}
			if e.run.Deadline >= q.Expired || e.lent {
				break
			}
			runs = append(runs, e.lend())
		}
	}
	return runs
}

// matches leaves out Followed and Completion, which have tests of their own.
func (r reference) matches(q backlog.Query) (matches []backlog.Match) {
	sorted, lent := slices.SortedFunc(slices.Values(r), byAge), 0
	for _, resend := range sorted {
		if resend.lent || !resend.run.Unmatched() || lent == q.Unmatched {
			continue
		}
		lent++
		i := slices.IndexFunc(matches, func(m backlog.Match) bool { return m.Resends[0].EventID == resend.run.EventID })
		if i < 0 {
			i, matches = len(matches), append(matches, backlog.Match{})
		}
		matches[i].Resends = append(matches[i].Resends, resend.lend())
		for _, e := range sorted {
			if !e.lent && !e.run.Unmatched() && e.run.EventID == resend.run.EventID {
				matches[i].Waiting = append(matches[i].Waiting, e.lend())
			}
		}
	}
	return matches
}
