package lanes

import (
	"time"

	"hooklane/internal/backlog"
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

// observeHealth lets an attempt's result bear on its endpoint's health.
func (s *Scheduler) observeHealth(now model.Millis, a *Attempt, r *model.Result) {
	l := a.lane
	class := l.classify(now, a, r)
	switch {
	case l.State == model.Failing:
		s.observeFailing(now, a, r, class)
	case a.probe, l.State == model.Recovering && a.started < l.Since:
		// It was sent before the lane's present state, and is no evidence about it.
		s.recordResponse(now, a, class)
	default:
		s.recordResponse(now, a, class)
		s.countResponse(now, a, r, class)
	}
	if class != accepted && class != declined && now >= l.FirstFailure.Add(s.cfg.DisableAfter) && !s.suspect {
		s.requestDisable(now, l, a.Revision, model.ReasonFailing)
	}
}

// recordResponse keeps what outlasts the health window: the clock of disabling, and what the endpoint accepts.
func (s *Scheduler) recordResponse(now model.Millis, a *Attempt, class responseClass) {
	l := a.lane
	switch class {
	case accepted:
		newType := l.Accepts.Add(a.Run.EventType)
		l.LastSuccess, l.FirstFailure, l.succeeded = now, 0, true
		if l.savedFailure || l.saved && newType { // or a crash would bring back what is no longer true
			s.saveHealth(l)
		}
	case declined:
		if now > l.Selective.Add(24*time.Hour) {
			l.Selective = now
			s.saveHealth(l)
		}
	default:
		// After a long silence, old failures say nothing of the endpoint as it is.
		if l.FirstFailure == 0 || now > l.LastFailure.Add(max(s.cfg.DisableAfter, s.activeFor())) {
			l.FirstFailure = now
		}
		l.LastFailure = now
	}
}

// countResponse adds an attempt to what judge, the cap and the throttle go by.
func (s *Scheduler) countResponse(now model.Millis, a *Attempt, r *model.Result, class responseClass) {
	l := a.lane
	switch class {
	case accepted:
		l.streak, l.declines = 0, 0
	case declined:
		l.declines++
	case refused, down:
		l.streak++
	case throttled: // the waits are counted
	}
	if !asksToSlowDown(r) {
		l.observeAdmitted(now, a, class)
	} else if class == throttled {
		s.observeThrottled(now, l, a, r)
	}
	// A rate limit in front of a receiver does not change what that refuses.
	if class != accepted && (class != throttled || l.throttle.waits > maxWaits) {
		l.Refusing = class.isRefusal()
	}
	l.window.slide(now, s.cfg.HealthWindow)
	l.window.count(r, class)
	l.cap.endSecond(now, &s.cfg)
	l.cap.observe(now, r, class, l.demand(now)+1, &s.cfg)
}

// observeFailing takes the result of a probe, of an attempt that passed the screen,
// or of one that was in flight when the lane began to fail.
func (s *Scheduler) observeFailing(now model.Millis, a *Attempt, r *model.Result, class responseClass) {
	l := a.lane
	if class == accepted && l.Refusing {
		// What it accepted before may be what it refuses now.
		l.Accepts, l.Selective = model.TypeSet{}, now
	}
	s.recordResponse(now, a, class)
	switch {
	case class == accepted:
		if a.probe || l.Refusing {
			s.setHealth(now, l, model.Recovering)
		}
	case a.probe:
		if class.isRefusal() {
			l.Refusing = true
			s.chargeType(l, a)
		} else {
			l.interruptSampling(now, r)
		}
		l.NextProbe = max(l.NextProbe, now.Add(min(r.RetryAfter, s.cfg.MaxProbeInterval)))
		s.saveHealth(l)
	case a.started >= l.Since:
		s.chargeSample(l, a)
		if !class.isRefusal() {
			l.interruptSampling(now, r)
		}
	}
}

// reviewHealth moves a lane to the health that its record calls for. Only a 2xx
// leads out of failing.
func (s *Scheduler) reviewHealth(now model.Millis, l *lane) {
	l.window.slide(now, s.cfg.HealthWindow)
	w := &l.window
	switch {
	case l.State == model.Failing:
	case now >= s.failsAt(l), w.broken():
		s.setHealth(now, l, model.Failing)
	case l.State == model.Recovering:
		if s.rampStep(now, l) >= rampSteps {
			s.setHealth(now, l, model.Healthy)
		}
	case w.total >= 5 && (5*w.failed >= w.total || 2*w.slow >= w.total):
		s.setHealth(now, l, model.Degraded)
	case w.total < 5 && now < l.windowFullAt:
	case w.total < 5 || 10*w.failed < w.total && 4*w.slow < w.total:
		// The way back is at half of each threshold, so a lane near one does not flap.
		s.setHealth(now, l, model.Healthy)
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

func (s *Scheduler) setHealth(now model.Millis, l *lane, h model.HealthState) {
	if l.State == h {
		return
	}
	s.byHealth[l.State]--
	s.byHealth[h]++
	l.State, l.Since, l.sampler = h, now, sampler{}
	switch h {
	case model.Failing:
		l.streak, l.declines, l.window = 0, 0, window{}
		l.resetThrottle()
		s.planProbe(now, l)
	case model.Recovering:
		l.cap.restart(&s.cfg)
	}
	s.reportHealth(now, l)
}

func (s *Scheduler) reportHealth(now model.Millis, l *lane) {
	s.saveHealth(l)
	s.report(model.Outcome{Kind: model.OutcomeHealth, Time: now, Tenant: l.settings.TenantID, Endpoint: l.id, Health: l.State})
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
		return min(l.cap.current, max(1, l.cap.max<<s.rampStep(now, l)/10))
	default:
		return l.cap.current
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

// resetHealth forgives the failures from before the endpoint's owner last acted.
func (s *Scheduler) resetHealth(now model.Millis, l *lane) {
	l.Renewed = l.settings.Renewed
	l.FirstFailure, l.streak, l.declines, l.window = 0, 0, 0, window{}
	l.Accepts, l.sampler, l.restUntil = model.TypeSet{}, sampler{}, 0
	l.resetThrottle()
	if l.State == model.Failing {
		l.Since, l.NextProbe = now, now
		s.reportHealth(now, l) // the control plane takes an endpoint that it enables to be healthy
	}
}

// saveHealth stores the lane's Health.
func (s *Scheduler) saveHealth(l *lane) {
	l.saved, l.savedFailure, l.Cap = true, l.FirstFailure != 0, 0
	if l.cap.learned {
		l.Cap = l.cap.current
	}
	s.storeHealth(l, l.Health)
}

func (s *Scheduler) storeHealth(l *lane, health model.Health) {
	s.batch.HealthUpdates = append(s.batch.HealthUpdates, backlog.HealthUpdate{Endpoint: l.id, Partition: l.partition, Health: health})
	s.batchBytes += runOverheadBytes
}
