package lanes

import (
	"hooklane/internal/model"
)

// Each attempt in flight holds one of the node's slots. The slots are split into a main pool and a slow pool, so
// that lanes whose receivers hang or fail can fill only the slow pool. Part of each pool is a reserve for lanes
// with nothing in flight, so that a busy lane cannot keep a quiet one from starting.
//
// When slots are short, tenants take turns by deficit round-robin, and a tenant's lanes take turns among themselves.

// slotState is a lane's part in the slotBudget.
type slotState struct {
	pool        poolID
	used        usage
	rings       [ringCount]ringEntry
	lastWasSlow bool // the last attempt to finish was slow, so the younger ones will be too
}

// turnsOf returns how many of its tenant's turns an attempt uses. A large body takes longer to send.
func turnsOf(a *Attempt) int {
	bytes := len(a.Run.Body)
	for _, other := range a.Others {
		bytes += sizeOf(other.Run)
	}
	return 1 + bytes/SlotBytes
}

type poolID int

const (
	mainPool poolID = iota
	slowPool
	poolCount
)

// A pool is an amount of slots or of bytes.
type pool struct {
	size, reserve int
	used          usage
}

// splitPools divides a total between the main and the slow pool.
func splitPools(total int, c *Config) [poolCount]pool {
	newPool := func(size int) pool { return pool{size: size, reserve: int(float64(size) * c.Reserve)} }
	slow := max(1, int(float64(total)*c.SlowShare))
	return [poolCount]pool{mainPool: newPool(total - slow), slowPool: newPool(slow)}
}

func (p *pool) free() int        { return p.size - p.used.total() }
func (p *pool) sharedFree() int  { return p.size - p.reserve - p.used[sharedRing] }
func (p *pool) reserveFree() int { return p.reserve - p.used[reserveRing] }

type ringID uint8

const (
	sharedRing ringID = iota
	reserveRing
	ringCount
)

// usage counts slots or bytes by the ring that gave them out.
type usage [ringCount]int

func (u usage) total() int { return u[sharedRing] + u[reserveRing] }

// tenantSlots is a tenant's part in the slotBudget.
type tenantSlots struct {
	queues   [poolCount][ringCount]tenantQueue
	reserved int // slots that it has from the reserves
}

// A tenantQueue is a tenant's place in one ring, with its lanes that wait there.
type tenantQueue struct {
	link    link[tenantQueue]
	ring    *list[tenantQueue]
	tenant  *tenant
	ready   list[lane]
	deficit int // turns left before the next tenant's
}

// A ringEntry is a lane's place in one tenantQueue.
type ringEntry struct {
	queue *tenantQueue
	link  link[lane]
}

// slotBudget hands out the node's slots. An attempt costs O(1) for each turn that it uses.
type slotBudget struct {
	pools [poolCount]pool
	// Every lane that is ready to send waits in one ring for its pool's shared part.
	// The lanes that may use the reserve also wait in a second ring for that.
	rings [poolCount][ringCount]list[tenantQueue]
}

// enqueue puts a lane that can send in its rings. It keeps any place that it has.
func (b *slotBudget) enqueue(l *lane, reserve bool) {
	b.join(l, sharedRing)
	if reserve {
		b.join(l, reserveRing)
	} else {
		l.slots.rings[reserveRing].leave()
	}
}

func (*slotBudget) dequeue(l *lane) {
	l.slots.rings[sharedRing].leave()
	l.slots.rings[reserveRing].leave()
}

func (b *slotBudget) join(l *lane, ring ringID) {
	e, tq := &l.slots.rings[ring], &l.tenant.slots.queues[l.slots.pool][ring]
	if e.queue == tq {
		return
	}
	e.leave()
	if tq.ready.len == 0 {
		tq.ring, tq.tenant = &b.rings[l.slots.pool][ring], l.tenant
		tq.deficit = min(tq.deficit, 0) + l.tenant.weight
		tq.ring.push(&tq.link, tq)
	}
	tq.ready.push(&e.link, l)
	e.queue = tq
}

func (e *ringEntry) leave() {
	tq := e.queue
	if tq == nil {
		return
	}
	tq.ready.remove(&e.link)
	if tq.ready.len == 0 {
		tq.ring.remove(&tq.link)
	}
	e.queue = nil
}

func (b *slotBudget) free() int { return b.pools[mainPool].free() + b.pools[slowPool].free() }

