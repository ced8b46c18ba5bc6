package lanes

import (
	"cmp"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A lane's health decides how it sends:
//
//	healthy     as fast as its cap allows
//	degraded    the same, but from the slow pool; many recent attempts failed or were slow
//	failing     only probes and samples; see probe.go and sampling.go
//	recovering  from a tenth of its cap, which doubles with each Config.RecoverStep
//
// Only a 2xx leads out of failing. What must outlast a restart is in model.Health, which the retry log stores.

// healthState is a lane's health, and the evidence for it.
type healthState struct {
	model.Health
	saved        bool // the retry log has a Health for the lane
	savedFailure bool // that Health has a FirstFailure
	succeeded    bool // there has been a 2xx on this node

	streak       int // failures in a row
	declines     int // since the last 2xx; they are not part of the streak
	window       window
	windowFullAt model.Millis // until then the window lacks the attempts behind a Health that was restored
}

func (h *healthState) succeededWithin(now model.Millis, d time.Duration) bool {
	return h.succeeded && now < h.LastSuccess.Add(d)
}

const (
	failingStreak = 5
	rampSteps     = 4 // from a tenth of the cap, this many doublings pass the whole

	// Even declined events make an endpoint failing once there are this many in a row
	// and it has given no 2xx for this long, since it may have stopped accepting any.
	failingDeclines      = 1000
	failingDeclinesAfter = 10 * time.Minute
)

// observeHealth updates a lane's health with the result of an attempt.
func (s *Scheduler) observeHealth(now model.Millis, a *Attempt, r *model.Result) {
	l := a.lane
	class := l.classify(now, a, r)
	switch {
	case l.health.State == model.Failing:
		s.observeFailing(now, a, r, class)
	case a.probe, l.health.State == model.Recovering && a.started < l.health.Since:
		// It was sent before the lane's present state, and is no evidence about it.
		s.recordResponse(now, a, class)
	default:
		s.recordResponse(now, a, class)
		s.countResponse(now, a, r, class)
	}
	if class.isFailure() && now >= l.health.FirstFailure.Add(s.cfg.DisableAfter) && !s.suspect {
		s.requestDisable(now, l, a.Revision, model.ReasonFailing)
	}
}

// recordResponse keeps what outlasts the health window: since when the endpoint has failed, and what the endpoint accepts.
func (s *Scheduler) recordResponse(now model.Millis, a *Attempt, class responseClass) {
	l := a.lane
	switch class {
	case accepted:
		newType := l.health.Accepts.Add(a.Run.EventType)
		for _, other := range a.Others {
			newType = l.health.Accepts.Add(other.Run.EventType) || newType
		}
		l.health.LastSuccess, l.health.FirstFailure, l.health.succeeded = now, 0, true
		if l.health.savedFailure || l.health.saved && newType { // or a crash would bring back what is no longer true
			s.saveHealth(l)
		}
	case declined:
		if now > l.health.Selective.Add(24*time.Hour) {
			l.health.Selective = now
			s.saveHealth(l)
		}
	default:
		// After a long silence, old failures say nothing of the endpoint as it is.
		if l.health.FirstFailure == 0 || now > l.health.LastFailure.Add(max(s.cfg.DisableAfter, s.activeFor())) {
			l.health.FirstFailure = now
		}
		l.health.LastFailure = now
	}
}

// countResponse adds an attempt to the evidence for the health, the cap and the throttle.
func (s *Scheduler) countResponse(now model.Millis, a *Attempt, r *model.Result, class responseClass) {
	l := a.lane
	switch class {
	case accepted:
		l.health.streak, l.health.declines = 0, 0
	case declined:
		l.health.declines++
	case refused, down:
		l.health.streak++
	case throttled: // the waits are counted
	}
	if !asksToSlowDown(r) {
		l.observeAdmitted(now, a, class)
	} else if class == throttled {
		s.observeThrottled(now, l, a, r)
	}
	// A rate limit in front of a receiver does not change what that refuses.
	if class != accepted && (class != throttled || l.throttle.waits > maxWaits) {
		l.health.Refusing = class.isRefusal()
	}
	l.health.window.slide(now, s.cfg.HealthWindow)
	l.health.window.count(r, class)
	l.cap.review(now, &s.cfg)
	l.cap.observe(now, r, class, l.demand(now)+1, &s.cfg)
}

// observeFailing takes the result of a probe, of an attempt that was a sample,
// or of one that was in flight when the lane began to fail.
func (s *Scheduler) observeFailing(now model.Millis, a *Attempt, r *model.Result, class responseClass) {
	l := a.lane
	if class == accepted && l.health.Refusing {
		// What it accepted before may be what it refuses now.
		l.health.Accepts, l.health.Selective = model.TypeSet{}, now
	}
	s.recordResponse(now, a, class)
	switch {
	case class == accepted:
		if a.probe || l.health.Refusing {
			s.setHealth(now, l, model.Recovering)
		}
	case a.probe:
		if class.isRefusal() {
			l.health.Refusing = true
			s.chargeType(l, a)
		} else {
			l.interruptSampling(now, r)
		}
		l.health.NextProbe = max(l.health.NextProbe, now.Add(min(r.RetryAfter, s.cfg.MaxProbeInterval)))
		s.saveHealth(l)
	case a.started >= l.health.Since:
		s.chargeSample(l, a)
		if !class.isRefusal() {
			l.interruptSampling(now, r)
		}
	}
}

// reviewHealth moves a lane to the health that the evidence calls for.
func (s *Scheduler) reviewHealth(now model.Millis, l *lane) model.Millis {
	if l.isAway() || l.isArriving() && !l.move.heard.stopped { // another lane speaks for the endpoint
		return model.Never
	}
	h, w := &l.health, &l.health.window
	w.slide(now, s.cfg.HealthWindow)
	switch {
	case h.State == model.Failing:
	case now >= s.failsAt(l), w.broken():
		s.setHealth(now, l, model.Failing)
	case h.State == model.Recovering:
		if s.rampStep(now, l) >= rampSteps {
			s.setHealth(now, l, model.Healthy)
		}
	case w.total >= 5 && (5*w.failed >= w.total || 2*w.slow >= w.total):
		s.setHealth(now, l, model.Degraded)
	case w.total < 5 && now < h.windowFullAt:
	case w.total < 5 || 10*w.failed < w.total && 4*w.slow < w.total:
		// The way back is at half of each threshold, so a lane near a threshold does not flap.
		s.setHealth(now, l, model.Healthy)
	}
	switch h.State {
	case model.Recovering: // its limit doubles
		return min(s.failsAt(l), h.Since.Add(time.Duration(s.rampStep(now, l)+1)*s.cfg.RecoverStep))
	case model.Degraded:
		return min(s.failsAt(l), w.ends)
	default:
		return s.failsAt(l)
	}
}

// failsAt returns when the lane's streak of failures makes it failing.
func (s *Scheduler) failsAt(l *lane) model.Millis {
	switch {
	case l.health.streak >= failingStreak && l.health.State == model.Recovering && !l.health.Refusing:
		return 0
	case l.health.streak >= failingStreak, l.throttle.waits > maxWaits:
		return l.health.LastSuccess.Add(s.cfg.FailingAfter)
	case l.health.declines >= failingDeclines:
		return l.health.LastSuccess.Add(max(s.cfg.FailingAfter, failingDeclinesAfter))
	default:
		return model.Never
	}
}

func (s *Scheduler) setHealth(now model.Millis, l *lane, h model.HealthState) {
	if l.health.State == h {
		return
	}
	s.byHealth[l.health.State]--
	s.byHealth[h]++
	l.health.State, l.health.Since, l.sampler = h, now, sampler{}
	switch h {
	case model.Failing:
		l.clearEvidence()
		s.planProbe(now, l)
	case model.Recovering:
		l.cap.restart(&s.cfg)
	}
	s.reportHealth(now, l)
}

// clearEvidence forgets the recent attempts, and with them the lane's wait and its learned pace.
func (l *lane) clearEvidence() {
	l.health.streak, l.health.declines, l.health.window = 0, 0, window{}
	l.throttle, l.health.WaitUntil, l.pace.learnedMillis = throttle{}, 0, 0
}

func (s *Scheduler) reportHealth(now model.Millis, l *lane) {
	s.saveHealth(l)
	s.report(model.Outcome{
		Kind: model.OutcomeHealth, Time: now, Tenant: l.settings.TenantID, Endpoint: l.id, Health: l.health.State,
		FailingSince: l.failingSince(),
	})
}

// failingSince is zero unless the lane is failing. One that fails by declining events has no first failure.
func (l *lane) failingSince() model.Millis {
	if l.health.State != model.Failing {
		return 0
	}
	return cmp.Or(l.health.FirstFailure, l.health.Since)
}

func (s *Scheduler) rampStep(now model.Millis, l *lane) int {
	return int(min(max(0, now.Sub(l.health.Since))/s.cfg.RecoverStep, rampSteps))
}

// limit returns how many attempts the lane may have in flight.
func (s *Scheduler) limit(now model.Millis, l *lane) int {
	switch {
	case l.health.State == model.Failing:
		return l.cap.max // a probe need not wait for attempts that hang
	case l.throttle.waits > 0:
		return 1
	case l.health.State == model.Recovering:
		return min(l.cap.current, max(1, l.cap.max<<s.rampStep(now, l)/10))
	default:
		return l.cap.current
	}
}

// resetHealth forgets the failures from before the endpoint's owner last fixed or enabled it.
func (s *Scheduler) resetHealth(now model.Millis, l *lane) {
	l.health.Renewed = l.settings.Renewed
	l.health.FirstFailure, l.health.Accepts = 0, model.TypeSet{}
	l.sampler, l.pace.restUntil = sampler{}, 0
	l.clearEvidence()
	if l.health.State == model.Failing {
		l.health.Since, l.health.NextProbe = now, now
		s.reportHealth(now, l) // the control plane takes an endpoint that it enables to be healthy
	}
}

// saveHealth has the next batch store the lane's Health.
func (s *Scheduler) saveHealth(l *lane) {
	l.health.saved, l.health.savedFailure = true, l.health.FirstFailure != 0
	s.storeHealth(l, l.healthToKeep())
}

func (l *lane) healthToKeep() model.Health {
	health := l.health.Health
	health.LearnedCap = 0
	if l.cap.learned {
		health.LearnedCap = l.cap.current
	}
	return health
}

func (s *Scheduler) storeHealth(l *lane, health model.Health) {
	update := backlog.HealthUpdate{Endpoint: l.id, Partition: l.partition, Health: health}
	s.batch.HealthUpdates = append(s.batch.HealthUpdates, update)
	s.batchBytes += runOverheadBytes
}

// restoreHealth takes a lane's stored Health. What the lane has seen for itself by now counts for more.
func (s *Scheduler) restoreHealth(now model.Millis, l *lane, stored model.Health) {
	h := &l.health
	if h.saved || h.succeeded {
		if stored.Renewed == h.Renewed {
			if !h.succeeded && stored.FirstFailure != 0 { // or handovers would keep putting off the disabling
				h.FirstFailure = min(h.FirstFailure, stored.FirstFailure)
			}
			h.Accepts.Merge(stored.Accepts)
			h.Selective = max(h.Selective, stored.Selective)
		}
		s.reportHealth(now, l)
		return
	}
	s.byHealth[h.State]--
	s.byHealth[stored.State]++
	h.Health, h.saved, h.savedFailure = stored, true, stored.FirstFailure != 0
	h.windowFullAt = now.Add(s.cfg.HealthWindow)
	if h.LearnedCap > 0 {
		l.cap.current, l.cap.learned = min(h.LearnedCap, l.cap.max), true
	}
	if h.State != model.Failing { // time spent stopped is not time without a 2xx
		h.LastSuccess = now
	} else if h.NextProbe < now { // probes missed while stopped must not all go now
		h.NextProbe = now.Add(time.Duration(s.rand.Float64() * float64(s.cfg.ProbeInterval)))
	}
	s.loadSettings(now, l)
	s.review(now, l)
}
