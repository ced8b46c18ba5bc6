package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	failingStreak = 5
	rampSteps     = 4 // from a tenth of the cap, this many doublings pass the whole

	// Even declined events make an endpoint failing once there are this many in a row
	// and it has given no 2xx for this long, since it may have stopped accepting any.
	failingDeclines      = 1000
	failingDeclinesAfter = 10 * time.Minute
)

// observe lets an attempt's result bear on its endpoint's health.
func (s *Scheduler) observe(now model.Millis, a *Attempt, r *model.Result) {
	l := a.lane
	kind := l.classify(now, a, r)
	switch {
	case l.State == model.Failing:
		s.observeFailing(now, a, r, kind)
	case a.probe, l.State == model.Recovering && a.started < l.Since:
		// It was sent before the lane's present state, and is no evidence about it.
		s.recordAnswer(now, a, kind)
	default:
		s.recordAnswer(now, a, kind)
		s.count(now, a, r, kind)
	}
	if kind != accepted && kind != declined && now >= l.FirstFailure.Add(s.cfg.DisableAfter) && !s.suspect {
		s.condemn(now, l, a.Revision, model.ReasonFailing)
	}
}

// recordAnswer keeps what outlasts the health window: the clock of disabling, and what the endpoint accepts.
func (s *Scheduler) recordAnswer(now model.Millis, a *Attempt, kind answerKind) {
	l := a.lane
	switch kind {
	case accepted:
		newType := l.Accepts.Add(a.Run.EventType)
		l.LastSuccess, l.FirstFailure, l.succeeded = now, 0, true
		if l.notedFailure || l.noted && newType { // or a crash would bring back what is no longer true
			s.note(l)
		}
	case declined:
		if now > l.Selective.Add(24*time.Hour) {
			l.Selective = now
			s.note(l)
		}
	default:
		// After a long silence, old failures say nothing of the endpoint as it is.
		if l.FirstFailure == 0 || now > l.LastFailure.Add(max(s.cfg.DisableAfter, s.activeFor())) {
			l.FirstFailure = now
		}
		l.LastFailure = now
	}
}

// count adds an attempt to what judge, the cap and the throttle go by.
func (s *Scheduler) count(now model.Millis, a *Attempt, r *model.Result, kind answerKind) {
	l := a.lane
	switch kind {
	case accepted:
		l.streak, l.declines = 0, 0
	case declined:
		l.declines++
	case refused, down:
		l.streak++
	case throttled: // the waits are counted
	}
	if !asksToSlowDown(r) {
		l.letIn(now, a, kind)
	} else if kind == throttled {
		s.turnedAway(now, l, a, r)
	}
	// A rate limit in front of a receiver does not change what that refuses.
	if kind != accepted && (kind != throttled || l.throttle.waits > maxWaits) {
		l.Refusing = kind.isRefusal()
	}
	l.window.slide(now, s.cfg.HealthWindow)
	l.window.count(r, kind)
	l.cap.roll(now, &s.cfg)
	l.cap.observe(now, r, kind, l.demand(now)+1, &s.cfg)
}

// observeFailing takes the result of a probe, of an attempt that passed the screen,
// or of one that was in flight when the lane began to fail.
func (s *Scheduler) observeFailing(now model.Millis, a *Attempt, r *model.Result, kind answerKind) {
	l := a.lane
	if kind == accepted && l.Refusing {
		// What it accepted before may be what it refuses now.
		l.Accepts, l.Selective = model.TypeSet{}, now
	}
	s.recordAnswer(now, a, kind)
	switch {
	case kind == accepted:
		if a.probe || l.Refusing {
			s.enter(now, l, model.Recovering)
		}
	case a.probe:
		if kind.isRefusal() {
			l.Refusing = true
			s.chargeType(l, a)
		} else {
			l.interruptScreen(now, r)
		}
		l.NextProbe = max(l.NextProbe, now.Add(min(r.RetryAfter, s.cfg.MaxProbeInterval)))
		s.note(l)
	case a.started >= l.Since:
		s.chargeScreen(l, a)
		if !kind.isRefusal() {
			l.interruptScreen(now, r)
		}
	}
}

// judge moves a lane to the health that its record calls for. Only a 2xx
// leads out of failing.
func (s *Scheduler) judge(now model.Millis, l *lane) {
	l.window.slide(now, s.cfg.HealthWindow)
	w := &l.window
	switch {
	case l.State == model.Failing:
	case now >= s.failsAt(l), w.broken():
		s.enter(now, l, model.Failing)
	case l.State == model.Recovering:
		if s.rampStep(now, l) >= rampSteps {
			s.enter(now, l, model.Healthy)
		}
	case w.total >= 5 && (5*w.failed >= w.total || 2*w.slow >= w.total):
		s.enter(now, l, model.Degraded)
	case w.total < 5 && now < l.blindUntil:
	case w.total < 5 || 10*w.failed < w.total && 4*w.slow < w.total:
		// The way back is at half of each threshold, so a lane near one does not flap.
		s.enter(now, l, model.Healthy)
	}
}

