package lanes

import (
	"cmp"
	"slices"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A lane keeps runs in memory only while it can send them soon. Otherwise it parks them in the retry log: when
// a queue is full or stalled, when its oldest run has waited for Config.ParkAfter, when the lane stops sending, and when
// the node's queues together pass Config.QueueBytes. Parking settles a run, so it also lets the partition commit.

// laneQueues holds the runs that a lane has in memory.
type laneQueues struct {
	fresh   queue // not in the retry log
	due     queue // lent by the retry log
	dueNext bool  // fresh and due take turns
	replays queue // not yet attempted; they are sent only while fresh and due are empty

	spillAt      model.Millis // when Scheduler.spills lets the lane park its queues, or zero
	closedReason model.Reason // why the lane was last closed
}

func (qs *laneQueues) live() int  { return qs.fresh.len() + qs.due.len() }
func (qs *laneQueues) len() int   { return qs.live() + qs.replays.len() }
func (qs *laneQueues) bytes() int { return qs.fresh.bytes + qs.due.bytes + qs.replays.bytes }

// spillBytesPerSecond paces the parking of queues that have stopped moving.
const spillBytesPerSecond = 8 << 20

// admit queues a fresh run, or parks it.
func (s *Scheduler) admit(now model.Millis, l *lane, run *backlog.Run) {
	q, ahead := &l.queues.fresh, l.queues.live()
	if isNewReplay(run) {
		q, ahead = &l.queues.replays, l.queues.replays.len()
	}
	if l.parksAtOnce(now, run, ahead >= s.cfg.LaneQueue || s.isStalled(now, l, l.requestsFor(ahead))) {
		s.park(now, l, run)
		return
	}
	s.enqueue(now, q, run)
}

// isStalled reports whether a lane's receiver has been silent for so long that a run with so many requests ahead of it
// would wait for Config.ParkAfter. Until it was parked, it would only take memory, and work from the collector.
func (s *Scheduler) isStalled(now model.Millis, l *lane, ahead int) bool {
	if l.inFlight.len == 0 {
		return false
	}
	silence := now.Sub(max(l.inFlight.front().started, l.dial.answeredAt))
	return silence >= s.cfg.SlowAfter && silence*time.Duration(ahead/l.inFlight.len) > s.cfg.ParkAfter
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
	hasDue := l.backlog.NextDue <= now || l.queues.due.len() > 0
	draining := l.health.State == model.Recovering && !l.health.Refusing && hasDue
	return run.Sequence != "" || draining || queueFull
}

// admitLent queues a run that the retry log has lent.
func (s *Scheduler) admitLent(now model.Millis, l *lane, run *backlog.Run) {
	l.noteMoves(now, run.Placed())
	switch {
	case s.cancelIfCovered(now, l, run):
	case isNewReplay(run) && l.queues.replays.len() < s.cfg.LaneQueue:
		s.enqueue(now, &l.queues.replays, run)
	default:
		s.enqueue(now, &l.queues.due, run)
	}
}

// isNewReplay reports whether a run is a replay that has had no attempt. Such runs give way to all others.
func isNewReplay(run *backlog.Run) bool {
	return originOf(run) == model.OriginReplay && run.Attempts == run.Prior
}

func (s *Scheduler) enqueue(now model.Millis, q *queue, run *backlog.Run) {
	q.push(run, now)
	s.queuedBytes += sizeOf(run)
}

// next returns the queue that holds the run to send next.
func (qs *laneQueues) next() *queue {
	switch {
	case qs.live() == 0:
		return &qs.replays
	case qs.fresh.len() == 0 || qs.dueNext && qs.due.len() > 0:
		return &qs.due
	default:
		return &qs.fresh
	}
}

func (s *Scheduler) dequeue(l *lane) *backlog.Run {
	q := l.queues.next()
	l.queues.dueNext = q == &l.queues.fresh
	return s.pop(q)
}

func (s *Scheduler) pop(q *queue) *backlog.Run {
	run := q.pop()
	s.queuedBytes -= sizeOf(run)
	return run
}

// reviewQueues empties the queues of a lane that cannot send them soon.
func (s *Scheduler) reviewQueues(now model.Millis, l *lane) model.Millis {
	s.parkUnsampled(now, l)
	qs, mode := &l.queues, l.mode()
	if mode != sending && mode != probing {
		s.bytes.leave(l)
	}
	if mode != probing {
		s.cancelProbe(now, l)
	}
	if mode == closed {
		qs.closedReason = model.ReasonDisabled
		if l.settings.Status == model.StatusDeleted {
			qs.closedReason = model.ReasonDeleted
		}
		for qs.len() > 0 {
			s.deadLetter(now, l, s.dequeue(l), qs.closedReason)
		}
	}
	if qs.len() == 0 {
		qs.spillAt = 0
		return model.Never
	}
	if l.mayLackEarlierRuns() { // what it was lent may no longer be the first of its sequence
		s.spill(now, l)
		return model.Never
	}
	stale := model.Never
	if qs.live() > 0 {
		stale = min(qs.fresh.oldest(), qs.due.oldest()).Add(s.cfg.ParkAfter)
	}
	if l.bytes.wanted > 0 { // its runs are large, and would take the queues' memory from lanes that can send
		stale = min(stale, l.bytes.since.Add(s.cfg.SlowAfter))
	}
	if now < stale && (mode == sending || mode == awaitingConfig || l.isSampling()) {
		if now >= qs.spillAt { // a reservation that is still ahead is kept, or a lane could make many
			qs.spillAt = 0
		}
		return stale
	}
	if !l.held && !l.exports() {
		if qs.spillAt == 0 {
			qs.spillAt = s.spills.reserve(now, float64(qs.bytes()))
		}
		if now < qs.spillAt {
			return qs.spillAt
		}
	}
	s.spill(now, l)
	return model.Never
}

// reviewReplays parks the replays that get no turn, so that they hold back no commit.
func (s *Scheduler) reviewReplays(now model.Millis, l *lane) model.Millis {
	for l.queues.replays.len() > 0 {
		if stale := l.queues.replays.oldest().Add(s.cfg.ParkAfter); now < stale {
			return stale
		}
		s.park(now, l, s.pop(&l.queues.replays))
	}
	return model.Never
}

// spill parks all the runs in a lane's queues.
func (s *Scheduler) spill(now model.Millis, l *lane) {
	l.queues.spillAt = 0
	for l.queues.len() > 0 {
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
		if l.queues.len() > 0 {
			holders = append(holders, l)
		}
	}
	slices.SortFunc(holders, func(a, b *lane) int { return cmp.Compare(b.queues.bytes(), a.queues.bytes()) })
	for _, l := range holders {
		if s.queuedBytes <= s.cfg.QueueBytes-s.cfg.QueueBytes/128 {
			return
		}
		s.spill(now, l)
		l.backlog.shedUntil = now.Add(s.jitter(budgetWait))
		s.review(now, l)
	}
}
