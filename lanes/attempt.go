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
	link    link[Attempt]
	started model.Millis
	tenant  *tenant
	ring    ringID // whose slot it holds
	grant   grant
	moved   link[Attempt]
	aborted bool
	probe   bool
	resend  *backlog.Run // of the same event; it came while the attempt was in flight, and waits for its end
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

// start uses a lane's turn. It returns nil if the run whose turn it was has expired, or must wait for bytes.
func (s *Scheduler) start(now model.Millis, l *lane, from ringID) *Attempt {
	run, probe := l.probe, l.probe != nil
	if !probe {
		run = l.nextQueue().first()
	}
	var g grant
	if bytes := bytesOf(run); bytes > 0 && now <= run.Deadline {
		var granted bool
		if g, granted = s.bytes.askInTurn(now, l, bytes); !granted {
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
		l.probeState = probeOut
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

func (s *Scheduler) newAttempt() (a *Attempt) {
	if len(s.freeAttempts) == 0 {
		return new(Attempt)
	}
	a, s.freeAttempts = s.freeAttempts[len(s.freeAttempts)-1], s.freeAttempts[:len(s.freeAttempts)-1]
	return a
}

// Finish takes the result of an attempt, and the attempt back.
func (s *Scheduler) Finish(now model.Millis, a *Attempt, r *model.Result) {
	defer func() { *a, s.freeAttempts = Attempt{}, append(s.freeAttempts, a) }()
	l := a.lane
	l.inFlight.remove(&a.link)
	s.slots.charge(a, -1)
	s.bytes.release(now, a)
	if l.removed {
		return
	}
	l.lastWasSlow = now.Sub(a.started) >= s.cfg.SlowAfter
	if !l.lastWasSlow && !r.LocalFault {
		l.setHung(false)
	}
	l.host = cmp.Or(r.Host, l.host)
	l.dial.observe(now, a, r)
	if a.probe {
		l.probeState = probeNone
	}
	if r.LocalFault {
		s.postpone(now, a, r)
	} else {
		s.endAttempt(now, a, r)
		unsent := r.Fault == model.FaultBlocked || r.Fault == model.FaultUnfit || r.Fault == model.FaultRender
		if a.Revision >= l.settings.Renewed && !unsent {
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