// reserveAllows keeps a few tenants with many lanes that hang from using up a reserve.
// The more a tenant has of the reserves, the more must be left.
func (b *slotBudget) reserveAllows(l *lane) bool {
	return freePerReserved*l.tenant.slots.reserved < min(b.pools[l.slots.pool].reserveFree(), b.free())
}

// next returns the tenantQueue whose turn it is, or nil, and the ring that it is in.
func (b *slotBudget) next() (*tenantQueue, ringID) {
	free := b.free()
	for id := range poolCount {
		p, other := &b.pools[id], &b.pools[1-id]
		// A lane brings its slots along when it changes pools, which can overdraw
		// one. The other's shared part pays for that, and the reserves do not.
		shared := p.sharedFree() + min(0, other.sharedFree())
		switch {
		case free <= 0:
		case shared > 0 && b.rings[id][sharedRing].len > 0:
			return firstWithCredit(&b.rings[id][sharedRing]), sharedRing
		case p.reserveFree() > 0 && b.rings[id][reserveRing].len > 0:
			return firstWithCredit(&b.rings[id][reserveRing]), reserveRing
		}
	}
	return nil, 0
}

// firstWithCredit returns the first tenantQueue in a ring that has turns left.
func firstWithCredit(ring *list[tenantQueue]) *tenantQueue {
	for tq := ring.front(); ; tq = ring.front() {
		if tq.deficit > 0 {
			return tq
		}
		tq.deficit += tq.tenant.weight
		ring.rotate()
	}
}

// take returns the tenant's next lane. The caller then pays for its attempt.
func (tq *tenantQueue) take() *lane {
	l := tq.ready.front()
	tq.ready.rotate()
	return l
}

// charge adds an attempt's slot, or with -1 returns it.
func (b *slotBudget) charge(a *Attempt, slots int) {
	a.lane.slots.used[a.ring] += slots
	b.pools[a.lane.slots.pool].used[a.ring] += slots
	if a.ring == reserveRing {
		a.tenant.slots.reserved += slots
	}
}

// move puts a lane and its attempts in flight in a pool.
func (b *slotBudget) move(l *lane, to poolID) {
	for ring, slots := range l.slots.used {
		b.pools[l.slots.pool].used[ring] -= slots
		b.pools[to].used[ring] += slots
	}
	l.slots.pool = to
}

// reviewPool moves a lane to the slow pool while it has a slow attempt or is unhealthy, and back afterwards.
func (s *Scheduler) reviewPool(now model.Millis, l *lane) model.Millis {
	slowAt := model.Never
	if oldest := l.inFlight.front(); oldest != nil {
		slowAt = oldest.started.Add(s.cfg.SlowAfter)
	} else {
		l.slots.lastWasSlow = false
	}
	unhealthy := l.health.State == model.Degraded || l.health.State == model.Failing
	if now >= slowAt || l.slots.lastWasSlow || unhealthy {
		s.slots.move(l, slowPool)
		s.bytes.turnSlow(now, l)
		return model.Never
	}
	s.slots.move(l, mainPool)
	return slowAt
}

// reviewSlot queues a lane for a slot if it has a run to send, and nothing else holds that run back.
func (s *Scheduler) reviewSlot(now model.Millis, l *lane) model.Millis {
	hasProbe := l.probe.run != nil
	hasRun := hasProbe || l.queues.len() > 0 && (l.mode() == sending || l.inFlight.len == 0 && l.isSampling())
	limit := s.limit(now, l)
	if !hasProbe && l.queues.live() == 0 { // replays leave a quarter free for what comes next
		limit -= (limit + 2) / 4
	}
	limit = min(limit, l.cap.max-l.inFlightElsewhere())
	wake := model.Never
	switch sendAt := max(l.pace.next(), l.health.WaitUntil, l.gatheredAt(&s.cfg)); {
	case !hasRun, l.bytes.wanted > 0, l.inFlight.len >= limit:
	case now < sendAt:
		wake = sendAt
	case l.mustWaitToDial() && !hasProbe:
		wake = s.dials.join(now, l)
	default:
		// A lane that is slow for one request but answers the others must not be shut out by lanes that answer none.
		answering := l.slots.pool == slowPool && !l.slots.lastWasSlow && l.health.succeededWithin(now, s.cfg.SlowAfter/2)
		s.slots.enqueue(l, l.inFlight.len == 0 || answering)
		return model.Never
	}
	s.slots.dequeue(l)
	return wake
}
