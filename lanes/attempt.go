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

	lane    *lane
	link    link[Attempt] // in lane.inFlight
	started model.Millis
	probe   bool
	resend  *backlog.Run // of the same event; it came while the attempt was in flight, and waits for its end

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
	var g grant
	if bytes := bytesOf(run); bytes > 0 && now <= run.Deadline {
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
	a := s.newAttempt()
	*a = Attempt{
		Run: run, Number: run.Attempts + 1, Revision: l.settings.Revision,
		lane: l, tenant: l.tenant, started: now, ring: from, probe: probe,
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

func (s *Scheduler) newAttempt() *Attempt {
	last := len(s.freeAttempts) - 1
	if last < 0 {
		return new(Attempt)
	}
	a := s.freeAttempts[last]
	s.freeAttempts = s.freeAttempts[:last]
	return a
}

// Finish takes the result of an attempt. The caller must not use the Attempt afterwards.
func (s *Scheduler) Finish(now model.Millis, a *Attempt, r *model.Result) {
	defer func() {
		*a = Attempt{}
		s.freeAttempts = append(s.freeAttempts, a)
	}()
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
	if r.LocalFault {
		s.postpone(now, a, r)
	} else {
		s.endAttempt(now, a, r)
		unsent := r.Fault == model.FaultBlocked || r.Fault == model.FaultUnfit || r.Fault == model.FaultRender
		// An attempt from before the owner last fixed the endpoint says nothing about its health now.
		// One request is one piece of evidence, however many messages it carried.
		if a.Revision >= l.settings.Renewed && !unsent && (!r.Shared || a.probe) {
			s.observeHealth(now, a, r)
		}
	}
	if r.Delivered() {
		s.recordCompletion(l, a.Run, now)
	}
	if a.resend != nil {
		s.releaseResend(now, a, r)
	}
	s.review(now, l)
}
