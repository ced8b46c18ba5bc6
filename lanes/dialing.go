package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	// silentDialShare of Config.DialRate is the pace of lanes that have fallen silent.
	silentDialShare = 0.1
	// A lane is silent when an answer has taken this much more than twice its last one.
	silenceMargin = 50 * time.Millisecond
)

// dialing is what a lane can tell of its connections, which it never sees. A
// handshake is the work of some thirty requests. Lanes all want them at once
// when receivers hang, and when the node is short of CPU, which they make worse.
type dialing struct {
	connections int // a guess at how many are open: the most in flight, less the timeouts
	timeouts    int // in a row
	answered    model.Millis
	answerTook  time.Duration

	dialAt     model.Millis // its place in a line, or zero
	dialSilent bool         // that line is Scheduler.silentDials
}

func (d *dialing) noteAnswer(now model.Millis, a *Attempt, r *model.Result) {
	if r.Fault == model.FaultTimeout {
		d.timeouts++
		d.connections--
		return
	}
	d.timeouts, d.answered, d.answerTook = 0, now, now.Sub(a.started)
	if d.dialSilent {
		d.dialAt, d.dialSilent = 0, false
	}
}

// dials reports whether the next attempt would open a connection that can wait:
// one more beside those in use, or one to a receiver that keeps timing out.
func (l *lane) dials() bool {
	return l.flying.len >= l.connections && (l.flying.len > 0 || l.timeouts >= 2)
}

// silent reports whether one more connection would likely just hang too.
func (l *lane) silent(now model.Millis) bool {
	oldest := l.flying.front()
	return l.timeouts > 0 || oldest != nil && now > max(oldest.started, l.answered).Add(2*l.answerTook+silenceMargin)
}

// bookDial returns when the lane may open a connection.
func (s *Scheduler) bookDial(now model.Millis, l *lane) model.Millis {
	if silent := l.silent(now); silent && (l.dialAt == 0 || !l.dialSilent) {
		l.dialAt, l.dialSilent = s.silentDials.book(now, 1), true
	} else if l.dialAt == 0 {
		l.dialAt, l.dialSilent = s.dials.book(now, 1), false
	}
	return l.dialAt
}
