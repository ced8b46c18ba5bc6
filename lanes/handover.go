package lanes

import (
	"time"

	"hooklane/internal/model"
)

// Restore takes what the retry log holds. Call it before anything else.
func (s *Scheduler) Restore(now model.Millis, notes []model.Note, backlogs []model.Answer) {
	for _, n := range notes {
		l := s.laneFor(now, n.Endpoint, n.Partition)
		s.byHealth[l.Health]--
		l.Standing, l.noted, l.notedFailure = n.Standing, true, n.Standing.FirstFailure != 0
		s.byHealth[l.Health]++
		if l.Cap > 0 {
			l.cap.now, l.cap.learned = min(l.Cap, l.cap.max), true
		}
		if l.Health != model.Failing { // time spent stopped is not time without a 2xx
			l.LastSuccess = now
		} else if l.NextProbe < now { // probes missed while stopped must not all go now
			l.NextProbe = now.Add(time.Duration(s.rand.Float64() * float64(s.cfg.ProbeInterval)))
		}
		s.adopt(now, l)
		s.review(now, l)
	}
	s.Advance(now, backlogs)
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
		if l.held && l.flying.len > 0 {
			return true
		}
	}
	return false
}

// Shelve settles all that the held lanes still have, without waiting for their
// receivers, and stores what they have learned. Attempts in flight go on: one
// that finishes counts as usual, and any other is made again after a restart.
func (s *Scheduler) Shelve(now model.Millis) {
	for _, l := range s.all {
		if !l.held {
			continue
		}
		for a := range l.flying.all {
			if !a.Run.Stored {
				kept := *a.Run
				s.report(outcomeOf(now, model.OutcomeParked, &kept))
				s.settle(&kept)
				s.change(now, l, model.OpKeep, &kept)
				a.Run.Stored = true
			}
		}
		if l.noted || l.cap.learned || l.FirstFailure != 0 {
			s.note(l)
		}
	}
}
