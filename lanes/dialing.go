package lanes

import (
	"time"

	"hooklane/internal/model"
)

// A TLS handshake costs as much CPU as some thirty requests. All lanes want more connections at once when
// receivers hang and when the node is cold or short of CPU, and the handshakes would make that worse. So a
// lane opens its first connection at once, but waits in one queue for each further connection, and for each
// that replaces a wasted one. Meanwhile it goes on using the connections that it has. The queue has one rule:
//
//	The next connection goes to the lane that has wasted the fewest since its receiver last answered, and
//	equals take turns: answering with silent receivers, then by tenant, with more turns for a longer backlog.
//
// So receivers that fall silent together cannot hold up those that answer, and a cold node's many growing lanes
// cannot hold up a lane whose one request hangs.
//
// The turns are weighted fair queuing. A lane's weight is 1 plus its backlog divided by the mean backlog of its
// group. So half of the turns are shared equally, and a small lane is served promptly among many large ones.
// The other half go by backlog, and a cold node's busiest lane grows quickly among thousands of small ones.
const (
	// What a connection counts against Config.DialRate. The less likely it is to be used, the more it costs.
	costAnswering = 0.5 // the receiver is answering
	costSilent    = 1   // the receiver has just fallen silent, which may be one unlucky request
	costWasteful  = 10  // the receiver has stayed silent since the lane's last new connection

	// maxWastedDials is where the count stops. Lanes that have wasted more are all equals.
	maxWastedDials = 3
	// dialGroups counts one group for the answering lanes, and one for the silent with each count of wasted connections.
	dialGroups = 1 + maxWastedDials + 1
	// maxDialWait is the longest wait for a connection, whatever the rate and however many lanes wait.
	maxDialWait = 20 * time.Second
	// A receiver is silent when an answer takes this much longer than twice its last one.
	silenceMargin = 50 * time.Millisecond
	// usualAnswer stands for the last answer until there is one. Otherwise a cold node's receivers would all seem silent.
	usualAnswer = 200 * time.Millisecond
)

// dialState is a lane's estimate of its connections, which the scheduler never sees, and its place in the dialQueue.
type dialState struct {
	connections int  // that it has or may open: the most that were in flight or granted, less those that were lost
	lostLast    bool // the last attempt to finish cost its connection and delivered nothing
	wasted      int  // connections granted while the receiver was silent, since its last answer
	answeredAt  model.Millis
	answerTook  time.Duration

	// These are valid while the lane waits.
	entry    heapEntry // its key is wasted
	group    int       // in dialQueue.groups
	joinedAt model.Millis
	joinTurn float64 // dialQueue.turn when the lane entered its group
	turns    float64 // how many a lane of weight 1 would wait from then on
	backlog  int     // as it is counted in its group
}

// dialQueue holds the lanes that wait for a connection.
type dialQueue struct {
	rate    rateLimiter
	waiting laneHeap
	turn    float64 // the virtual time of fair queuing, which passes alike for all groups
	groups  [dialGroups]struct{ tenants, lanes, backlog int }
}

// losesConnection reports whether an attempt cost a handshake or more, for nothing.
func losesConnection(r *model.Result) bool {
	switch r.Fault {
	case model.FaultTimeout, model.FaultTLS, model.FaultProtocol:
		return true
	default:
		return r.CutOff && !r.Delivered()
	}
}

// observe takes the result of an attempt.
func (d *dialState) observe(now model.Millis, a *Attempt, r *model.Result) {
	d.lostLast = losesConnection(r)
	if d.lostLast {
		d.connections--
		return
	}
	d.wasted, d.answeredAt, d.answerTook = 0, now, now.Sub(a.started)
}

// mustWaitToDial reports whether the lane's next attempt needs a connection from the dialQueue.
func (l *lane) mustWaitToDial() bool {
	return l.inFlight.len >= l.dial.connections && (l.inFlight.len > 0 || l.dial.lostLast)
}

// silentAt returns from when one more connection to the lane's receiver would likely be wasted.
func (l *lane) silentAt() model.Millis {
	switch d := &l.dial; {
	case d.lostLast:
		return 0
	case l.inFlight.len == 0:
		return model.Never
	default:
		return max(l.inFlight.front().started, d.answeredAt).Add(2*d.answerTook + silenceMargin)
	}
}

