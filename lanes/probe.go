package lanes

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

type probeState uint8

const (
	probeNone  probeState = iota
	probeAsked            // of the retry log
	probeOut              // waiting for its turn, or in flight
)

// probeAt returns when a failing lane is probed next.
func (l *lane) probeAt() model.Millis {
	if l.wanted != "" {
		return min(l.NextProbe, l.nextWake)
	}
	return l.NextProbe
}

// planProbe sets the time of the next probe. Past ProbeStretchAfter the interval
// grows by the time that has passed, so it about doubles with each probe.
func (s *Scheduler) planProbe(now model.Millis, l *lane) {
	stretch := max(0, now.Sub(l.Since)-s.cfg.ProbeStretchAfter)
	interval := min(s.cfg.ProbeInterval+stretch, max(s.cfg.MaxProbeInterval, s.cfg.ProbeInterval))
	l.NextProbe = now.Add(s.jitter(interval))
}

func (s *Scheduler) takeProbe(l *lane) *backlog.Run {
	run := l.probe
	l.probe, l.probeState = nil, probeNone
	s.probeBytes -= sizeOf(run)
	return run
}

// PingSucceeded tells the scheduler that an endpoint has accepted a ping. If it is
// failing, it is probed at once.
func (s *Scheduler) PingSucceeded(now model.Millis, endpoint string) {
	l := s.lanes[endpoint]
	if l == nil || l.State != model.Failing {
		return
	}
	l.NextProbe = now
	if l.backlog.Count == 0 { // with nothing to probe with, the ping has to do
		l.LastSuccess, l.FirstFailure = now, 0
		s.setHealth(now, l, model.Recovering)
	}
	s.review(now, l)
}
