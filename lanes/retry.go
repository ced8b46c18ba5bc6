package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

const (
	// After a local fault the run waits, and so for a moment does its lane,
	// which would otherwise spin through its whole backlog.
	localFaultRunWait  = 2 * time.Second
	localFaultLaneWait = 250 * time.Millisecond
	// A URL that this node does not allow stays so until someone acts, and each try costs a write.
	notAllowedLaneWait = 10 * time.Second

	// A last attempt is pulled in to this far before the deadline at most, which
	// leaves it time to get its turn.
	maxDeadlineMargin = 10 * time.Minute
)

// endAttempt decides what becomes of a run after an attempt.
func (s *Scheduler) endAttempt(now model.Millis, a *Attempt, r *model.Result) {
	l, run := a.lane, a.Run
	run.Attempts++
	o := outcomeOf(now, model.OutcomeAttempt, run)
	o.Trigger, o.Result = a.Trigger(), *r

	if r.Delivered() {
		o.Status = model.DeliveryDelivered
		s.report(o)
		s.drop(now, l, run)
		return
	}
	why := s.reschedule(now, a, r)
	if why == "" && s.backlogFull(l, run) {
		why = model.ReasonBacklogFull
	}
	if a.resend != nil { // it gives the run a new schedule and deadline, so this is not its end
		why = ""
	}
	if why == "" {
		o.Next = l.nextAttempt(run)
		s.report(o)
		s.put(now, l, run)
		return
	}
	o.Status = model.DeliveryFailed
	s.report(o)
	s.deadLetter(now, l, run, why)
	if why == model.ReasonGone {
		s.requestDisable(now, l, a.Revision, why)
	}
}

// failUnsendable ends a run that has no body to send. It shows as an attempt, which is
// where an owner looks for a cause, but says nothing of the endpoint's health.
func (s *Scheduler) failUnsendable(now model.Millis, l *lane, run *backlog.Run) {
	run.Attempts++
	a, o := Attempt{Run: run, Number: run.Attempts}, outcomeOf(now, model.OutcomeAttempt, run)
	o.Status, o.Trigger = model.DeliveryFailed, a.Trigger()
	o.Result = model.Result{StartedAt: now.Time(), Fault: run.Fault, Message: run.Message}
	s.report(o)
	if run.Fault == model.FaultFilter {
		s.deadLetter(now, l, run, model.ReasonFilter)
	} else {
		s.deadLetter(now, l, run, model.ReasonRender)
	}
}

// reschedule plans the next attempt of a run that has failed, or returns why
// there is none.
func (s *Scheduler) reschedule(now model.Millis, a *Attempt, r *model.Result) model.Reason {
	run, settings := a.Run, &a.lane.settings
	if a.Revision >= settings.Renewed { // else the answer came from where the endpoint used to be
		// A batch may have been refused for another of its events.
		if why := finalReason(r, settings.Policy.Final4xx && !a.shared); why != "" {
			return why
		}
	}
	if r.RetryAfter > 0 {
		run.NotBefore = now.Add(min(r.RetryAfter, s.cfg.MaxRetryAfter))
	}
	switch n := unscheduled(run); {
	case a.probe:
	case asksToSlowDown(r) && n <= freeThrottles:
		run.Due = now.Add(firstWait << max(0, n-1))
	case a.shared && r.StatusCode != 0 && len(s.cfg.scheduleOf(&settings.Policy)) == 0:
		// Even with retries off, an event gets one request of its own before it fails for the others in its batch.
		run.Due, run.Step = now.Add(firstWait), run.Step+1
	default:
		if why := s.backOff(now, run, settings.Policy); why != "" {
			return why
		}
	}
	if run.NotBefore > run.Due {
		// Spread later only: a receiver tends to name the same moment to all it turns away.
		spread := time.Duration(s.rand.Float64() * s.cfg.Jitter * float64(min(r.RetryAfter, time.Minute)))
		run.Due = max(run.NotBefore, min(run.NotBefore.Add(spread), run.Deadline))
	}
	if run.Due > run.Deadline {
		return model.ReasonExpired
	}
	return ""
}

// finalReason returns why a result rules out any retry, if it does.
func finalReason(r *model.Result, final4xx bool) model.Reason {
	switch code := r.StatusCode; {
	case r.Fault == model.FaultBlocked:
		return model.ReasonBlocked
	case r.Fault == model.FaultUnfit:
		return model.ReasonUnfit
	case r.Fault == model.FaultRender:
		return model.ReasonRender
	case code == statusGone:
		return model.ReasonGone
	case final4xx && code/100 == 4 && code != statusRequestTimeout && code != statusTooManyRequests:
		return model.ReasonRejected
	default:
		return ""
	}
}

// backOff takes the next step of the schedule.
func (s *Scheduler) backOff(now model.Millis, run *backlog.Run, p model.Policy) model.Reason {
	schedule := s.cfg.scheduleOf(&p)
	if run.Last || run.Step >= len(schedule) {
		return model.ReasonExhausted
	}
	run.Due = now.Add(s.jitter(time.Duration(schedule[run.Step])))
	run.Step++

	margin := s.jitter(min(run.Deadline.Sub(run.Made)/20, maxDeadlineMargin))
	if latest := run.Deadline.Add(-margin); run.Due > latest && latest > now {
		run.Due, run.Last = latest, true
	}
	return ""
}

// postpone takes back an attempt that failed through a local fault.
func (s *Scheduler) postpone(now model.Millis, a *Attempt, r *model.Result) {
	rest := localFaultLaneWait
	if r.Fault == model.FaultBlocked {
		rest = notAllowedLaneWait
	}
	a.lane.pace.restUntil = now.Add(rest)
	a.Run.Due = max(a.Run.Due, min(now.Add(s.jitter(localFaultRunWait)), a.Run.Deadline))
	s.park(now, a.lane, a.Run)
}

func (s *Scheduler) jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (1 + s.cfg.Jitter*(2*s.rand.Float64()-1)))
}