// join adds a lane, and returns when its place must be reviewed. For a lane that waits already, reviewDial says when.
func (q *dialQueue) join(now model.Millis, l *lane) model.Millis {
	if l.dial.entry.lane != nil {
		return model.Never
	}
	l.dial.joinedAt = now
	return q.place(now, l)
}

// place puts a lane in its present group, by its present backlog. It returns when time alone changes the lane's place.
func (q *dialQueue) place(now model.Millis, l *lane) model.Millis {
	d, silentAt := &l.dial, l.silentAt()
	index := d.wasted + oneIf(now >= silentAt)
	group := &q.groups[index]
	if d.entry.lane == nil || d.group != index {
		q.leave(l)
		d.group, d.joinTurn = index, q.turn
		q.count(l, +1)
		// The tenant gets one turn in so many of its group's, and the lane one in so many of its tenant's.
		d.turns = float64(group.tenants*l.tenant.dialing[index]) / float64(l.tenant.weight)
	}
	waiting := max(1, l.demand(now)-d.connections)
	group.backlog += waiting - d.backlog
	d.backlog = waiting
	weight := 1 + float64(waiting*group.lanes)/float64(group.backlog)
	q.waiting.set(&d.entry, l, int64(d.wasted), d.joinTurn+d.turns/weight)
	if now < silentAt {
		return min(silentAt, d.joinedAt.Add(maxDialWait))
	}
	return d.joinedAt.Add(maxDialWait)
}

// count adds a lane to the counts of its group, or with -1 takes it out.
func (q *dialQueue) count(l *lane, n int) {
	group, ofTenant := &q.groups[l.dial.group], &l.tenant.dialing[l.dial.group]
	group.lanes += n
	group.tenants += min(1, *ofTenant+n) - min(1, *ofTenant)
	*ofTenant += n
}

// leave takes a lane out, if it is waiting.
func (q *dialQueue) leave(l *lane) {
	d := &l.dial
	if d.entry.lane == nil {
		return
	}
	q.waiting.remove(&d.entry)
	q.count(l, -1)
	q.groups[d.group].backlog -= d.backlog
	d.backlog = 0
}

// grantDial ends a lane's wait with one more connection, and returns what that costs.
func (s *Scheduler) grantDial(now model.Millis, l *lane) (cost float64) {
	s.dials.leave(l)
	d := &l.dial
	// The lane may have caught up meanwhile. With no connection at all, it may only have parked its queue.
	if d.connections > 0 && d.connections >= min(s.limit(now, l), l.demand(now)) {
		return 0
	}
	d.connections++
	if now < l.silentAt() {
		if d.connections < 2*l.inFlight.len { // a growing lane does not wait to have used each connection
			s.dials.join(now, l)
		}
		return costAnswering
	}
	d.wasted = min(d.wasted+1, maxWastedDials)
	if d.wasted == 1 {
		return costSilent
	}
	return costWasteful
}

// wake returns when the first lane is served. A lane that has wasted connections waits
// until the rate has saved up its whole burst, so that it leaves most of that to the others.
func (q *dialQueue) wake() model.Millis {
	switch {
	case len(q.waiting) == 0:
		return model.Never
	case q.waiting[0].key > 0:
		return model.Millis(q.rate.freeAt) + limiterBurstMillis
	default:
		return model.Millis(q.rate.freeAt)
	}
}

// reviewDial keeps a waiting lane's place up to date, and returns when it must run again.
func (s *Scheduler) reviewDial(now model.Millis, l *lane) model.Millis {
	if l.dial.entry.lane != nil && now >= l.dial.joinedAt.Add(maxDialWait) {
		s.grantDial(now, l) // beyond the rate, or the lanes that answer would pay for it
	}
	if l.dial.entry.lane == nil {
		return model.Never
	}
	return s.dials.place(now, l)
}

// serveDials grants the connections that the rate allows by now.
func (s *Scheduler) serveDials(now model.Millis) {
	q := &s.dials
	q.rate.clamp(now, costWasteful)
	for q.wake() <= now {
		first := q.waiting[0]
		l := first.lane
		q.turn = max(q.turn, first.tiebreak)
		q.rate.reserve(now, s.grantDial(now, l))
		s.review(now, l)
	}
}
