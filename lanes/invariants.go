package lanes

import (
	"maps"

	"hooklane/internal/invariant"
)

// These checks run only in test binaries; see package invariant.

// checkLane runs after each review, so it takes constant time.
func (s *Scheduler) checkLane(l *lane) {
	sends := l.mode() == sending || l.mode() == probing
	invariant.Check(s.all[l.index] == l, "only a lane that has not been removed is reviewed")
	invariant.Check(l.slots.used.total() == l.inFlight.len, "a lane holds one slot for each attempt in flight")
	invariant.Check(s.slots.free() >= 0, "no more attempts are in flight than the node has slots")
	invariant.Check(sends || l.slots.rings[sharedRing].queue == nil, "only a lane that may send waits for a slot")
	invariant.Check(!l.held || l.queues.len() == 0, "a held lane has parked its queues")
	invariant.Check(l.probe.run == nil || l.mode() == probing, "only a probing lane has a probe")
	invariant.Check(l.queues.fresh.len() == 0 || l.queues.fresh.first().Sequence == "",
		"a run of a sequence is sent only from the retry log")
}

// checkTotals runs with each sweep. It counts again what the scheduler counts as it goes.
func (s *Scheduler) checkTotals() {
	var queuedBytes, probeBytes, dialing int
	byHealth, tenantLanes := maps.Clone(s.byHealth), map[*tenant]int{}
	for _, l := range s.all {
		queuedBytes += l.queues.bytes()
		if l.probe.run != nil {
			probeBytes += sizeOf(l.probe.run)
		}
		dialing += oneIf(l.dial.entry.lane != nil)
		byHealth[l.health.State]--
		tenantLanes[l.tenant]++
	}
	invariant.Check(queuedBytes == s.queuedBytes && probeBytes == s.probeBytes, "the queued bytes are those of the lanes")
	invariant.Check(dialing == len(s.dials.waiting), "only lanes that exist wait for connections")
	for _, uncounted := range byHealth {
		invariant.Check(uncounted == 0, "each lane is counted under its health")
	}
	for _, t := range s.tenants {
		invariant.Check(t.lanes == tenantLanes[t], "each lane is counted under its tenant")
	}
}
