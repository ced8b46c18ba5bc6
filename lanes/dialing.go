package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	// The paces of the slower lines, as shares of Config.DialRate.
	silentDialShare, redialShare = 0.1, 0.2
	// A lane is silent when an answer has taken this much more than twice its last one.
	silenceMargin = 50 * time.Millisecond
)

// dialLines keep lanes that answer from waiting behind those that do not.
type dialLines struct {
	answering, silent line
	// again is for a lane that one timeout has left with no connection. That may be
	// a mishap, so the line is empty unless many receivers hung in the same moment.
	again line
}

func newDialLines(perSecond float64) dialLines {
	return dialLines{answering: line{perSecond: perSecond}, silent: line{perSecond: perSecond * silentDialShare}, again: line{perSecond: perSecond * redialShare}}
}

// dialing is what a lane can tell of its connections, which it never sees. A
// handshake is the work of some thirty requests. Lanes all want them at once
// when receivers hang, and when the node is short of CPU, which they make worse.
type dialing struct {
	connections int // a guess at how many are open: the most in flight, less the timeouts
	timeouts    int // in a row
	answered    model.Millis
	answerTook  time.Duration

	dialAt model.Millis // its place in a line, or zero
	dialIn *line
}

func (d *dialing) noteAnswer(now model.Millis, a *Attempt, r *model.Result) {
	if r.Fault == model.FaultTimeout {
		d.timeouts++
		d.connections--
		return
	}
	d.timeouts, d.answered, d.answerTook = 0, now, now.Sub(a.started)
}

// dials reports whether the next attempt would open a connection that can wait:
// one more beside those in use, or one to a receiver that has just timed out.
func (l *lane) dials() bool {
	return l.flying.len >= l.connections && (l.flying.len > 0 || l.timeouts > 0)
}

// silent reports whether one more connection would likely just hang too.
func (l *lane) silent(now model.Millis) bool {
	oldest := l.flying.front()
	return l.timeouts > 0 || oldest != nil && now > max(oldest.started, l.answered).Add(2*l.answerTook+silenceMargin)
}

// bookDial returns when the lane may open a connection.
func (s *Scheduler) bookDial(now model.Millis, l *lane) model.Millis {
	in := &s.dials.answering
	switch {
	case l.timeouts == 1 && l.flying.len == 0:
		in = &s.dials.again
	case l.silent(now):
		in = &s.dials.silent
	}
	if l.dialAt == 0 || l.dialIn != in {
		l.dialAt, l.dialIn = in.book(now, 1), in
	}
	return l.dialAt
}
