package lanes

import (
	"maps"
	"slices"

	"hooklane/internal/model"
)

// Stats is a snapshot for metrics.
type Stats struct {
	MainSlots, SlowSlots int // in use
	InFlightBytes        int // beyond what their slots pay for
	WaitingForBytes      int // lanes
	Aborted              int // attempts, since the start
	QueuedBytes          int
	PendingBytes         int // in the next Batch
	Lanes                map[model.HealthState]int
	// Suspect is set while most tenants and hosts fail together. The fault is then likely
	// in the node's own network, so no endpoint is disabled for failing.
	Suspect bool
	Resends Resends
}

// Stats returns the present figures.
func (s *Scheduler) Stats() Stats {
	return Stats{
		MainSlots: s.slots.pools[mainPool].used.total(), SlowSlots: s.slots.pools[slowPool].used.total(),
		QueuedBytes: s.queuedBytes, PendingBytes: s.batchBytes,
		InFlightBytes: s.bytes.used(), WaitingForBytes: s.bytes.waiting.len, Aborted: s.bytes.aborted,
		Lanes: maps.Clone(s.byHealth), Suspect: s.suspect, Resends: s.resends,
	}
}

// Loads adds up the lanes of each partition. It walks all lanes.
func (s *Scheduler) Loads() map[int32]model.PartitionLoad {
	loads := map[int32]model.PartitionLoad{}
	for _, l := range s.all {
		load := loads[l.partition]
		load.Lanes++
		load.InFlight += l.inFlight.len
		load.Waiting += int64(l.backlog.Count)
		loads[l.partition] = load
	}
	return loads
}

// LargestBacklogs returns up to n lanes with the most runs in the retry log, largest first. It walks all lanes,
// and also counts their attempts in flight.
func (s *Scheduler) LargestBacklogs(n int) (inFlight int, largest []model.LaneStatus) {
	largest = make([]model.LaneStatus, 0, n+1)
	for _, l := range s.all {
		inFlight += l.inFlight.len
		waiting, place := int64(l.backlog.Count), len(largest)
		for place > 0 && largest[place-1].Waiting < waiting {
			place--
		}
		if waiting > 0 && place < n {
			status := model.LaneStatus{Endpoint: l.id, Tenant: l.settings.TenantID, Health: l.health.State, Waiting: waiting}
			largest = slices.Insert(largest, place, status)[:min(len(largest)+1, n)]
		}
	}
	return inFlight, largest
}
