package lanes

import (
	"slices"

	"hooklane/internal/model"
)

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
