package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A failing lane parks its runs, and now and then borrows one from the retry log as a probe. The first 2xx ends
// the failing. Probes come from the two ends of the backlog in turn, so that one bad event cannot fail them all.

// resendProbeInterval is the least time between two probes that resends cause.
const resendProbeInterval = 5 * time.Second

// probeState is a failing lane's next probe. The time that is planned for it is stored, in Health.NextProbe.
type probeState struct {
	phase   probePhase
	run     *backlog.Run // lent by the retry log, and waiting for a slot
	end     backlog.End  // where the last probe came from
	event   string       // the id of a resent event to probe with, ahead of the plan
	eventAt model.Millis // no probe for a resend goes before this
}

type probePhase uint8

const (
	probeNone  probePhase = iota
	probeAsked            // of the retry log
	probeOut              // waiting for its turn, or in flight
)

// probeAt returns when a failing lane is probed next.
func (l *lane) probeAt() model.Millis {
	if l.probe.event != "" {
		return min(l.health.NextProbe, l.probe.eventAt)
	}
	return l.health.NextProbe
}

// planProbe sets the time of the next probe. Past ProbeStretchAfter the interval
// grows by the time that has passed, so it about doubles with each probe.
func (s *Scheduler) planProbe(now model.Millis, l *lane) {
	stretch := max(0, now.Sub(l.health.Since)-s.cfg.ProbeStretchAfter)
	interval := min(s.cfg.ProbeInterval+stretch, max(s.cfg.MaxProbeInterval, s.cfg.ProbeInterval))
	l.health.NextProbe = now.Add(s.jitter(interval))
}

// queryProbe adds a probe to a query if one is due, and returns when one will be.
func (s *Scheduler) queryProbe(now model.Millis, l *lane, q *backlog.Query) model.Millis {
	at := l.probeAt()
	switch {
	case s.probeBytes > s.cfg.QueueBytes/4: // the slow pool is full, and many probes wait for it
		return max(at, now.Add(budgetWait))
	case l.probe.phase != probeNone:
		return model.Never
	case at <= now:
		q.Probe, q.ProbeEvent = backlog.Oldest, l.probe.event
		if l.probe.end == backlog.Oldest {
			q.Probe = backlog.Newest
		}
	}
	return at
}

// asked takes note of a query that goes to the retry log.
func (p *probeState) asked(now model.Millis, q *backlog.Query) {
	if q.Probe != 0 {
		p.end, p.phase = q.Probe, probeAsked
	}
	if q.ProbeEvent != "" {
		p.event, p.eventAt = "", now.Add(resendProbeInterval)
	}
}

// receiveProbe takes the probe of a reply from the retry log, which may have none.
func (s *Scheduler) receiveProbe(now model.Millis, l *lane, run *backlog.Run) {
	switch {
	case run != nil && s.cancelIfCovered(now, l, run):
		l.probe.phase = probeNone
	case run != nil:
		l.probe.run, l.probe.phase = run, probeOut
		s.probeBytes += sizeOf(run)
	case l.probe.phase == probeAsked: // Retry-After rules out every run at that end
		l.probe.phase = probeNone
		s.planProbe(now, l)
	}
}

// cancelProbe is for a lane that no longer probes. A run that it has borrowed becomes an ordinary retry.
func (s *Scheduler) cancelProbe(now model.Millis, l *lane) {
	l.probe.event = ""
	if l.probe.run != nil {
		s.enqueue(now, &l.queues.due, s.takeProbe(l))
	}
}

func (s *Scheduler) takeProbe(l *lane) *backlog.Run {
	run := l.probe.run
	l.probe.run, l.probe.phase = nil, probeNone
	s.probeBytes -= sizeOf(run)
	return run
}

// PingSucceeded tells the scheduler that an endpoint has accepted a ping. If it is
// failing, it is probed at once.
func (s *Scheduler) PingSucceeded(now model.Millis, endpoint string) {
	l := s.lanes[endpoint]
	for l != nil && l.isAway() {
		l = l.sibling
	}
	if l == nil || l.health.State != model.Failing {
		return
	}
	l.health.NextProbe = now
	if l.backlog.Count == 0 { // with nothing to probe with, the ping has to do
		l.health.LastSuccess, l.health.FirstFailure = now, 0
		s.setHealth(now, l, model.Recovering)
	}
	s.review(now, l)
}
