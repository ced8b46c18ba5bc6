package dispatch

import (
	"hooklane/internal/model"
)

// Describe fills in what the dispatcher knows of a node. It may be called at any time.
func (d *Dispatcher) Describe(s *model.NodeStatus) {
	s.Partitions = indexesOf(d.meters.lag.Owned())
	s.Worst, s.Lanes = []model.LaneStatus{}, map[model.HealthState]int{}
	s.SendingLag, s.Waiting, s.Oldest = d.meters.lag.Records(), d.cfg.Log.Waiting(), d.cfg.Log.Oldest()
	if lp := d.loop.Load(); lp != nil {
		lp.mu.Lock()
		defer lp.mu.Unlock()
		s.Lanes = lp.scheduler.Stats().Lanes
		s.InFlight, s.Worst = lp.scheduler.LargestBacklogs(model.WorstLanes)
	}
}
