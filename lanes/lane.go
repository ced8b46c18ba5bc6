package lanes

import (
	"cmp"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// lane is the state of one endpoint.
type lane struct {
	id        string
	partition int32
	index     int // in Scheduler.all
	settings  Settings
	tenant    *tenant
	held      bool
	removed   bool
	revisionWait

	// What is waiting.
	fresh        queue // not in the retry log
	due          queue // lent by the retry log
	dueNext      bool  // the two take turns
	replays      queue // not yet attempted; they use what the two leave
	backlog      backlog.Summary
	asking       bool         // a query is waiting for a batch, or for its answer
	shedUntil    model.Millis // it was shed, and borrows nothing until then
	spillAt      model.Millis // its place in Scheduler.spills, or zero
	closedReason model.Reason // why the lane last refused its runs
	probe        *backlog.Run // lent for the next probe
	probeEnd     backlog.End  // where the last one came from
	probeState   probeState
	sampler      sampler
	resending

	// What is in flight.
	inFlight    list[Attempt] // oldest first
	slots       usage
	lastWasSlow bool // the last one to finish was slow, so the younger ones will be too
	pool        poolID
	cap         adaptiveCap
	pace        pace
	throttle    throttle
	dial        dialState
	byteState
	restUntil model.Millis
	lastSent  model.Millis

	// How it has gone.
	model.Health
	host         string       // as its last attempt gave it
	saved        bool         // the retry log has a Health for it
	savedFailure bool         // with a FirstFailure
	succeeded    bool         // on this node
	windowFullAt model.Millis // its Health was restored, but not the window behind it
	streak       int          // failures in a row
	declines     int          // since the last 2xx; they are not part of the streak
	window       window

	rings [ringCount]ringEntry
	ask   link[lane]
	timer heapEntry // in Scheduler.timers
}

// A mode is what a lane does with its runs.
type mode uint8

const (
	sending        mode = iota
	awaitingConfig      // keeps them until the node has the revision that they were routed with
	probing             // parks them, and sends one now and then
	parking
	closed // fails them
)

func (l *lane) mode() mode {
	switch {
	case l.held:
		return parking
	case l.settings.Revision == 0, l.settings.Revision < l.needs:
		return awaitingConfig
	case !l.settings.Status.Collects():
		return closed
	case l.settings.Status == model.StatusPaused, l.DisableRequested == l.settings.Revision:
		return parking
	case l.State == model.Failing:
		return probing
	default:
		return sending
	}
}

// demand returns how many attempts the lane would have in flight with no limit.
func (l *lane) demand(now model.Millis) int {
	n := l.inFlight.len + l.queued()
	if l.backlog.NextDue <= now {
		n = max(n, l.fresh.len()+l.backlog.Count)
	}
	return n
}

// nextAttempt returns the best guess at when a run will be sent, or zero.
func (l *lane) nextAttempt(run *backlog.Run) model.Millis {
	switch l.mode() {
	case sending:
		return max(run.Due, l.WaitUntil)
	case probing:
		return max(run.Due, l.NextProbe)
	default:
		return 0
	}
}

// laneFor returns an endpoint's lane, which it makes if need be.
func (s *Scheduler) laneFor(now model.Millis, endpoint string, partition int32) *lane {
	if l := s.lanes[endpoint]; l != nil {
		return l
	}
	l := &lane{
		id: endpoint, partition: partition, index: len(s.all), lastSent: now,
		backlog: backlog.Summary{NextDue: model.Never, NextDeadline: model.Never},
		Health:  model.Health{State: model.Healthy, Since: now, LastSuccess: now},
		pace:    pace{last: float64(s.started)}, // the process before this one may have just sent
		held:    s.holds != nil && s.holds(partition),
	}
	s.lanes[endpoint], s.all = l, append(s.all, l)
	s.byHealth[model.Healthy]++
	s.loadSettings(now, l)
	l.cap.restart(&s.cfg)
	return l
}

// loadSettings reads the lane's terms again.
func (s *Scheduler) loadSettings(now model.Millis, l *lane) {
	settings := s.lookUp(l.id)
	if l.tenant == nil || settings.TenantID != l.settings.TenantID {
		s.leaveTenant(l)
		if s.tenants[settings.TenantID] == nil {
			s.tenants[settings.TenantID] = new(tenant)
		}
		l.tenant = s.tenants[settings.TenantID]
		l.tenant.lanes++
	}
	l.settings = settings
	l.tenant.weight = max(1, settings.Tenant.Weight)
	l.cap.setMax(min(cmp.Or(settings.Policy.MaxConcurrency, s.cfg.MaxConcurrency), cmp.Or(settings.Tenant.Ceiling, s.cfg.MaxConcurrency)))
	l.pace.setRate(settings.Policy.RateLimit)
	if settings.Revision != 0 && settings.Renewed != l.Renewed { // it is lower after a restore of the database
		s.resetHealth(now, l)
	}
}

func (s *Scheduler) leaveTenant(l *lane) {
	if l.tenant == nil {
		return
	}
	s.slots.dequeue(l)
	s.bytes.leave(l)
	s.dials.leave(l)
	l.setHung(false)
	if l.tenant.lanes--; l.tenant.lanes == 0 {
		delete(s.tenants, l.settings.TenantID)
	}
}

// review brings a lane in line with its state and the time. Every change to a
// lane ends with it, so no other code needs to know what follows from a change.
func (s *Scheduler) review(now model.Millis, l *lane) {
	l.cap.endSecond(now, &s.cfg)
	s.reviewHealth(now, l)
	revisionWake := s.reviewRevision(now, l)
	s.reviewSampling(now, l)
	s.wakeBy(l, min(
		revisionWake,
		l.cap.wake(),
		s.healthWake(now, l),
		s.reviewQueues(now, l),
		s.reviewReplays(now, l),
		s.reviewPool(now, l),
		s.reviewDial(now, l),
		s.reviewSlot(now, l),
		s.reviewBacklog(now, l),
	))
}

// remove takes a lane out of the scheduler. Only its attempts in flight still
// know it, and they give back their slots as they finish.
func (s *Scheduler) remove(l *lane) {
	l.removed = true
	if l.probe != nil {
		s.takeProbe(l)
	}
	s.queuedBytes -= l.queuedBytes()
	l.fresh, l.due, l.replays = queue{}, queue{}, queue{}
	s.slots.move(l, slowPool)
	s.bytes.leave(l)
	if l.ask.owner != nil {
		s.asking.remove(&l.ask)
	}
	s.timers.remove(&l.timer)
	s.leaveTenant(l)
	s.byHealth[l.State]--
	delete(s.lanes, l.id)
	last := len(s.all) - 1
	s.all[l.index] = s.all[last]
	s.all[l.index].index = l.index
	s.all[last] = nil
	s.all = s.all[:last]
}
