package lanes

import (
	"cmp"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

func (l *lane) live() int        { return l.fresh.len() + l.due.len() }
func (l *lane) queued() int      { return l.live() + l.replays.len() }
func (l *lane) queuedBytes() int { return l.fresh.bytes + l.due.bytes + l.replays.bytes }

// spillBytesPerSecond paces the parking of queues that have stopped moving.
const spillBytesPerSecond = 8 << 20

// admit queues a fresh run, or parks it.
func (s *Scheduler) admit(now model.Millis, l *lane, run *backlog.Run) {
	q, ahead := &l.fresh, l.live()
	if isNewReplay(run) {
		q, ahead = &l.replays, l.replays.len()
	}
	if l.parksAtOnce(now, run, ahead >= s.cfg.LaneQueue) {
		s.park(now, l, run)
		return
	}
	s.enqueue(now, q, run)
}

// parksAtOnce reports whether a fresh run goes to the retry log without a place in a queue.
func (l *lane) parksAtOnce(now model.Millis, run *backlog.Run, queueFull bool) bool {
	switch mode := l.mode(); {
	case mode == closed: // it is about to fail
		return false
	case mode == parking, mode == probing && !l.isSampling():
		return true
	}
	// A recovering lane drains oldest first, so a new run goes behind the rest,
	// unless the rest may be what the receiver refuses.
	draining := l.State == model.Recovering && !l.Refusing && (l.backlog.NextDue <= now || l.due.len() > 0)
	return run.Sequence != "" || draining || queueFull
}

// admitLent queues a run that the retry log has lent.
func (s *Scheduler) admitLent(now model.Millis, l *lane, run *backlog.Run) {
	if isNewReplay(run) && l.replays.len() < s.cfg.LaneQueue {
		s.enqueue(now, &l.replays, run)
	} else {
		s.enqueue(now, &l.due, run)
	}
}

func isNewReplay(run *backlog.Run) bool {
	return originOf(run) == model.OriginReplay && run.Attempts == run.Prior
}

func (s *Scheduler) enqueue(now model.Millis, q *queue, run *backlog.Run) {
	q.push(run, now)
	s.queuedBytes += sizeOf(run)
}

// nextQueue returns the queue of the lane's next run. Fresh runs and due ones take turns.
func (l *lane) nextQueue() *queue {
	switch {
	case l.live() == 0:
		return &l.replays
	case l.fresh.len() == 0 || l.dueNext && l.due.len() > 0:
		return &l.due
	default:
		return &l.fresh
	}
}

func (s *Scheduler) dequeue(l *lane) *backlog.Run {
	q := l.nextQueue()
	l.dueNext = q == &l.fresh
	return s.pop(q)
}

func (s *Scheduler) pop(q *queue) *backlog.Run {
	run := q.pop()
	s.queuedBytes -= sizeOf(run)
	return run
}

// reviewQueues empties the queues of a lane that cannot send them soon.
func (s *Scheduler) reviewQueues(now model.Millis, l *lane) model.Millis {
	mode := l.mode()
	if mode != sending && mode != probing {
		s.bytes.leave(l)
	}
	if mode != probing {
		l.wanted = ""
	}
	if l.probe != nil && mode != probing {
		s.enqueue(now, &l.due, s.takeProbe(l))
	}
	if mode == closed {
		l.closedReason = model.ReasonDisabled
		if l.settings.Status == model.StatusDeleted {
			l.closedReason = model.ReasonDeleted
		}
		for l.queued() > 0 {
			s.deadLetter(now, l, s.dequeue(l), l.closedReason)
		}
	}
	if l.queued() == 0 {
		l.spillAt = 0
		return model.Never
	}
	stale := model.Never
	if l.live() > 0 {
		stale = min(l.fresh.oldest(), l.due.oldest()).Add(s.cfg.ParkAfter)
	}
	if l.wantsBytes > 0 { // its runs are large, and would keep the queues' memory from lanes that can send
		stale = min(stale, l.wantedAt.Add(s.cfg.SlowAfter))
	}
	if now < stale && (mode == sending || mode == awaitingConfig || l.isSampling()) {
		if now >= l.spillAt { // a place that is still ahead is kept, or hovering would book many
			l.spillAt = 0
		}
		return stale
	}
	if !l.held {
		if l.spillAt == 0 {
			l.spillAt = s.spills.reserve(now, float64(l.queuedBytes()))
		}
		if now < l.spillAt {
			return l.spillAt
		}
	}
	s.spill(now, l)
	return model.Never
}

// reviewReplays parks the replays that get no turn, so that they hold back no commit.
func (s *Scheduler) reviewReplays(now model.Millis, l *lane) model.Millis {
	for l.replays.len() > 0 {
		if stale := l.replays.oldest().Add(s.cfg.ParkAfter); now < stale {
			return stale
		}
		s.park(now, l, s.pop(&l.replays))
	}
	return model.Never
}

func (s *Scheduler) spill(now model.Millis, l *lane) {
	l.spillAt = 0
	for l.queued() > 0 {
		run := s.dequeue(l)
		l.markUnseen(now, run)
		s.park(now, l, run)
	}
}

// shed brings the node back within its byte budget at the cost of the lanes
// that hold the most. It frees a little more, to pay for the sorting: much more
// would be one long write, which the other lanes would feel.
func (s *Scheduler) shed(now model.Millis) {
	var holders []*lane
	for _, l := range s.all {
		if l.queued() > 0 {
			holders = append(holders, l)
		}
	}
	slices.SortFunc(holders, func(a, b *lane) int { return cmp.Compare(b.queuedBytes(), a.queuedBytes()) })
	for _, l := range holders {
		if s.queuedBytes <= s.cfg.QueueBytes-s.cfg.QueueBytes/128 {
			return
		}
		s.spill(now, l)
		l.shedUntil = now.Add(s.jitter(budgetWait))
		s.review(now, l)
	}
}
