package lanes

import (
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A node gives partitions up in three steps: Hold stops their lanes, the caller waits a moment for the attempts in
// flight, and Release parks the rest. A node that has lost them already calls Abandon instead of Hold.

// Restore takes what the retry log holds: at the start, or when a partition has caught up.
func (s *Scheduler) Restore(now model.Millis, c backlog.Contents) {
	for _, d := range c.Departures { // first, so that no lane takes an exported run for one that has ended
		s.noteDeparture(now, d)
	}
	for _, stored := range c.Health {
		if !s.released(stored.Endpoint, stored.Partition) {
			s.restoreHealth(now, s.laneFor(now, stored.Endpoint, stored.Partition), stored.Health)
		}
	}
	for _, stored := range c.Backlogs {
		isNews := stored.Backlog.Count > 0 || s.findLane(stored.Endpoint, stored.Partition) != nil
		if isNews && !s.released(stored.Endpoint, stored.Partition) {
			l := s.laneFor(now, stored.Endpoint, stored.Partition)
			l.backlog.Summary = stored.Backlog
			s.review(now, l)
		}
	}
	for i := range c.Handoffs { // last, since a handoff speaks of the runs before it
		s.receiveHandoff(now, &c.Handoffs[i])
	}
}

func (s *Scheduler) holds(partition int32) bool { return s.held != nil && s.held(partition) }

// released reports whether an endpoint's lane has been dropped with its partition, and must not be made again.
func (s *Scheduler) released(endpoint string, partition int32) bool {
	return s.holds(partition) && s.findLane(endpoint, partition) == nil
}

// Hold stops the lanes of some partitions and parks their queues, as the first
// step in giving the partitions up. It replaces the last hold; nil holds none.
func (s *Scheduler) Hold(now model.Millis, holds func(partition int32) bool) {
	s.held = holds
	for _, l := range s.all {
		if held := s.holds(l.partition); held != l.held {
			l.held = held
			s.review(now, l)
		}
	}
}

// HeldInFlight reports whether a held lane has an attempt in flight.
func (s *Scheduler) HeldInFlight() bool {
	return slices.ContainsFunc(s.all, func(l *lane) bool { return l.held && l.inFlight.len > 0 })
}

// Release settles all that the held lanes still have, without waiting for their
// receivers, stores what they have learned, and drops them. The results of their
// attempts in flight are ignored: the next owner makes those again. End the hold
// only after the next Batch has been answered.
func (s *Scheduler) Release(now model.Millis) {
	for _, l := range s.all {
		if !l.held {
			continue
		}
		for a := range l.attempts {
			if !a.Run.Stored && !a.abandoned {
				s.park(now, l, a.Run)
			}
		}
		if l.health.saved || l.cap.learned || l.health.FirstFailure != 0 {
			s.saveHealth(l)
		}
	}
	s.Abandon(s.held)
}

// Abandon drops the lanes of partitions that another node may own already, and
// holds the partitions as Release does. What the lanes had not settled was not
// committed either, so that node reads it again.
func (s *Scheduler) Abandon(holds func(partition int32) bool) {
	s.held = holds
	for _, l := range slices.Backward(s.all) { // backwards, since remove fills the gap from the end
		if holds(l.partition) {
			s.remove(l)
		}
	}
}
