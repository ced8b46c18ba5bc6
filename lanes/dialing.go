package lanes

import (
	"math"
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
//
// A further connection helps only when the receiver's latency is the limit. When the node's CPU is, the handshake
// takes that CPU from the sending, more lanes fall behind, and they want more connections. So while the node is short
// of CPU, a lane's backlog does not count. The lane is served as usual up to what its rate of new runs and its
// receiver's latency require, and beyond that only slowly, when no lane that needs a connection is waiting.
// Among thousands of lanes, chance makes some seem to need one at any moment. So if the shortage lasts, the whole queue
// slows down. And it stops short of the limit on connections, where each new one would close another that is needed.
const (
	// What a connection counts against Config.DialRate. The less likely it is to be used, the more it costs.
	costAnswering = 0.5 // the receiver is answering
	costSilent    = 1   // the receiver has just fallen silent, which may be one unlucky request
	costWasteful  = 10  // the receiver has stayed silent since the lane's last new connection, or CPU is the limit

	// With less than ampleCPU to spare, the node is short of CPU.
	ampleCPU = 0.08
	// After overloadAfter of that, which is longer than a cold start, the queue moves at overloadShare of its rate.
	overloadAfter = 8 * time.Second
	overloadShare = 0.1
	// With this share of its connections open, such a node has enough.
	enoughConnections = 0.9
	// A node that is short of CPU can be this late to read an answer, so its receivers must be silent for longer.
	ownDelay = 2 * time.Second
	// Such a node is starved when so many runs wait for connections. They must be of many tenants,
	// so that a few tenants' slow receivers cannot slow the reading for the others.
	starvedRuns, starvedTenants = 4096, 32
	// arrivalMemory is about how long a run counts toward its lane's rate.
	arrivalMemory = 2 * time.Second

	// maxWastedDials is where the count stops. Lanes that have wasted more are all equals.
	maxWastedDials = 3
	// dialGroups counts one group for the answering lanes, and one for the silent with each count of wasted connections.
	dialGroups = 1 + maxWastedDials + 1
	// maxDialWait is the longest wait for a connection, whatever the rate and however many lanes wait.
	// It does not hold for a lane whose receiver is answering while the node is short of CPU.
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
	latency     time.Duration // of the quicker answers, since the others may have waited for our CPU
	arrivals    float64       // new runs, each counting for less as it ages
	arrivedAt   model.Millis

	// These are valid while the lane waits.
	entry    heapEntry // its key is the rank
	group    int       // in dialQueue.groups
	joinedAt model.Millis
	joinTurn float64 // dialQueue.turn when the lane entered its group
	turns    float64 // how many a lane of weight 1 would wait from then on
	backlog  int     // as it is counted in its group
}

// dialQueue holds the lanes that wait for a connection.
type dialQueue struct {
	rate       rateLimiter
	shortOfCPU bool
	shortSince model.Millis
	nearLimit  bool // of connections
	waiting    laneHeap
	turn       float64 // the virtual time of fair queuing, which passes alike for all groups
	groups     [dialGroups]struct{ tenants, lanes, backlog int }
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
	switch {
	case d.answeredAt == 0:
		d.latency = r.Duration
	case r.Duration < d.latency:
		d.latency += (r.Duration - d.latency) / 2
	default:
		d.latency += (r.Duration - d.latency) / 16
	}
	d.wasted, d.answeredAt, d.answerTook = 0, now, now.Sub(a.started)
}

func (d *dialState) arrivalsAt(now model.Millis) float64 {
	return d.arrivals * math.Exp(-float64(max(0, now.Sub(d.arrivedAt)))/float64(arrivalMemory))
}

func (d *dialState) countArrival(now model.Millis, runsPerRequest int) {
	d.arrivals, d.arrivedAt = d.arrivalsAt(now)+1/float64(runsPerRequest), now
}

// needsMore reports whether the lane's connections fall short of its new runs, and that has left it behind.
// By Little's law, the mean in use is the rate times the latency. The margin is for requests that hang.
func (l *lane) needsMore(now model.Millis) bool {
	d := &l.dial
	meanInUse := d.arrivalsAt(now) * float64(d.latency) / float64(arrivalMemory)
	behind := time.Duration(l.demand(now)) * d.latency / time.Duration(max(1, d.connections))
	return float64(d.connections) < 1.5*meanInUse && behind > ownDelay/2
}

// mayBeOwnDelay reports whether the node is short of CPU, and the lane's receiver is not clearly silent.
func (q *dialQueue) mayBeOwnDelay(now model.Millis, l *lane) bool {
	return q.shortOfCPU && now.Add(-ownDelay) < l.silentAt()
}

// isSurplus reports whether one more connection would only take CPU from the sending.
func (q *dialQueue) isSurplus(now model.Millis, l *lane) bool {
	return q.mayBeOwnDelay(now, l) && (q.nearLimit || !l.needsMore(now))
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
	surplus := q.isSurplus(now, l)
	rank := 2*d.wasted + oneIf(surplus)
	q.waiting.set(&d.entry, l, int64(rank), d.joinTurn+d.turns/weight)
	switch overdue := d.joinedAt.Add(maxDialWait); {
	case now < silentAt:
		return min(silentAt, overdue)
	case surplus:
		return min(silentAt.Add(ownDelay), overdue)
	default:
		return overdue
	}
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
	surplus := s.dials.isSurplus(now, l)
	d.connections++
	if surplus {
		return costWasteful
	}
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

// wake returns when the first lane is served. A lane that has wasted connections, or has enough,
// waits until the rate has saved up its whole burst, so that it leaves most of that to the others.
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
		if s.dials.mayBeOwnDelay(now, l) {
			l.dial.joinedAt = now
		} else {
			s.grantDial(now, l) // beyond the rate, or the lanes that answer would pay for it
		}
	}
	if l.dial.entry.lane == nil {
		return model.Never
	}
	return s.dials.place(now, l)
}

// Load is how busy the node is. Both are shares, from 0 to 1.
type Load struct {
	SpareCPU        float64 // lately
	OpenConnections float64 // of their limit
}

// SetLoad must be called often. Until it is, the node counts as idle.
func (s *Scheduler) SetLoad(now model.Millis, load Load) {
	q := &s.dials
	if !q.shortOfCPU {
		q.shortSince = now
	}
	q.shortOfCPU, q.nearLimit = load.SpareCPU < ampleCPU, load.OpenConnections >= enoughConnections
	q.rate.perSecond = float64(s.cfg.DialRate)
	if q.shortOfCPU && now.Sub(q.shortSince) >= overloadAfter {
		q.rate.perSecond *= overloadShare
	}
}

// Starved reports whether many runs wait for connections while the node is short of CPU. The caller should then offer
// runs no faster than it starts attempts. To queue more of them, and then park them, would take CPU from the sending.
func (s *Scheduler) Starved() bool {
	answering := &s.dials.groups[0]
	return s.dials.shortOfCPU && answering.backlog >= starvedRuns && answering.tenants >= starvedTenants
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
