package lanes

import (
	"hooklane/internal/backlog"
)

// turnsOf returns how many of its tenant's turns an attempt uses. A large body takes longer to send.
func turnsOf(r *backlog.Run) int { return 1 + len(r.Body)/SlotBytes }

type poolID int

const (
	mainPool poolID = iota
	slowPool
	poolCount
)

// A pool is a budget of slots. All its ready lanes wait in one ring for the
// shared part. Those that deserve the reserve also wait in another for that.
type pool struct {
	size, reserve int
	used          usage
	rings         [ringCount]list[share]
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
	shares [poolCount][ringCount]share

	reserved  int            // slots that it has from the reserves
	bytes     [poolCount]int // in flight
	grants    int            // of those bytes
	hungLanes int

	waitingLanes int                     // for bytes
	dialing      [maxWastedDials + 1]int // lanes in the dialQueue, by the connections that they have wasted
}

// A share is a tenant's place in one ring, with its lanes that wait there.
type share struct {
	link    link[share]
	ring    *list[share]
	tenant  *tenant
	ready   list[lane]
	deficit int // turns left before the next tenant's
}

// A seat is a lane's place in one share.
type seat struct {
	share *share
	link  link[lane]
}

// turns hands out the node's slots: by deficit round-robin over tenants, then
// in rotation over a tenant's ready lanes. An attempt costs O(1) for each turn that it uses.
type turns struct {
	pools [poolCount]pool
}

func newTurns(c *Config) turns {
	slow := max(1, int(float64(c.MaxInFlight)*c.SlowShare))
	var t turns
	for id, size := range [poolCount]int{mainPool: c.MaxInFlight - slow, slowPool: slow} {
		t.pools[id] = pool{size: size, reserve: int(float64(size) * c.Reserve)}
	}
	return t
}

// seat puts a lane that can send in its rings. It keeps any place that it has.
func (t *turns) seat(l *lane, reserve bool) {
	t.join(l, sharedRing)
	if reserve {
		t.join(l, reserveRing)
	} else {
		l.seats[reserveRing].leave()
	}
}

func (*turns) unseat(l *lane) {
	l.seats[sharedRing].leave()
	l.seats[reserveRing].leave()
}

func (t *turns) join(l *lane, ring ringID) {
	st, sh := &l.seats[ring], &l.tenant.shares[l.pool][ring]
	if st.share == sh {
		return
	}
	st.leave()
	if sh.ready.len == 0 {
		sh.ring, sh.tenant, sh.deficit = &t.pools[l.pool].rings[ring], l.tenant, min(sh.deficit, 0)+l.tenant.weight
		sh.ring.push(&sh.link, sh)
	}
	sh.ready.push(&st.link, l)
	st.share = sh
}

func (st *seat) leave() {
	sh := st.share
	if sh == nil {
		return
	}
	sh.ready.remove(&st.link)
	if sh.ready.len == 0 {
		sh.ring.remove(&sh.link)
	}
	st.share = nil
}

func (t *turns) free() int {
	main, slow := &t.pools[mainPool], &t.pools[slowPool]
	return main.size + slow.size - main.used.total() - slow.used.total()
}

// reserveAllows keeps a few tenants with many lanes that hang from using up a reserve.
// The more a tenant has of the reserves, the more must be left.
func (t *turns) reserveAllows(l *lane) bool {
	p := &t.pools[l.pool]
	return freePerReserved*l.tenant.reserved < min(p.reserve-p.used[reserveRing], t.free())
}

// next returns the share whose turn it is, or nil, and the ring that it is in.
func (t *turns) next() (*share, ringID) {
	free := t.free()
	for id := range poolCount {
		p, other := &t.pools[id], &t.pools[1-id]
		// A lane brings its slots along when it changes pools, which can overdraw
		// one. The other's shared part pays for that, and the reserves do not.
		shared := p.size - p.reserve - p.used[sharedRing] - max(0, other.used[sharedRing]-other.size+other.reserve)
		switch {
		case free <= 0:
		case shared > 0 && p.rings[sharedRing].len > 0:
			return due(&p.rings[sharedRing]), sharedRing
		case p.used[reserveRing] < p.reserve && p.rings[reserveRing].len > 0:
			return due(&p.rings[reserveRing]), reserveRing
		}
	}
	return nil, 0
}

// due returns the first share in a ring that is not in debt.
func due(ring *list[share]) *share {
	for sh := ring.front(); ; sh = ring.front() {
		if sh.deficit > 0 {
			return sh
		}
		sh.deficit += sh.tenant.weight
		ring.rotate()
	}
}

// take returns the share's next lane. The caller then pays for its attempt.
func (sh *share) take() *lane {
	l := sh.ready.front()
	sh.ready.rotate()
	return l
}

// charge adds an attempt's slot, or with -1 returns it.
func (t *turns) charge(a *Attempt, slots int) {
	a.lane.slots[a.ring] += slots
	t.pools[a.lane.pool].used[a.ring] += slots
	if a.ring == reserveRing {
		a.tenant.reserved += slots
	}
}

// move puts a lane and its attempts in flight in a pool.
func (t *turns) move(l *lane, to poolID) {
	for ring, slots := range l.slots {
		t.pools[l.pool].used[ring] -= slots
		t.pools[to].used[ring] += slots
	}
	l.pool = to
}
