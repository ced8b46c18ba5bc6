package lanes

import (
	"maps"
	"math/rand/v2"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Scheduler holds the lanes of one node. The package's comment gives its invariants and the caller's duties.
type Scheduler struct {
	cfg     Config
	lookUp  func(endpoint string) Settings
	rand    *rand.Rand
	started model.Millis

	lanes   map[string]*lane
	all     []*lane // in an order that a seed reproduces
	tenants map[string]*tenant
	timers  laneHeap                   // the lanes that need a review, by its time
	held    func(partition int32) bool // nil unless partitions are being handed over

	// What the lanes share.
	slots       slotBudget
	bytes       byteBudget
	dials       dialQueue
	spills      rateLimiter      // of the bytes that stalled queues park
	scans       rateLimiter      // of the bytes that sampling lanes borrow
	searches    rateLimiter      // of the bytes that are read to find cancelled runs
	queuedBytes int              // in all lanes' queues
	probeBytes  int              // in the probes that wait for slots
	fullTenants map[string]int64 // see SetFullTenants

	// The conversation with the caller.
	batch, spare *Batch // the next one, and the one that Ready last returned
	queries      Batch  // what Ask last returned
	batchNumber  int64  // of the next one, from 1
	batchBytes   int
	urgent       bool       // see Pending
	asking       list[lane] // the lanes whose queries wait for a batch
	asked        []*lane    // the lanes whose queries wait for replies
	freeAttempts []*Attempt

	nextSweep model.Millis
	suspect   bool // see Stats
	byHealth  map[model.HealthState]int
	resends   Resends
}

// New returns a Scheduler that reads endpoints' settings with lookUp.
func New(now model.Millis, cfg Config, lookUp func(endpoint string) Settings, random *rand.Rand) *Scheduler {
	return &Scheduler{
		cfg: cfg, lookUp: lookUp, rand: random, started: now,
		lanes: map[string]*lane{}, tenants: map[string]*tenant{}, byHealth: map[model.HealthState]int{},
		slots:    slotBudget{pools: splitPools(cfg.MaxInFlight, &cfg)},
		bytes:    byteBudget{pools: splitPools(cfg.InFlightBytes, &cfg)},
		dials:    dialQueue{rate: rateLimiter{perSecond: float64(cfg.DialRate)}},
		spills:   rateLimiter{perSecond: spillBytesPerSecond},
		scans:    rateLimiter{perSecond: scanBytesPerSecond},
		searches: rateLimiter{perSecond: searchBytesPerSecond},
		batch:    new(Batch), spare: new(Batch), batchNumber: 1,
	}
}

// Offer takes over a run that was read from the deliveries topic.
func (s *Scheduler) Offer(now model.Millis, run *backlog.Run) {
	l := s.laneFor(now, run.Endpoint, run.Partition)
	if run.Origin == model.OriginHandoff {
		s.takeRequest(now, l, run)
		s.review(now, l)
		return
	}
	l.noteMoves(now, run.Moves)
	if run.Revision > l.settings.Revision {
		l.revision.await(now, run)
		s.loadSettings(now, l)
	}
	l.dial.countArrival(now, l.batchSize())
	run.Attempts = run.Prior
	run.Due = min(run.Made, now) // another node's clock may be ahead
	if isResend(run) {
		s.storeUnmatched(now, l, run)
	} else {
		s.begin(now, l, run)
	}
	s.review(now, l)
}

// begin cancels, fails, queues or parks a new run.
func (s *Scheduler) begin(now model.Millis, l *lane, run *backlog.Run) {
	switch {
	case s.cancelIfCovered(now, l, run):
	case run.Fault != "":
		s.failUnsendable(now, l, run)
	default:
		s.admit(now, l, run)
	}
}

// Refresh reads an endpoint's Settings again.
func (s *Scheduler) Refresh(now model.Millis, endpoint string) {
	for l := s.lanes[endpoint]; l != nil; l = l.sibling {
		s.loadSettings(now, l)
		s.review(now, l)
	}
}

// RefreshTenants is Refresh for all the endpoints of some tenants.
func (s *Scheduler) RefreshTenants(now model.Millis, changed func(tenant string) bool) {
	for _, l := range s.all {
		if changed(l.settings.TenantID) {
			s.loadSettings(now, l)
			s.review(now, l)
		}
	}
}

// Tenants returns the tenants that have lanes.
func (s *Scheduler) Tenants() []string { return slices.Collect(maps.Keys(s.tenants)) }

// HasTenant reports whether any lane is a tenant's.
func (s *Scheduler) HasTenant(tenant string) bool { return s.tenants[tenant] != nil }

// HasEndpoint reports whether an endpoint has a lane.
func (s *Scheduler) HasEndpoint(endpoint string) bool { return s.lanes[endpoint] != nil }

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
	// Runs that can start at once need not be parked. But a caller that is short of CPU never gets to the last of them.
	const startingBytes = 16 << 20
	if s.queuedBytes > s.cfg.QueueBytes+startingBytes {
		s.shed(now)
	}
	s.serveDials(now)
	if now >= s.bytes.wake() {
		s.serveBytes(now)
	}
	for tq, from := s.slots.next(); tq != nil; tq, from = s.slots.next() {
		l := tq.take()
		if from == reserveRing && !s.slots.reserveAllows(l) {
			l.slots.rings[reserveRing].leave()
			continue
		}
		a := s.start(now, l, from)
		if a != nil {
			tq.deficit -= turnsOf(a)
		}
		s.review(now, l)
		if a != nil {
			return a
		}
	}
	s.BoundQueues(now)
	return nil
}

// BoundQueues moves what the queues hold past their limit to the next batch. Next does that too, so only a caller
// that offers runs but may start none needs it.
func (s *Scheduler) BoundQueues(now model.Millis) {
	if s.queuedBytes > s.cfg.QueueBytes {
		s.shed(now)
	}
}

// Wake returns when Next must be called, if nothing else has happened by then.
func (s *Scheduler) Wake() model.Millis {
	return min(s.nextTimer(), s.dials.wake(), s.bytes.wake(), s.nextSweep)
}

// wakeBy has a lane reviewed no later than at. An earlier timer stands: a needless review
// is cheaper than moving the lane in the heap at every attempt.
func (s *Scheduler) wakeBy(l *lane, at model.Millis) {
	if at != model.Never && (l.timer.lane == nil || int64(at) < l.timer.key) {
		s.timers.set(&l.timer, l, int64(at), 0)
	}
}

// nextTimer returns when the first lane needs a review.
func (s *Scheduler) nextTimer() model.Millis {
	if len(s.timers) == 0 {
		return model.Never
	}
	return model.Millis(s.timers[0].key)
}
