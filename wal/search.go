package wal

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// All other lanes' changes wait while searches read.
const (
	maxSearchBytes = 1 << 20 // of one step
	// maxSearchedBytes is of one exchange. Past it a step reads nothing, and the search goes on with the next.
	maxSearchedBytes = 4 << 20
)

// search takes one step of a search, which leaves out the runs that are lent or unmatched.
func (qx *queryTxn) search(s backlog.Search) *backlog.Found {
	if qx.searchedBytes >= maxSearchedBytes {
		return &backlog.Found{Rest: &s}
	}
	// Event keys may be missing, and for a small backlog they save nothing.
	if qx.ep.firstUnkeyed != lastID || len(s.EventIDs) >= qx.ep.count {
		s.EventIDs = nil
	}
	step := searchStep{queryTxn: qx, takes: s.Takes}
	if len(s.EventIDs) > 0 {
		step.byEvent(s)
	} else {
		step.throughAll(s)
	}
	qx.searchedBytes += step.ReadBytes
	return &step.Found
}

type searchStep struct {
	*queryTxn
	backlog.Found
	takes func(*model.Delivery) bool
}

// full lets a step that begins read one run, so that a search ends however little budget each query has.
func (st *searchStep) full() bool {
	return st.ReadBytes >= maxSearchBytes || st.ReadBytes > 0 && !st.hasBudget()
}

func (st *searchStep) byEvent(s backlog.Search) {
	for ; len(s.EventIDs) > 0; s.EventIDs = s.EventIDs[1:] {
		if st.full() {
			st.Rest = &s
			return
		}
		st.ReadBytes += runOverheadBytes
		keys := st.keysOfEvent(st.ep, s.EventIDs[0], runID{})
		if len(keys) == maxRunsOfEvent { // there may be more
			st.Rest = &backlog.Search{Takes: s.Takes}
			return
		}
		for _, k := range keys {
			if value := st.get(st.store.db, st.ep.runKey(kindBody, k.id)); value != nil {
				st.consider(k.id, value)
			}
		}
	}
}

func (st *searchStep) throughAll(s backlog.Search) {
	st.scanRuns(st.store.db, st.ep, kindBody, runID{s.Deadline, s.Rank}, func(id runID, value []byte) bool {
		if st.full() {
			s.Deadline, s.Rank = id.deadline, id.offset
			st.Rest = &s
			return false
		}
		st.consider(id, value)
		return st.err == nil
	})
}

// consider lends a run if the search takes it. value is its stored delivery.
func (st *searchStep) consider(id runID, value []byte) {
	st.ReadBytes += len(value) + runOverheadBytes
	d, err := decodeStored(value)
	if !st.check(err) || st.ep.isLent(id) || !st.takes(&d.Delivery) {
		return
	}
	if p, at := st.find(st.ep, runKey{id, d.Sequence, d.EventID}); at != absent && !p.Unmatched() {
		st.Runs = append(st.Runs, st.lend(id, p))
	}
}
