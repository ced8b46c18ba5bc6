package lanes

import (
	"cmp"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/invariant"
	"hooklane/internal/model"
)

// tenant is what the lanes of one tenant have in common.
type tenant struct {
	weight  int
	lanes   int
	slots   tenantSlots
	bytes   tenantBytes
	dialing [dialGroups]int // its lanes in each group of the dialQueue
}

// lane is the state of one endpoint in one partition. Each concern keeps its part in one field, and has its logic in the file
// that is named beside the field. Scheduler.review ties the concerns together.
type lane struct {
	id        string
	partition int32
	settings  Settings
	tenant    *tenant
	sibling   *lane     // the endpoint's next lane on this node, if it has been moved
	index     int       // in Scheduler.all
	timer     heapEntry // in Scheduler.timers
	held      bool      // its partition is being handed over
	removed   bool      // only its attempts in flight still refer to it

	// What the lane has to send.
	queues     laneQueues    // queues.go: the runs in memory
	backlog    backlogState  // backlog.go: the runs in the retry log
	inFlight   list[Attempt] // attempt.go: oldest first; one for each request, also for a batch (gathering.go)
	cancel     cancelState   // cancel.go: what it must not send
	lastResend int64         // resend.go: the rank of the latest resend

	// What an attempt must wait for.
	revision revisionWait // revision.go: the endpoint's latest settings
	move     moveState    // move.go: the endpoint's old partition
	cap      adaptiveCap  // cap.go: how many requests the receiver takes at once
	pace     pace         // pace.go: the gap between two requests
	throttle throttle     // throttle.go: the receiver's rate limit
	dial     dialState    // dialing.go: a connection
	slots    slotState    // slots.go: one of the node's slots
	bytes    byteState    // bytes.go: memory for a large body

	batchLimit batchLimit // gathering.go: how large a batch the receiver takes

	// How the endpoint is doing.
	health         healthState  // health.go
	probe          probeState   // probe.go: while it is failing
	sampler        sampler      // sampling.go: while it is failing through refusals
	disableAgainAt model.Millis // disable.go: when to repeat the request to disable it, or zero
	lastSent       model.Millis // sweep.go
	host           string       // sweep.go: as the last result gave it
}

// A mode is what a lane does with its runs.
type mode uint8

const (
	sending        mode = iota
	awaitingConfig      // keeps them until the node has the revision that they were routed with, or a move is done
	probing             // parks them, and sends one now and then
	parking             // puts them in the retry log
	closed              // makes them dead letters
)

func (l *lane) mode() mode {
	switch {
	case l.held, l.exports():
		return parking
	case l.settings.Revision == 0, l.settings.Revision < l.revision.needed, l.awaitsPlacement():
		return awaitingConfig
	case !l.settings.Status.Collects():
		return closed
	case l.awaitsHandoff():
		return awaitingConfig
	case l.settings.Status == model.StatusPaused, l.health.DisableRequested == l.settings.Revision:
		return parking
	case l.health.State == model.Failing:
		return probing
	default:
		return sending
	}
}

// demand returns how many attempts the lane would have in flight with no limit.
func (l *lane) demand(now model.Millis) int {
	n := l.inFlight.len + l.requestsFor(l.queues.len())
	if l.backlog.NextDue <= now {
		n = max(n, l.requestsFor(l.queues.fresh.len()+l.backlog.Count))
	}
	return n
}

// nextAttempt returns the best guess at when a run will be sent, or zero.
func (l *lane) nextAttempt(run *backlog.Run) model.Millis {
	switch l.mode() {
	case sending:
		return max(run.Due, l.health.WaitUntil)
	case probing:
		return max(run.Due, l.health.NextProbe)
	default:
		return 0
	}
}

// findLane returns nil if there is none.
func (s *Scheduler) findLane(endpoint string, partition int32) *lane {
	l := s.lanes[endpoint]
	for l != nil && l.partition != partition {
		l = l.sibling
	}
	return l
}

