package lanes

import (
	"cmp"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A resend, which here includes a replay, is a whole delivery of an event that the
// endpoint may already have a run of. There must stay one run, so each resend takes
// these steps:
//
//  1. It goes to the retry log as unmatched, which settles its record. It can wait there
//     through a catch-up or a crash, and costs no memory meanwhile.
//  2. The log lends it back, with the runs that it has of the event and how the last ended.
//  3. The lane adds the runs that it has in memory. If there is one, that is brought
//     forward and the resend is dropped. If not, the resend is a new run, unless the
//     event was delivered while the resend was on its way.
//
// A resend leaves the log only after the run that takes its place is there, so no crash
// loses both. An index of the runs in memory would save the pass over a lane's queues,
// but every delivery would pay for it.

// maxUnmatched is how many resends of one lane are matched together.
const maxUnmatched = 256

// Resends counts what has become of resends and replays since the start.
type Resends struct {
	BroughtForward int // they met a run of their event
	NewRuns        int
	Skipped        int // the event was delivered meanwhile, or another resend asked the same
}

func isResend(run *backlog.Run) bool {
	return (run.Origin == model.OriginResend || run.Origin == model.OriginReplay) && run.Sequence == ""
}

// sameEvent reports whether two runs of one endpoint are for the same event.
// An id that is used again must not let one event take the place of another.
func sameEvent(a, b *backlog.Run) bool {
	return a.EventID == b.EventID && (a.EventTime == b.EventTime || slices.Equal(a.Body, b.Body))
}

func (s *Scheduler) storeUnmatched(now model.Millis, l *lane, resend *backlog.Run) {
	l.lastResend = resend.Rank()
	if resend.Fault != "" { // an older node that took the partition over would send its empty body
		resend.Deadline = min(resend.Made, now) - 1
	}
	resend.Due = model.DueUnmatched
	s.putUnmatched(now, l, resend)
}

// putUnmatched has a resend matched by the next batch.
func (s *Scheduler) putUnmatched(now model.Millis, l *lane, resend *backlog.Run) {
	s.put(now, l, resend)
	s.urgent = true
	l.backlog.Count, l.backlog.Unmatched = max(l.backlog.Count, 1), true
}

// recordCompletion has the log keep how a run ended, if a resend may come from someone who has not
// seen it: the history shows a run of the log as pending, and a replay under way takes
// an earlier record with no outcome for a missed one. Other runs cost nothing.
func (s *Scheduler) recordCompletion(l *lane, run *backlog.Run, delivered model.Millis) {
	if run.Stored || run.Rank() < l.lastResend {
		s.batch.Completions = append(s.batch.Completions, backlog.Completion{
			Endpoint: l.id, Partition: l.partition, EventID: run.EventID, Attempts: run.Attempts, Delivered: delivered,
		})
	}
}

// releaseResend deals with the resend that has waited for an attempt to end.
func (s *Scheduler) releaseResend(now model.Millis, a *Attempt, r *model.Result) {
	if r.Delivered() {
		s.skipResend(now, a.lane, a.resend)
	} else {
		s.putUnmatched(now, a.lane, a.resend)
	}
}

func (s *Scheduler) skipResend(now model.Millis, l *lane, resend *backlog.Run) {
	s.resends.Skipped++
	s.drop(now, l, resend)
}

type endpointEvent struct{ endpoint, eventID string }

// eventsChanged returns the events of the next batch, of which the replies' matches are out of date.
func (s *Scheduler) eventsChanged(replies []backlog.Reply) map[endpointEvent]bool {
	if !slices.ContainsFunc(replies, func(a backlog.Reply) bool { return len(a.Matches) > 0 }) {
		return nil
	}
	changed := map[endpointEvent]bool{}
	for _, c := range s.batch.Changes {
		if !c.Run.Unmatched() {
			changed[endpointEvent{c.Run.Endpoint, c.Run.EventID}] = true
		}
	}
	for _, e := range s.batch.Completions {
		changed[endpointEvent{e.Endpoint, e.EventID}] = true
	}
	return changed
}

// eventMatch is a resend, and what the lane has found of its event.
type eventMatch struct {
	*backlog.Match
	resend  *backlog.Run
	runs    []*backlog.Run // in no queue
	attempt *Attempt
}

// take adds a run if it is of the resend's event. A nil eventMatch takes none.
func (m *eventMatch) take(run *backlog.Run) bool {
	if m == nil || !sameEvent(m.resend, run) {
		return false
	}
	m.runs = append(m.runs, run)
	return true
}

// match decides what becomes of the resends that the log has lent.
func (s *Scheduler) match(now model.Millis, l *lane, matches []backlog.Match, changed map[endpointEvent]bool) {
	byEvent := make(map[string]*eventMatch, len(matches))
	var found []*eventMatch
	for i := range matches {
		m := &eventMatch{Match: &matches[i], resend: s.mergeResends(now, l, matches[i].Resends)}
		if changed[endpointEvent{l.id, m.resend.EventID}] {
			s.putUnmatched(now, l, m.resend)
		} else {
			byEvent[m.resend.EventID] = m
			found = append(found, m)
		}
	}
	take := func(run *backlog.Run) bool { return byEvent[run.EventID].take(run) }
	for i := range matches {
		for _, run := range matches[i].Waiting {
			if !take(run) {
				s.put(now, l, run)
			}
		}
	}
	s.queuedBytes -= l.queues.fresh.remove(take) + l.queues.due.remove(take) + l.queues.replays.remove(take)
	if l.probe.run != nil && take(l.probe.run) {
		l.probe.event, l.probe.eventAt = s.takeProbe(l).EventID, now // the probe is only put off
	}
	for a := range l.attempts {
		if m := byEvent[a.Run.EventID]; m != nil && sameEvent(m.resend, a.Run) && !a.abandoned {
			m.attempt = a
		}
	}
	for _, m := range found {
		s.resolveMatch(now, l, m)
	}
}

// mergeResends returns the resend that stands for several of one event id: the latest made by hand, or else
// the latest. Its author had seen all that the others had, so it is skipped only if they all would be.
func (s *Scheduler) mergeResends(now model.Millis, l *lane, resends []*backlog.Run) *backlog.Run {
	best := slices.MaxFunc(resends, func(a, b *backlog.Run) int {
		byHand := oneIf(a.Origin == model.OriginResend) - oneIf(b.Origin == model.OriginResend)
		return cmp.Or(byHand, cmp.Compare(a.Made, b.Made), cmp.Compare(a.Rank(), b.Rank()))
	})
	for _, other := range resends {
		switch {
		case other == best:
		case sameEvent(other, best):
			best.Attempts = max(best.Attempts, other.Attempts)
			s.skipResend(now, l, other)
		default:
			s.putUnmatched(now, l, other)
		}
	}
	return best
}

// oneIf lets a condition be counted or compared.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// resolveMatch is step 3 for one resend.
func (s *Scheduler) resolveMatch(now model.Millis, l *lane, m *eventMatch) {
	resend := m.resend
	switch {
	case m.attempt != nil:
		for _, run := range m.runs {
			s.park(now, l, run)
		}
		if m.attempt.resend != nil {
			resend = s.mergeResends(now, l, []*backlog.Run{m.attempt.resend, resend})
		}
		m.attempt.resend = resend
	case len(m.runs) > 0:
		s.resends.BroughtForward++
		s.bringForward(now, l, m)
	case deliveredMeanwhile(resend, m.Completion):
		s.skipResend(now, l, resend)
	default:
		s.resends.NewRuns++
		resend.Attempts = max(resend.Attempts, m.Completion.Attempts)
		resend.Prior, resend.Due = resend.Attempts, min(resend.Made, now)
		resend.Generation++
		if resend.Fault == "" {
			s.expedite(now, l, resend)
		}
		s.begin(now, l, resend)
	}
}

// deliveredMeanwhile reports whether the event was delivered by an attempt that the resend's author
// had not seen. A person who asks after that success may well know of it, and want another.
func deliveredMeanwhile(resend *backlog.Run, e backlog.Completion) bool {
	unseen := e.Delivered != 0 && e.Attempts > resend.Attempts
	return unseen && (resend.Origin == model.OriginReplay || e.Delivered >= resend.Made)
}

// bringForward makes the next generation of the event's run, and drops the resend.
func (s *Scheduler) bringForward(now model.Millis, l *lane, m *eventMatch) {
	// There are several only after a fault, or if an older node made copies.
	old := slices.MinFunc(m.runs, func(a, b *backlog.Run) int {
		ordered := oneIf(a.Sequence == "") - oneIf(b.Sequence == "")
		return cmp.Or(ordered, cmp.Compare(a.Rank(), b.Rank()), cmp.Compare(b.Deadline, a.Deadline))
	})
	next := nextGeneration(now, old, m)
	for _, other := range m.runs {
		switch {
		case other == old:
		case other.Sequence == "" || other.Rank() == old.Rank():
			s.drop(now, l, other)
		default: // it has a place of its own in a sequence
			s.park(now, l, other)
		}
	}
	s.expedite(now, l, next)
	switch {
	case s.cancelIfCovered(now, l, old):
	case next.Deadline == old.Deadline:
		s.put(now, l, next)
	default: // the log knows a run by its deadline and offset
		next.Stored = false
		s.change(now, l, backlog.OpPut, next)
		s.drop(now, l, old)
	}
	s.drop(now, l, m.resend)
}

// nextGeneration returns a run as a resend leaves it: in the same place, due, and with the
// resend's body, deadline and a whole schedule.
func nextGeneration(now model.Millis, old *backlog.Run, m *eventMatch) *backlog.Run {
	next, resend := *old, m.resend
	if resend.Fault == "" && resend.Revision >= old.Revision {
		next.Delivery = resend.Delivery
		next.Moves = old.Moves
		next.Sequence, next.Trace = old.Sequence, cmp.Or(resend.Trace, old.Trace)
	}
	next.Origin, next.Made, next.Deadline = resend.Origin, resend.Made, resend.Deadline
	// A run that outlived those behind it would make them expire with no attempt.
	if resend.Deadline <= old.Deadline || old.Sequence != "" && m.Followed {
		next.Made, next.Deadline = old.Made, old.Deadline
	}
	next.Progress = model.Progress{Attempts: resend.Attempts, Generation: old.Generation + 1, Exported: old.Exported}
	for _, run := range m.runs {
		next.Attempts = max(next.Attempts, run.Attempts)
		next.Original = next.Original || originOf(run) == model.OriginEvent
		if resend.Origin == model.OriginReplay { // one request that a person asks for is no flood
			next.NotBefore = max(next.NotBefore, run.NotBefore)
		}
	}
	next.Prior, next.Due = next.Attempts, max(min(old.Due, now), next.NotBefore)
	return &next
}

// expedite reports a run that a resend has made due, and sees that it need not wait for a planned probe.
func (s *Scheduler) expedite(now model.Millis, l *lane, run *backlog.Run) {
	s.expectDue(now, l, run)
	next := l.nextAttempt(run)
	if l.mode() == probing && run.NotBefore <= now && (l.probe.event == "" || run.Origin == model.OriginResend) {
		l.probe.event = run.EventID
		next = max(now, l.probeAt())
	}
	s.reportParked(now, run, next)
}