// failsAt returns when the lane's streak of failures makes it failing.
func (s *Scheduler) failsAt(l *lane) model.Millis {
	switch {
	case l.streak >= failingStreak && l.State == model.Recovering && !l.Refusing:
		return 0
	case l.streak >= failingStreak, l.throttle.waits > maxWaits:
		return l.LastSuccess.Add(s.cfg.FailingAfter)
	case l.declines >= failingDeclines:
		return l.LastSuccess.Add(max(s.cfg.FailingAfter, failingDeclinesAfter))
	default:
		return model.Never
	}
}

func (s *Scheduler) enter(now model.Millis, l *lane, h model.HealthState) {
	if l.State == h {
		return
	}
	s.byHealth[l.State]--
	s.byHealth[h]++
	l.State, l.Since, l.screen = h, now, screen{}
	switch h {
	case model.Failing:
		l.streak, l.declines, l.window = 0, 0, window{}
		l.forgetThrottle()
		s.planProbe(now, l)
	case model.Recovering:
		l.cap.restart(&s.cfg)
	}
	s.announce(now, l)
}

func (s *Scheduler) announce(now model.Millis, l *lane) {
	s.note(l)
	s.report(model.Outcome{Kind: model.OutcomeHealth, Time: now, Tenant: l.terms.TenantID, Endpoint: l.id, Health: l.State})
}

// planProbe sets the time of the next probe. Past ProbeStretchAfter the interval
// grows by the time that has passed, so it about doubles with each probe.
func (s *Scheduler) planProbe(now model.Millis, l *lane) {
	stretch := max(0, now.Sub(l.Since)-s.cfg.ProbeStretchAfter)
	interval := min(s.cfg.ProbeInterval+stretch, max(s.cfg.MaxProbeInterval, s.cfg.ProbeInterval))
	l.NextProbe = now.Add(s.jitter(interval))
}

func (s *Scheduler) rampStep(now model.Millis, l *lane) int {
	return int(min(max(0, now.Sub(l.Since))/s.cfg.RecoverStep, rampSteps))
}

// limit returns how many attempts the lane may have in flight.
func (s *Scheduler) limit(now model.Millis, l *lane) int {
	switch {
	case l.State == model.Failing:
		return l.cap.max // a probe need not wait for attempts that hang
	case l.throttle.waits > 0:
		return 1
	case l.State == model.Recovering:
		return min(l.cap.now, max(1, l.cap.max<<s.rampStep(now, l)/10))
	default:
		return l.cap.now
	}
}

// healthWake returns when time alone changes the lane's health or its limit.
func (s *Scheduler) healthWake(now model.Millis, l *lane) model.Millis {
	switch l.State {
	case model.Recovering:
		return min(s.failsAt(l), l.Since.Add(time.Duration(s.rampStep(now, l)+1)*s.cfg.RecoverStep))
	case model.Degraded:
		return min(s.failsAt(l), l.window.ends)
	default:
		return s.failsAt(l)
	}
}

// condemn asks the control plane to disable the endpoint, if the revision that
// was judged is still its latest. The lane waits for the answer, which is a new
// revision either way: the owner may have fixed the endpoint a moment ago.
func (s *Scheduler) condemn(now model.Millis, l *lane, revision int64, why model.Reason) {
	if revision != l.terms.Revision || revision == l.DisableRequested {
		return
	}
	l.DisableRequested = revision
	s.note(l)
	s.reportDisable(now, l, why)
}

func (s *Scheduler) reportDisable(now model.Millis, l *lane, why model.Reason) {
	s.report(model.Outcome{
		Kind: model.OutcomeDisable, Time: now, Tenant: l.terms.TenantID, Endpoint: l.id, Reason: why, Revision: l.DisableRequested,
	})
}

// renew forgives the failures from before the endpoint's owner last acted.
func (s *Scheduler) renew(now model.Millis, l *lane) {
	l.Renewed = l.terms.Renewed
	l.FirstFailure, l.streak, l.declines, l.window = 0, 0, 0, window{}
	l.Accepts, l.screen, l.restUntil = model.TypeSet{}, screen{}, 0
	l.forgetThrottle()
	if l.State == model.Failing {
		l.Since, l.NextProbe = now, now
		s.announce(now, l) // the control plane takes an endpoint that it enables to be healthy
	}
}

// Reached tells the scheduler that an endpoint has accepted a ping. If it is
// failing, it is probed at once.
func (s *Scheduler) Reached(now model.Millis, endpoint string) {
	l := s.lanes[endpoint]
	if l == nil || l.State != model.Failing {
		return
	}
	l.NextProbe = now
	if l.backlog.Count == 0 { // with nothing to probe with, the ping has to do
		l.LastSuccess, l.FirstFailure = now, 0
		s.enter(now, l, model.Recovering)
	}
	s.review(now, l)
}