// laneFor returns an endpoint's lane, which it makes if need be.
func (s *Scheduler) laneFor(now model.Millis, endpoint string, partition int32) *lane {
	if l := s.findLane(endpoint, partition); l != nil {
		return l
	}
	l := &lane{id: endpoint, partition: partition, sibling: s.lanes[endpoint], index: len(s.all), held: s.holds(partition)}
	l.backlog.Summary = backlog.Summary{NextDue: model.Never, NextDeadline: model.Never}
	l.health.Health = model.Health{State: model.Healthy, Since: now, LastSuccess: now}
	l.lastSent, l.dial.answerTook, l.dial.latency = now, usualAnswer, usualAnswer
	l.pace.last = float64(s.started) // the process before this one may have just sent
	s.lanes[endpoint] = l
	s.all = append(s.all, l)
	s.byHealth[model.Healthy]++
	s.loadSettings(now, l)
	l.cap.restart(&s.cfg)
	return l
}

// loadSettings reads the lane's Settings again.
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
	settings.Policy.RateLimit = cmp.Or(settings.Policy.RateLimit, settings.Tenant.RateLimit)
	l.settings = settings
	l.notePlacement(now)
	l.tenant.weight = max(1, settings.Tenant.Weight)
	ceiling := cmp.Or(settings.Tenant.Ceiling, s.cfg.MaxConcurrency)
	l.cap.setMax(min(cmp.Or(settings.Policy.MaxConcurrency, s.cfg.MaxConcurrency), ceiling))
	l.pace.setRate(settings.Policy.RateLimit)
	// Any difference counts, since Renewed goes down when the database is restored.
	if settings.Revision != 0 && settings.Renewed != l.health.Renewed {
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
	l.tenant.lanes--
	if l.tenant.lanes == 0 {
		delete(s.tenants, l.settings.TenantID)
	}
}

// review brings a lane in line with its state and the time. Every change to a lane ends with a review, so no other
// code needs to know what follows from a change. The steps run in the order written, and each returns when time
// alone will make it need another review.
func (s *Scheduler) review(now model.Millis, l *lane) {
	s.wakeBy(l, min(
		s.reviewCancellations(now, l),
		l.cap.review(now, &s.cfg),
		s.reviewHealth(now, l),
		l.reviewRevision(now),
		s.reviewDisable(now, l),
		s.reviewQueues(now, l),
		s.reviewReplays(now, l),
		s.reviewMove(now, l),
		s.reviewPool(now, l),
		s.reviewDial(now, l),
		s.reviewSlot(now, l),
		s.reviewBacklog(now, l),
	))
	if invariant.Enabled {
		s.checkLane(l)
	}
}

// remove takes a lane out of the scheduler. Only its attempts in flight still
// know it, and they give back their slots as they finish.
func (s *Scheduler) remove(l *lane) {
	l.removed = true
	if l.probe.run != nil {
		s.takeProbe(l)
	}
	s.queuedBytes -= l.queues.bytes()
	l.queues = laneQueues{}
	s.slots.move(l, slowPool)
	s.asking.remove(&l.backlog.link)
	s.timers.remove(&l.timer)
	s.leaveTenant(l)
	s.byHealth[l.health.State]--
	s.unlink(l)
	last := len(s.all) - 1
	s.all[l.index] = s.all[last]
	s.all[l.index].index = l.index
	s.all = slices.Delete(s.all, last, last+1)
}

// unlink takes a lane out of its endpoint's list.
func (s *Scheduler) unlink(l *lane) {
	switch before := s.lanes[l.id]; {
	case before != l:
		for before.sibling != l {
			before = before.sibling
		}
		before.sibling = l.sibling
	case l.sibling != nil:
		s.lanes[l.id] = l.sibling
	default:
		delete(s.lanes, l.id)
	}
}
