package lanes

import (
	"slices"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Restore takes what the retry log holds: at the start, or when a partition has
// caught up. What a lane has seen for itself by then beats its note.
func (s *Scheduler) Restore(now model.Millis, health []backlog.HealthUpdate, backlogs []backlog.Reply) {
	for _, n := range health {
		if s.released(n.Endpoint, n.Partition) {
			continue
		}
		l := s.laneFor(now, n.Endpoint, n.Partition)
		if l.saved || l.succeeded {
			if first := n.Health.FirstFailure; !l.succeeded && first != 0 && n.Health.Renewed == l.Renewed {
				l.FirstFailure = min(l.FirstFailure, first) // or handovers would keep putting off its disabling
			}
			if n.Health.Renewed == l.Renewed {
				l.Accepts.Merge(n.Health.Accepts)
				l.Selective = max(l.Selective, n.Health.Selective)
			}
			s.reportHealth(now, l)
			continue
		}
		s.byHealth[l.State]--
		l.Health, l.saved, l.savedFailure = n.Health, true, n.Health.FirstFailure != 0
		s.byHealth[l.State]++
		l.windowFullAt = now.Add(s.cfg.HealthWindow)
		if l.Cap > 0 {
			l.cap.current, l.cap.learned = min(l.Cap, l.cap.max), true
		}
		if l.State != model.Failing { // time spent stopped is not time without a 2xx
			l.LastSuccess = now
		} else if l.NextProbe < now { // probes missed while stopped must not all go now
			l.NextProbe = now.Add(time.Duration(s.rand.Float64() * float64(s.cfg.ProbeInterval)))
		}
		s.loadSettings(now, l)
		s.review(now, l)
	}
	for _, a := range backlogs {
		if !s.released(a.Endpoint, a.Partition) {
			l := s.laneFor(now, a.Endpoint, a.Partition)
			l.backlog = a.Backlog
			s.review(now, l)
		}
	}
}

// released reports whether news of an endpoint comes too late, as its partition is being given up.
func (s *Scheduler) released(endpoint string, partition int32) bool {
	return s.holds != nil && s.holds(partition) && s.lanes[endpoint] == nil
}

// Hold stops the lanes of some partitions and parks their queues, as the first
// step in giving the partitions up. It replaces the last hold; nil holds none.
func (s *Scheduler) Hold(now model.Millis, holds func(partition int32) bool) {
	s.holds = holds
	for _, l := range s.all {
		if held := holds != nil && holds(l.partition); held != l.held {
			l.held = held
			s.review(now, l)
		}
	}
}

// HeldInFlight reports whether a held lane has an attempt in flight.
func (s *Scheduler) HeldInFlight() bool {
	for _, l := range s.all {
		if l.held && l.inFlight.len > 0 {
			return true
		}
	}
	return false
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
		for a := range l.inFlight.all {
			if !a.Run.Stored {
				s.park(now, l, a.Run)
			}
		}
		if l.saved || l.cap.learned || l.FirstFailure != 0 {
			s.saveHealth(l)
		}
	}
	s.Abandon(s.holds)
}

// Abandon drops the lanes of partitions that another node may own already, and
// holds the partitions as Shelve does. What the lanes had not settled was not
// committed either, so that node reads it again.
func (s *Scheduler) Abandon(holds func(partition int32) bool) {
	s.holds = holds
	for _, l := range slices.Backward(s.all) { // backwards, since remove fills the gap from the end
		if holds(l.partition) {
			s.remove(l)
		}
	}
}
