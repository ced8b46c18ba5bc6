package lanes

import (
	"cmp"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Attempt is one request that the caller must send, and then Finish.
type Attempt struct {
	Run      *backlog.Run // the caller may read its Delivery
	Number   int
	Revision int64 // send with the endpoint's settings of this revision, or a later one
	// Others are the attempts at the further runs that share the request, if its endpoint takes batches.
	// They hold no slot, and end with this attempt.
	Others []*Attempt

	lane      *lane
	link      link[Attempt] // in lane.inFlight
	started   model.Millis
	probe     bool
	abandoned bool         // its run has gone to another partition, so its result counts for nothing
	shared    bool         // its request carries other runs too
	resend    *backlog.Run // of the same event; it came while the attempt was in flight, and waits for its end

	tenant  *tenant       // that holds the slot, even if the lane has changed tenants since
	ring    ringID        // that gave out the slot
	grant   grant         // of bytes, for a large body
	moved   link[Attempt] // in byteBudget.moved
	aborted bool
}

// Trigger says why the attempt is made.
func (a *Attempt) Trigger() model.Trigger {
	switch {
	case a.probe:
		return model.TriggerProbe
	case a.Number > a.Run.Prior+1:
		return model.TriggerRetry
	case a.Run.Origin == model.OriginResend:
		return model.TriggerResend
	case a.Run.Origin == model.OriginReplay:
		return model.TriggerReplay
	default:
		return model.TriggerEvent
	}
}

// start uses a lane's turn at a slot. It returns nil if the lane's next run has expired, or must wait for bytes.
func (s *Scheduler) start(now model.Millis, l *lane, from ringID) *Attempt {
	run, probe := l.probe.run, l.probe.run != nil
	if !probe {
		run = l.queues.next().first()
	}
	bytes, batchRoom := bytesOf(run), 0
	if !probe && l.gathers(run, &s.cfg) {
		bytes, batchRoom = l.planBatch(run)
	}
	var g grant
	if bytes > 0 && now <= run.Deadline {
		var granted bool
		g, granted = s.bytes.askInTurn(now, l, bytes)
		if !granted {
			s.bytes.await(now, l, bytes)
			return nil
		}
	}
	if probe {
		s.takeProbe(l)
	} else {
		s.dequeue(l)
	}
	if now > run.Deadline {
		s.deadLetter(now, l, run, model.ReasonExpired)
		return nil
	}
	if probe {
		l.probe.phase = probeOut
		s.planProbe(now, l)
	}
	a := s.newAttempt(l, run)
	a.tenant, a.started, a.ring, a.probe = l.tenant, now, from, probe
	if batchRoom > 0 {
		s.fillBatch(now, a, batchRoom)
	}
	l.inFlight.push(&a.link, a)
	s.slots.charge(a, +1)
	if g.bytes > 0 {
		s.bytes.hold(a, g)
	}
	l.pace.start(now)
	l.dial.connections = max(l.dial.connections, l.inFlight.len)
	l.cap.reached, l.lastSent = l.inFlight.len, now
	return a
}

func (s *Scheduler) newAttempt(l *lane, run *backlog.Run) (a *Attempt) {
	if last := len(s.freeAttempts) - 1; last >= 0 {
		a, s.freeAttempts = s.freeAttempts[last], s.freeAttempts[:last]
	} else {
		a = new(Attempt)
	}
	a.Run, a.Number, a.Revision, a.lane = run, run.Attempts+1, l.settings.Revision, l
	return a
}

func (s *Scheduler) freeAttempt(a *Attempt) {
	for _, other := range a.Others {
		s.freeAttempt(other)
	}
	*a = Attempt{}
	s.freeAttempts = append(s.freeAttempts, a)
}

// MayBeAborted reports whether Aborts can return the attempt.
func (a *Attempt) MayBeAborted() bool { return a.grant.bytes > 0 }

// Finish takes the result of an attempt's request. The caller must not use the Attempt afterwards.
//
// With a batch, each may be given too: the results of the attempt and of its Others, in that order. They differ
// from the request's in what they say was sent, and for a run that had to be left out.
func (s *Scheduler) Finish(now model.Millis, a *Attempt, r *model.Result, each ...model.Result) {
	defer s.freeAttempt(a)
	l := a.lane
	l.inFlight.remove(&a.link)
	s.slots.charge(a, -1)
	s.bytes.release(now, a)
	if l.removed {
		return
	}
	l.slots.lastWasSlow = now.Sub(a.started) >= s.cfg.SlowAfter
	if !l.slots.lastWasSlow && !r.LocalFault {
		l.setHung(false)
	}
	l.host = cmp.Or(r.Host, l.host)
	l.dial.observe(now, a, r)
	if a.probe {
		l.probe.phase = probeNone
	}
	tooLarge := l.observeTooLarge(now, a, r)
	for i := range 1 + len(a.Others) {
		part, own := a, r
		if i > 0 {
			part = a.Others[i-1]
		}
		if each != nil {
			own = &each[i]
		}
		s.finishRun(now, part, own)
	}
	unsent := r.LocalFault || r.Fault == model.FaultBlocked || r.Fault == model.FaultUnfit || r.Fault == model.FaultRender
	// An attempt from before the owner last fixed the endpoint says nothing about its health now.
	// One request is one piece of evidence, however many messages it carried.
	if a.Revision >= l.settings.Renewed && !unsent && !tooLarge && (!r.Shared || a.probe) && !l.isAway() {
		s.observeHealth(now, a, r)
	}
	s.review(now, l)
}

// finishRun decides what becomes of one run of a request.
func (s *Scheduler) finishRun(now model.Millis, a *Attempt, r *model.Result) {
	if a.abandoned {
		return
	}
	if r.LocalFault {
		s.postpone(now, a, r)
	} else {
		s.endAttempt(now, a, r)
	}
	if r.Delivered() {
		s.recordCompletion(a.lane, a.Run, now)
	}
	if a.resend != nil {
		s.releaseResend(now, a, r)
	}
}
