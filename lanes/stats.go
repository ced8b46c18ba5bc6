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
	// ours, so none is disabled for failing.
	Suspect bool
	Resends Resends
}

// Stats returns the present figures.
func (s *Scheduler) Stats() Stats {
	return Stats{
		MainSlots: s.slots.pools[mainPool].used.total(), SlowSlots: s.slots.pools[slowPool].used.total(),
		QueuedBytes: s.queuedBytes, PendingBytes: s.batchBytes, Lanes: maps.Clone(s.byHealth), Suspect: s.suspect,
		InFlightBytes: s.bytes.used(), WaitingForBytes: s.bytes.waiting.len, Aborted: s.bytes.aborted, Resends: s.resends,
	}
}

// LargestBacklogs walks all lanes. It returns the attempts in flight, and up to n lanes
// with the most in the retry log, most first.
func (s *Scheduler) LargestBacklogs(n int) (inFlight int, worst []model.LaneStatus) {
	worst = make([]model.LaneStatus, 0, n+1)
	for _, l := range s.all {
		inFlight += l.inFlight.len
		waiting, place := int64(l.backlog.Count), len(worst)
		for place > 0 && worst[place-1].Waiting < waiting {
			place--
		}
		if waiting > 0 && place < n {
			worst = slices.Insert(worst, place, model.LaneStatus{Endpoint: l.id, Tenant: l.settings.TenantID, Health: l.State, Waiting: waiting})
			worst = worst[:min(len(worst), n)]
		}
	}
	return inFlight, worst
}
