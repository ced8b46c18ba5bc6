package lanes

import (
	"cmp"
	"maps"
	"math/rand/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Scheduler holds the lanes of one node.
type Scheduler struct {
	cfg     Config
	lookUp  func(endpoint string) Settings
	rand    *rand.Rand
	started model.Millis

	lanes       map[string]*lane
	all         []*lane // in an order that a seed reproduces
	tenants     map[string]*tenant
	slots       slotBudget
	bytes       byteBudget
	fullTenants map[string]int64 // see SetFull
	dials       dialQueue
	spills      rateLimiter
	scans       rateLimiter
	timers      laneHeap
	holds       func(partition int32) bool

	queuedBytes int
	probeBytes  int // waiting for their turns
	byHealth    map[model.HealthState]int
	nextSweep   model.Millis
	suspect     bool
	resends     Resends

	freeAttempts []*Attempt // to use again

	batch, spare *Batch
	queries      Batch
	urgent       bool
	batchBytes   int
	asking       list[lane]
	asked        []*lane
}

// New returns a Scheduler that reads endpoints' terms with lookUp.
func New(now model.Millis, cfg Config, lookUp func(endpoint string) Settings, random *rand.Rand) *Scheduler {
	return &Scheduler{
		cfg: cfg, lookUp: lookUp, rand: random, started: now,
		dials: dialQueue{rate: rateLimiter{perSecond: float64(cfg.DialRate)}}, spills: rateLimiter{perSecond: spillBytesPerSecond},
		scans: rateLimiter{perSecond: scanBytesPerSecond},
		lanes: map[string]*lane{}, tenants: map[string]*tenant{}, slots: newSlotBudget(&cfg), bytes: newByteBudget(&cfg),
		byHealth: map[model.HealthState]int{}, batch: new(Batch), spare: new(Batch),
	}
}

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

// Offer takes over a run that was read from the deliveries topic.
func (s *Scheduler) Offer(now model.Millis, run *backlog.Run) {
	l := s.laneFor(now, run.Endpoint, run.Partition)
	if run.Revision > l.settings.Revision {
		l.awaitRevision(now, run)
		s.loadSettings(now, l)
	}
	run.Attempts = run.Prior
	run.Due = min(run.Made, now) // another node's clock may be ahead
	if isResend(run) {
		s.storeUnmatched(now, l, run)
	} else {
		s.begin(now, l, run)
	}
	s.review(now, l)
}

// begin sets a new run on its way.
func (s *Scheduler) begin(now model.Millis, l *lane, run *backlog.Run) {
	if run.Fault != "" {
		s.failUnsendable(now, l, run)
	} else {
		s.admit(now, l, run)
	}
}

// Refresh reads an endpoint's Terms again.
func (s *Scheduler) Refresh(now model.Millis, endpoint string) {
	if l := s.lanes[endpoint]; l != nil {
		s.loadSettings(now, l)
		s.review(now, l)
	}
}

// Next returns an attempt to send now, or nil if there is none.
func (s *Scheduler) Next(now model.Millis) *Attempt {
	if now >= s.nextSweep {
		s.sweep(now)
	}
	for s.nextTimer() <= now {
		l := s.timers[0].lane
		s.timers.remove(&l.timer)
		s.review(now, l)
	}
	s.serveDials(now)
	if now >= s.bytes.wake() {
		s.serveBytes(now)
	}
	for sh, from := s.slots.next(); sh != nil; sh, from = s.slots.next() {
		l := sh.take()
		if from == reserveRing && !s.slots.reserveAllows(l) {
			l.rings[reserveRing].leave()
			continue
		}
		a := s.start(now, l, from)
		if a != nil {
			sh.deficit -= turnsOf(a.Run)
		}
		s.review(now, l)
		if a != nil {
			return a
		}
	}
	if s.queuedBytes > s.cfg.QueueBytes {
		s.shed(now)
	}
	return nil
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

// Wake returns when Next must be called, if nothing else has happened by then.
func (s *Scheduler) Wake() model.Millis {
	return min(s.nextTimer(), s.dials.wake(), s.bytes.wake(), s.nextSweep)
}

// Stats is a snapshot for metrics.
type Stats struct {
	MainSlots, SlowSlots int // in use
	InFlightBytes        int // beyond what their slots pay for
	WaitingForBytes      int // lanes
	Aborted              int // attempts, since the start
	QueuedBytes          int
	PendingBytes         int // in the next Batch
	Lanes                map[model.HealthState]int
	// Suspect is set while most tenants and hosts fail together. The fault is then likely
	// ours, so none is disabled for failing.
	Suspect bool
	Resends Resends
}

// Stats returns the present figures.
func (s *Scheduler) Stats() Stats {
	return Stats{
		MainSlots: s.slots.pools[mainPool].used.total(), SlowSlots: s.slots.pools[slowPool].used.total(),
		QueuedBytes: s.queuedBytes, PendingBytes: s.batchBytes, Lanes: maps.Clone(s.byHealth), Suspect: s.suspect,
		InFlightBytes: s.bytes.used(), WaitingForBytes: s.bytes.waiting.len, Aborted: s.bytes.aborted, Resends: s.resends,
	}
}
