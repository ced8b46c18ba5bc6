package lanes

import "hooklane/internal/model"

// slotBytes is the body that one slot pays for. A larger body takes more slots,
// so the limit on attempts in flight bounds their memory too.
const slotBytes = 16 << 10

func slotsOf(r *model.Run) int { return 1 + len(r.Body)/slotBytes }

type poolID int

const (
	mainPool poolID = iota
	slowPool
	poolCount
)

// A pool is a budget of slots. Lanes wait for it in two rings: those with
// nothing in flight, which alone may use its reserve, and the others.
type pool struct {
	size, reserve, used int
	rings               [ringCount]list[share]
}

const (
	idleRing = iota
	busyRing
	ringCount
)

type tenant struct {
	weight int
	lanes  int
	shares [poolCount][ringCount]share
}

// A share is a tenant's place in one ring, with its lanes that wait there.
type share struct {
	link    link[share]
	ring    *list[share]
	tenant  *tenant
	ready   list[lane]
	deficit int // turns left before the next tenant's
}

// turns hands out the node's slots: by deficit round-robin over tenants, then
// in rotation over a tenant's ready lanes. Every step is O(1).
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

// seat puts a lane that can send in its ring, unless it is there.
func (t *turns) seat(l *lane) {
	ring := busyRing
	if l.flying.len == 0 {
		ring = idleRing
	}
	sh := &l.tenant.shares[l.pool][ring]
	if l.seat == sh {
		return
	}
	t.unseat(l)
	if sh.ready.len == 0 {
		sh.ring, sh.tenant, sh.deficit = &t.pools[l.pool].rings[ring], l.tenant, l.tenant.weight
		sh.ring.push(&sh.link, sh)
	}
	sh.ready.push(&l.turn, l)
	l.seat = sh
}

func (*turns) unseat(l *lane) {
	sh := l.seat
	if sh == nil {
		return
	}
	sh.ready.remove(&l.turn)
	if sh.ready.len == 0 {
		sh.ring.remove(&sh.link)
	}
	l.seat = nil
}

// next returns the lane whose turn it is, or nil.
func (t *turns) next() *lane {
	for id := range poolCount {
		p, other := &t.pools[id], &t.pools[1-id]
		// A lane brings its slots along when it changes pools, which can overdraw one.
		room := p.size - p.used - max(0, other.used-other.size)
		switch {
		case room > 0 && p.rings[idleRing].len > 0:
			return p.rings[idleRing].front().take()
		case room > p.reserve && p.rings[busyRing].len > 0:
			return p.rings[busyRing].front().take()
		}
	}
	return nil
}

func (sh *share) take() *lane {
	l := sh.ready.front()
	sh.ready.rotate()
	if sh.deficit--; sh.deficit <= 0 {
		sh.deficit = sh.tenant.weight
		sh.ring.rotate()
	}
	return l
}

// charge adds slots, or with a negative number returns them.
func (t *turns) charge(l *lane, slots int) {
	l.slots += slots
	t.pools[l.pool].used += slots
}

// move puts a lane and its attempts in flight in a pool.
func (t *turns) move(l *lane, to poolID) {
	t.pools[l.pool].used -= l.slots
	l.pool = to
	t.pools[l.pool].used += l.slots
}
