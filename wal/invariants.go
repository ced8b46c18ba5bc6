package wal

import "hooklane/internal/invariant"

// These checks run only in test binaries; see package invariant.

// check runs for each endpoint that a transaction has touched, so it reads nothing from the disk.
func (ep *endpointIndex) check() {
	invariant.Check(ep.lentCount >= 0 && ep.lentCount <= min(ep.count, len(ep.lent)), "only stored runs count as lent")
	invariant.Check(ep.size.own >= 0 && (ep.count > 0 || ep.size == size{}), "only stored runs take space")
	invariant.Check(!ep.changed, "each change of a count is committed")
}

// checkLoan runs before a run is lent.
func (qx *queryTxn) checkLoan(id runID) {
	invariant.Check(!qx.ep.isLent(id), "a run is lent only once at a time")
	invariant.Check(!qx.store.catchingUp[qx.ep.partition], "a partition lends nothing until it has caught up")
}

// maxCheckedRuns keeps a test of a large log from reading all of it at each start.
const maxCheckedRuns = 2000

// checkKeys runs when an endpoint is loaded. It counts the endpoint's keys on the disk, while the log is small.
func (x *txn) checkKeys(ep *endpointIndex) {
	if x.store.Waiting()+int64(ep.count) > maxCheckedRuns {
		return
	}
	keys := map[kind]int{}
	for _, k := range [...]kind{kindBody, kindProgress, kindDue, kindBehind} {
		afterLast := append(append(prefix(ep.partition, k), ep.endpoint...), 1)
		x.scan(x.store.db, ep.key(k), afterLast, func(_, _ []byte) bool {
			keys[k]++
			return true
		})
	}
	invariant.Check(x.err != nil || keys[kindBody] == ep.count, "an endpoint's count is that of its runs")
	invariant.Check(x.err != nil || keys[kindDue] == keys[kindProgress] && keys[kindDue]+keys[kindBehind] == ep.count,
		"each run is either indexed or behind the first of its sequence")
}
