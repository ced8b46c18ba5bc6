package lanes

import "hooklane/internal/model"

// wakeBy has a lane reviewed no later than at. An earlier timer stands: a needless review
// is cheaper than moving the lane in the heap at every attempt.
func (s *Scheduler) wakeBy(l *lane, at model.Millis) {
	if at != model.Never && (l.timer.lane == nil || int64(at) < l.timer.key) {
		s.timers.set(&l.timer, l, int64(at), 0)
	}
}

// nextTimer returns when the first lane needs a review.
func (s *Scheduler) nextTimer() model.Millis {
	if len(s.timers) == 0 {
		return model.Never
	}
	return model.Millis(s.timers[0].key)
}
