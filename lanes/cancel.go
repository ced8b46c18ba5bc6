package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// The operator may cancel events whose runs a lane has already, or will be offered. A run that a cancellation covers
// ends at the first place where it is seen: when it is offered or lent, and when it would be stored or would fail.
// So no queue takes it in, and no attempt needs a check.
//
// A new cancellation also has the lane look through its queues at once, and through its backlog in steps.
// That search only makes the runs end promptly, with their bodies off the disk. Whatever it misses is still not sent.

const (
	// searchBytesPerSecond is how fast all lanes together read their backlogs.
	searchBytesPerSecond = 64 << 20
	// longestRun is the longest retry window. A backlog cannot hold a run that an older cancellation covers.
	longestRun = 7 * 24 * time.Hour
)

// cancelState is how far a lane has applied the cancellations. Its revisions are those of Settings.CancelledAt.
type cancelState struct {
	inQueues  int64
	inBacklog int64 // or will have, once the search has ended
}

// cancelIfCovered ends a run if a cancellation covers it, and reports whether one does.
func (s *Scheduler) cancelIfCovered(now model.Millis, l *lane, run *backlog.Run) bool {
	if l.settings.CancelledAt == 0 {
		return false
	}
	rule := l.settings.Cancellations.Match(run.Sendable())
	if rule == nil {
		return false
	}
	o := outcomeOf(now, model.OutcomeCancelled, run)
	o.Status, o.Reason = model.DeliveryCancelled, rule.Reason()
	s.report(o)
	if run.Attempts > 0 {
		s.recordCompletion(l, run, 0)
	}
	s.drop(now, l, run)
	return true
}

// reviewCancellations applies the cancellations that are new to a lane.
func (s *Scheduler) reviewCancellations(now model.Millis, l *lane) model.Millis {
	c, latest := &l.cancel, l.settings.CancelledAt
	if c.inQueues != latest {
		c.inQueues = latest
		covered := func(run *backlog.Run) bool { return s.cancelIfCovered(now, l, run) }
		s.queuedBytes -= l.queues.fresh.remove(covered) + l.queues.due.remove(covered) + l.queues.replays.remove(covered)
		if l.probe.run != nil && covered(l.probe.run) {
			s.takeProbe(l)
		}
	}
	if c.inBacklog < latest && l.backlog.search == nil && l.maySearch() {
		index := l.settings.Cancellations
		eventIDs, anyEvent := index.Since(c.inBacklog, now.Add(-longestRun), l.settings.TenantID, l.id)
		c.inBacklog = latest
		if anyEvent || len(eventIDs) > 0 {
			covered := func(d *model.Delivery) bool { return index.Match(d.Sendable()) != nil }
			l.backlog.search = &backlog.Search{Takes: covered, EventIDs: eventIDs}
			s.urgent = true // the runs in the next batch must be stored before the search begins
		}
	}
	return model.Never
}

// maySearch reports whether the retry log has runs of the lane to lend.
func (l *lane) maySearch() bool {
	return l.backlog.Count > 0 && l.backlog.NextDeadline != model.Never && !l.held
}

// querySearch adds the next step of the lane's search to a query if that is due, and returns when it will be.
func (l *lane) querySearch(now model.Millis, q *backlog.Query) model.Millis {
	if l.backlog.search == nil || !l.maySearch() {
		return model.Never
	}
	if l.backlog.searchAt <= now {
		q.Search = l.backlog.search
	}
	return l.backlog.searchAt
}

// receiveFound takes the result of a step of the search. A nil result says that there was no step.
func (s *Scheduler) receiveFound(now model.Millis, l *lane, found *backlog.Found) {
	if found == nil {
		return
	}
	for _, run := range found.Runs {
		s.put(now, l, run) // which ends it, unless the cancellation has been undone meanwhile
	}
	l.backlog.search, l.backlog.searchAt = found.Rest, s.searches.reserve(now, float64(found.ReadBytes))
}
