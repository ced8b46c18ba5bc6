package lanes

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// turnsOf returns how many of its tenant's turns an attempt uses. A large body takes longer to send.
func turnsOf(r *backlog.Run) int { return 1 + len(r.Body)/SlotBytes }

type poolID int

const (
	mainPool poolID = iota
	slowPool
	poolCount
)

// A slotPool is a budget of slots. All its ready lanes wait in one ring for the
// shared part. Those that deserve the reserve also wait in another for that.
type slotPool struct {
	size, reserve int
	used          usage
	rings         [ringCount]list[tenantQueue]
}

type ringID uint8

const (
	sharedRing ringID = iota
	reserveRing
	ringCount
)

// usage counts slots by the ring that gave them out.
type usage [ringCount]int

func (u usage) total() int { return u[sharedRing] + u[reserveRing] }

type tenant struct {
	weight int
	lanes  int
	queues [poolCount][ringCount]tenantQueue

	reserved  int            // slots that it has from the reserves
	bytes     [poolCount]int // in flight
	grants    int            // of those bytes
	hungLanes int

	waitingLanes int                     // for bytes
	dialing      [maxWastedDials + 1]int // lanes in the dialQueue, by the connections that they have wasted
}

// A tenantQueue is a tenant's place in one ring, with its lanes that wait there.
type tenantQueue struct {
	link    link[tenantQueue]
	ring    *list[tenantQueue]
	tenant  *tenant
	ready   list[lane]
	deficit int // turns left before the next tenant's
}

// A ringEntry is a lane's place in one share.
type ringEntry struct {
	queue *tenantQueue
	link  link[lane]
}

// slotBudget hands out the node's slots: by deficit round-robin over tenants, then
// in rotation over a tenant's ready lanes. An attempt costs O(1) for each turn that it uses.
type slotBudget struct {
	pools [poolCount]slotPool
}

func newSlotBudget(c *Config) slotBudget {
	slow := max(1, int(float64(c.MaxInFlight)*c.SlowShare))
	var t slotBudget
	for id, size := range [poolCount]int{mainPool: c.MaxInFlight - slow, slowPool: slow} {
		t.pools[id] = slotPool{size: size, reserve: int(float64(size) * c.Reserve)}
	}
	return t
}

// enqueue puts a lane that can send in its rings. It keeps any place that it has.
func (t *slotBudget) enqueue(l *lane, reserve bool) {
	t.join(l, sharedRing)
	if reserve {
		t.join(l, reserveRing)
	} else {
		l.rings[reserveRing].leave()
	}
}

func (*slotBudget) dequeue(l *lane) {
	l.rings[sharedRing].leave()
	l.rings[reserveRing].leave()
}

func (t *slotBudget) join(l *lane, ring ringID) {
	st, sh := &l.rings[ring], &l.tenant.queues[l.pool][ring]
	if st.queue == sh {
		return
	}
	st.leave()
	if sh.ready.len == 0 {
		sh.ring, sh.tenant, sh.deficit = &t.pools[l.pool].rings[ring], l.tenant, min(sh.deficit, 0)+l.tenant.weight
		sh.ring.push(&sh.link, sh)
	}
	sh.ready.push(&st.link, l)
	st.queue = sh
}

func (st *ringEntry) leave() {
	sh := st.queue
	if sh == nil {
		return
	}
	sh.ready.remove(&st.link)
	if sh.ready.len == 0 {
		sh.ring.remove(&sh.link)
	}
	st.queue = nil
}

func (t *slotBudget) free() int {
	main, slow := &t.pools[mainPool], &t.pools[slowPool]
	return main.size + slow.size - main.used.total() - slow.used.total()
}

// reserveAllows keeps a few tenants with many lanes that hang from using up a reserve.
// The more a tenant has of the reserves, the more must be left.
func (t *slotBudget) reserveAllows(l *lane) bool {
	p := &t.pools[l.pool]
	return freePerReserved*l.tenant.reserved < min(p.reserve-p.used[reserveRing], t.free())
}

