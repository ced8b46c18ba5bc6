package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	silentDialShare = 0.1 // of Config.DialRate
	// A lane is silent when an answer has taken this much more than twice its last one.
	silenceMargin = 50 * time.Millisecond
	placeKeptFor  = 5 * time.Second // after its time
	// A lane is behind when its queue holds this much work for the connections in use.
	behindBy = time.Second
)

// The lines keep lanes that answer from waiting behind those that do not.
const (
	lineAnswering = iota
	// lineBehind is for a lane that needs many more. In the first line it would get one for each
	// time that the line is gone through, which is seldom while a cold node's lanes all want a second.
	lineBehind
	lineSilent
	// lineAgain is for a silent lane's first connection, and its first after it has wasted all that
	// it had. That may be a mishap, so the line is empty unless many receivers hung in the same moment.
	lineAgain
	dialLineCount
)

type dialLines [dialLineCount]line

func newDialLines(perSecond float64) dialLines {
	full := line{perSecond: perSecond}
	return dialLines{lineAnswering: full, lineBehind: full, lineSilent: {perSecond: perSecond * silentDialShare}, lineAgain: full}
}

// dialing is what a lane can tell of its connections, which it never sees. A
// handshake is the work of some thirty requests. Lanes all want them at once
// when receivers hang, and when the node is short of CPU, which they make worse.
type dialing struct {
	connections int // a guess at how many are open: the most in flight, less those that were wasted
	wasted      int // in a row
	answered    model.Millis
	answerTook  time.Duration

	doubted, redialed bool // it has used lineAgain since its last answer: beside others in flight, and alone

	dialAt [dialLineCount]model.Millis // its place in each line, or zero
	dialIn int
}

// wastesConnection reports whether an attempt cost a handshake or more, for nothing.
func wastesConnection(r *model.Result) bool {
	return r.Fault == model.FaultTimeout || r.Fault == model.FaultTLS || r.Fault == model.FaultProtocol || r.CutOff && !r.Delivered()
}

func (d *dialing) noteAnswer(now model.Millis, a *Attempt, r *model.Result) {
	if wastesConnection(r) {
		d.wasted++
		d.connections--
		return
	}
	d.wasted, d.doubted, d.redialed, d.answered, d.answerTook = 0, false, false, now, now.Sub(a.started)
}

func (l *lane) noteDial() {
	if l.dialIn == lineAgain {
		l.doubted, l.redialed = true, l.redialed || l.flying.len == 0
	}
	clear(l.dialAt[:])
}

// dials reports whether the next attempt would open a connection that can wait:
// one more beside those in use, or one to a receiver that has just wasted one.
func (l *lane) dials() bool {
	return l.flying.len >= l.connections && (l.flying.len > 0 || l.wasted > 0)
}

// silent reports whether one more connection would likely just hang too.
func (l *lane) silent(now model.Millis) bool {
	oldest := l.flying.front()
	return l.wasted > 0 || oldest != nil && now > max(oldest.started, l.answered).Add(2*l.answerTook+silenceMargin)
}

// bookDial returns when the lane may open a connection.
func (s *Scheduler) bookDial(now model.Millis, l *lane) model.Millis {
	in := lineAnswering
	switch silent := l.silent(now); {
	case !silent && l.answerTook*time.Duration(l.live()) > behindBy*time.Duration(l.flying.len):
		in = lineBehind
	case !silent:
	case !l.doubted, l.flying.len == 0 && !l.redialed:
		in = lineAgain
	default:
		in = lineSilent
	}
	// A lane that comes back to a line keeps its place, or hovering would book many.
	if l.dialAt[in] == 0 || in != l.dialIn && l.dialAt[in].Add(placeKeptFor) < now {
		l.dialAt[in] = s.dials[in].book(now, 1)
	}
	l.dialIn = in
	return l.dialAt[in]
}
