package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	silentDialShare = 0.1 // of Config.DialRate
	// A lane is silent when an answer has taken this much more than twice its last one.
	silenceMargin = 50 * time.Millisecond
	// maxPlaces is how many lanes a tenant may have in the line of those that answer. Its others count as behind.
	maxPlaces = 20
)

// An outlook is what more connections would likely bring a lane. Each has a
// line of its own, so lanes that answer never wait behind those that do not.
type outlook uint8

const (
	answering outlook = iota
	// behind is a second place for an answering lane that needs many. Its turn may double them: with
	// one for each turn, a busy lane would need minutes to grow while a cold node's lanes all want more.
	behind
	// doubtful is a silent lane's first connection, and its first after it has wasted all that it
	// had. That may be a mishap, so the line is empty unless many receivers hung in the same moment.
	doubtful
	silent
	outlookCount
)

// A dialLine holds the lanes that wait for connections. A lane keeps its place
// until its turn, and a turn that it no longer needs costs nothing.
type dialLine struct {
	line
	waiting list[lane]
}

type place struct {
	link  link[lane]
	since model.Millis
}

type dialLines [outlookCount]dialLine

func newDialLines(perSecond float64) dialLines {
	full := dialLine{line: line{perSecond: perSecond}}
	return dialLines{answering: full, behind: full, doubtful: full, silent: {line: line{perSecond: perSecond * silentDialShare}}}
}

func (d *dialLines) join(now model.Millis, l *lane, o outlook) {
	if p := &l.places[o]; p.link.owner == nil {
		p.since = now
		d[o].waiting.push(&p.link, l)
		l.tenant.places[o]++
	}
}

func (d *dialLines) leave(l *lane) {
	for o := range outlookCount {
		d.leaveLine(l, o)
	}
}

func (d *dialLines) leaveLine(l *lane, o outlook) {
	if p := &l.places[o]; p.link.owner != nil {
		d[o].waiting.remove(&p.link)
		l.tenant.places[o]--
	}
}

// turn returns when the first lane of a line is served. None waits for ever, however many there are.
func (d *dialLines) turn(o outlook) model.Millis {
	first := d[o].waiting.front()
	if first == nil {
		return model.Never
	}
	return min(model.Millis(d[o].free), first.places[o].since+lineMaxMillis)
}

func (d *dialLines) wake() model.Millis {
	return min(d.turn(answering), d.turn(behind), d.turn(doubtful), d.turn(silent))
}

// dialing is what a lane can tell of its connections, which it never sees. A
// handshake is the work of some thirty requests. Lanes all want them at once
// when receivers hang, and when the node is short of CPU, which they make worse.
type dialing struct {
	connections int // a guess at how many it has or may open: the most in flight or granted, less those wasted
	wasted      int // in a row
	answered    model.Millis
	answerTook  time.Duration

	doubted, redialed bool // it has had a doubtful turn since its last answer: beside others in flight, and alone

	places [outlookCount]place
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

// dials reports whether the next attempt would open a connection that can wait:
// one more beside those in use, or one to a receiver that has just wasted one.
func (l *lane) dials() bool {
	return l.flying.len >= l.connections && (l.flying.len > 0 || l.wasted > 0)
}

// outlook also returns when time alone changes it.
func (l *lane) outlook(now model.Millis) (outlook, model.Millis) {
	silentAt := model.Never
	if oldest := l.flying.front(); oldest != nil {
		silentAt = max(oldest.started, l.answered).Add(2*l.answerTook + silenceMargin)
	}
	switch {
	case l.wasted == 0 && now < silentAt:
		return answering, silentAt
	case !l.doubted, l.flying.len == 0 && !l.redialed:
		return doubtful, model.Never
	default:
		return silent, model.Never
	}
}

// awaitDial lines a lane up, and returns when it must be looked at again.
func (s *Scheduler) awaitDial(now model.Millis, l *lane) model.Millis {
	o, changes := l.outlook(now)
	if o == answering && l.tenant.places[o] >= maxPlaces && l.places[o].link.owner == nil {
		o = behind
	}
	s.dials.join(now, l, o)
	if o == answering && l.queued() > l.connections {
		s.dials.join(now, l, behind)
	}
	return changes
}

// serveDials gives the waiting lanes the turns that have come.
func (s *Scheduler) serveDials(now model.Millis) {
	for o := range outlookCount {
		d := &s.dials[o]
		for d.forgive(now); s.dials.turn(o) <= now; d.forgive(now) {
			l := d.waiting.front()
			s.dials.leaveLine(l, o)
			d.book(now, l.grant(now, o, min(s.limit(now, l), l.demand(now)), d.burst()))
			s.review(now, l)
		}
	}
}

// grant uses a turn to bring the lane's connections nearer to want, and returns how many it added.
func (l *lane) grant(now model.Millis, o outlook, want, most int) int {
	var n int
	switch still, _ := l.outlook(now); {
	case o == behind && still == answering:
		n = max(1, min(l.connections, most))
	case o == still:
		n = 1
	}
	n = max(0, min(n, want-l.connections))
	if l.connections += n; o == doubtful && n > 0 {
		l.doubted, l.redialed = true, l.redialed || l.flying.len == 0
	}
	return n
}