// next returns the share whose turn it is, or nil, and the ring that it is in.
func (t *slotBudget) next() (*tenantQueue, ringID) {
	free := t.free()
	for id := range poolCount {
		p, other := &t.pools[id], &t.pools[1-id]
		// A lane brings its slots along when it changes pools, which can overdraw
		// one. The other's shared part pays for that, and the reserves do not.
		shared := p.size - p.reserve - p.used[sharedRing] - max(0, other.used[sharedRing]-other.size+other.reserve)
		switch {
		case free <= 0:
		case shared > 0 && p.rings[sharedRing].len > 0:
			return firstWithCredit(&p.rings[sharedRing]), sharedRing
		case p.used[reserveRing] < p.reserve && p.rings[reserveRing].len > 0:
			return firstWithCredit(&p.rings[reserveRing]), reserveRing
		}
	}
	return nil, 0
}

// firstWithCredit returns the first share in a ring that is not in debt.
func firstWithCredit(ring *list[tenantQueue]) *tenantQueue {
	for sh := ring.front(); ; sh = ring.front() {
		if sh.deficit > 0 {
			return sh
		}
		sh.deficit += sh.tenant.weight
		ring.rotate()
	}
}

// take returns the share's next lane. The caller then pays for its attempt.
func (sh *tenantQueue) take() *lane {
	l := sh.ready.front()
	sh.ready.rotate()
	return l
}

// charge adds an attempt's slot, or with -1 returns it.
func (t *slotBudget) charge(a *Attempt, slots int) {
	a.lane.slots[a.ring] += slots
	t.pools[a.lane.pool].used[a.ring] += slots
	if a.ring == reserveRing {
		a.tenant.reserved += slots
	}
}

// move puts a lane and its attempts in flight in a pool.
func (t *slotBudget) move(l *lane, to poolID) {
	for ring, slots := range l.slots {
		t.pools[l.pool].used[ring] -= slots
		t.pools[to].used[ring] += slots
	}
	l.pool = to
}

// reviewPool, like the other parts of review, returns when it must run again.
func (s *Scheduler) reviewPool(now model.Millis, l *lane) model.Millis {
	hangs := model.Never
	if oldest := l.inFlight.front(); oldest != nil {
		hangs = oldest.started.Add(s.cfg.SlowAfter)
	} else {
		l.lastWasSlow = false
	}
	if now >= hangs || l.lastWasSlow || l.State == model.Degraded || l.State == model.Failing {
		s.slots.move(l, slowPool)
		s.bytes.turnSlow(now, l)
		return model.Never
	}
	s.slots.move(l, mainPool)
	return hangs
}

func (s *Scheduler) reviewSlot(now model.Millis, l *lane) model.Millis {
	wants := l.probe != nil || l.queued() > 0 && (l.mode() == sending || l.inFlight.len == 0 && l.isSampling())
	limit := s.limit(now, l)
	if l.probe == nil && l.live() == 0 { // replays leave a quarter free for what comes next
		limit -= (limit + 2) / 4
	}
	if !wants || l.wantsBytes > 0 || l.inFlight.len >= limit {
		s.slots.dequeue(l)
		return model.Never
	}
	if at := max(l.pace.next(), l.restUntil, l.WaitUntil); now < at {
		s.slots.dequeue(l)
		return at
	}
	if l.mustWaitToDial() && l.probe == nil {
		s.slots.dequeue(l)
		return s.dials.join(now, l)
	}
	// A lane that is slow for one request but answers the others must not be shut
	// out by lanes that answer none.
	prompt := l.pool == slowPool && l.succeeded && !l.lastWasSlow && now < l.LastSuccess.Add(s.cfg.SlowAfter/2)
	s.slots.enqueue(l, l.inFlight.len == 0 || prompt)
	return model.Never
}
