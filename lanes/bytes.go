package lanes

import (
	"math"
	"slices"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// Slots bound the requests in flight, and with them the memory of small bodies. Larger bodies also draw on a
// budget of bytes, which has the same two pools, each with its reserve.
//
// Turns alone cannot share it, since whoever gets bytes may hold them until a timeout. So the more a tenant
// holds, the more it must leave free, and a lane that turns slow takes its bytes to the slow pool. If that
// overdraws the slow pool while others wait for the main one, its attempts are aborted. They are made again,
// from the slow pool, and use up nothing.
const (
	// SlotBytes is the body that a slot pays for.
	SlotBytes = 16 << 10

	// A tenant may use a reserve only while that has so many times what the tenant would then hold.
	freePerReserved = 8

	// A tenant with this many lanes that hang is expected to have more. Only those
	// of its lanes that have answered within provenFor get the main pool's bytes.
	manyHung  = 2
	provenFor = time.Minute

	// The queue for bytes is served this soon after some are given back, and otherwise at this interval.
	bytesServeGap      = 2 * time.Millisecond
	bytesServeInterval = 100 * time.Millisecond
	// reservedFor is how long bytes are kept for an admitted lane, which may have to borrow its run first.
	reservedFor = time.Second
)

// bytesOf returns what a run's attempt takes of the budget.
func bytesOf(r *backlog.Run) int { return max(0, len(r.Body)-SlotBytes) }

// A grant is bytes that a tenant holds.
type grant struct {
	tenant *tenant
	bytes  int
	pool   poolID
	ring   ringID
}

// byteBudget is the node's bytes in flight.
type byteBudget struct {
	pools    [poolCount]pool
	waiting  list[lane]
	admitted list[lane] // out of the queue, with bytes reserved for them; oldest first
	serveAt  model.Millis

	// The attempts that began in the main pool, are now in the slow one, and have not been aborted.
	moved      list[Attempt]
	movedBytes int
	aborting   int // bytes that aborted attempts have yet to give back
	aborts     []*Attempt
	aborted    int
}

// byteState is a lane's part in the byteBudget.
type byteState struct {
	inMain   int          // its bytes in flight in the main pool
	hung     bool         // it has turned slow with a large body in flight, and has not answered promptly since
	wanted   int          // for its next attempt, while it is in byteBudget.waiting
	reserved grant        // for its next attempt, while it is in byteBudget.admitted
	link     link[lane]   // in one of those two lists
	since    model.Millis // when it joined that list
}

// tenantBytes is a tenant's part in the byteBudget.
type tenantBytes struct {
	held         [poolCount]int
	grants       int // how many grants make up held
	hungLanes    int
	waitingLanes int
}

func (b *byteBudget) used() int {
	return b.pools[mainPool].used.total() + b.pools[slowPool].used.total()
}

// overdraft returns what lanes that turned slow still keep of the main pool.
func (b *byteBudget) overdraft() int {
	return min(max(0, -b.pools[slowPool].free()), b.movedBytes+b.aborting)
}

// ask returns the grant that a lane could have now.
func (b *byteBudget) ask(now model.Millis, l *lane, bytes int) (g grant, ok bool) {
	g = grant{tenant: l.tenant, bytes: bytes, pool: l.bytePool(now)}
	p := &b.pools[g.pool]
	held, free := l.tenant.bytes.held[g.pool], p.sharedFree()
	if g.pool == mainPool {
		free -= b.overdraft()
	}
	if fair.Admits(int64(held), int64(bytes), int64(free)) {
		return g, true
	}
	g.ring = reserveRing
	return g, freePerReserved*(held+bytes) <= p.reserveFree()
}

// askInTurn is ask, but a lane does not pass its own tenant's lanes in the queue.
// Otherwise the lanes that have bytes would take them again as soon as they give them back.
func (b *byteBudget) askInTurn(now model.Millis, l *lane, bytes int) (grant, bool) {
	if l.bytes.reserved.bytes == 0 && l.tenant.bytes.waitingLanes > 0 {
		return grant{}, false
	}
	b.leave(l)
	return b.ask(now, l, bytes)
}

func (l *lane) bytePool(now model.Millis) poolID {
	proven := l.health.succeededWithin(now, provenFor)
	if l.slots.pool == slowPool || l.bytes.hung || l.tenant.bytes.hungLanes >= manyHung && !proven {
		return slowPool
	}
	return mainPool
}

// charge adds a grant, or with -1 takes it back.
func (b *byteBudget) charge(g grant, sign int) {
	b.pools[g.pool].used[g.ring] += sign * g.bytes
	g.tenant.bytes.held[g.pool] += sign * g.bytes
	g.tenant.bytes.grants += sign
}

func (b *byteBudget) hold(a *Attempt, g grant) {
	a.grant = g
	b.charge(g, +1)
	if g.pool == mainPool {
		a.lane.bytes.inMain += g.bytes
	}
}

func (b *byteBudget) release(now model.Millis, a *Attempt) {
	g := a.grant
	if g.bytes == 0 {
		return
	}
	b.charge(g, -1)
	switch {
	case g.pool == mainPool:
		a.lane.bytes.inMain -= g.bytes
	case a.aborted:
		b.aborting -= g.bytes
	case a.moved.owner != nil:
		b.moved.remove(&a.moved)
		b.movedBytes -= g.bytes
	}
	b.serveAt = min(b.serveAt, now.Add(bytesServeGap))
}

// turnSlow moves a lane's bytes in flight to the slow pool.
func (b *byteBudget) turnSlow(now model.Millis, l *lane) {
	if l.bytes.inMain == 0 {
		return
	}
	for a := range l.inFlight.all {
		if a.grant.bytes > 0 && a.grant.pool == mainPool {
			b.charge(a.grant, -1)
			a.grant.pool, a.grant.ring = slowPool, sharedRing
			b.charge(a.grant, +1)
			b.moved.push(&a.moved, a)
			b.movedBytes += a.grant.bytes
		}
	}
	l.bytes.inMain = 0
	l.setHung(true)
	b.serveAt = min(b.serveAt, now.Add(bytesServeGap))
}

func (l *lane) setHung(hung bool) {
	switch {
	case hung == l.bytes.hung:
	case hung:
		l.tenant.bytes.hungLanes++
	default:
		l.tenant.bytes.hungLanes--
	}
	l.bytes.hung = hung
}

// await puts a lane in the queue. It neither sends nor borrows runs until it is admitted.
func (b *byteBudget) await(now model.Millis, l *lane, bytes int) {
	if soon := now.Add(bytesServeGap); b.waiting.len == 0 || soon < b.serveAt {
		b.serveAt = soon
	}
	l.bytes.wanted, l.bytes.since = bytes, now
	b.waiting.push(&l.bytes.link, l)
	l.tenant.bytes.waitingLanes++
}

// leave takes a lane out of the queue, or gives up what is kept for it.
func (b *byteBudget) leave(l *lane) {
	switch {
	case l.bytes.wanted > 0:
		l.bytes.wanted = 0
		b.waiting.remove(&l.bytes.link)
		l.tenant.bytes.waitingLanes--
	case l.bytes.reserved.bytes > 0:
		b.charge(l.bytes.reserved, -1)
		l.bytes.reserved = grant{}
		b.admitted.remove(&l.bytes.link)
	}
}

// admit lets a lane out of the queue, and keeps bytes for it.
func (b *byteBudget) admit(now model.Millis, l *lane, g grant) {
	b.leave(l)
	b.charge(g, +1)
	l.bytes.reserved, l.bytes.since = g, now
	b.admitted.push(&l.bytes.link, l)
}

func (b *byteBudget) wake() model.Millis {
	if b.waiting.len+b.admitted.len == 0 {
		return model.Never
	}
	return b.serveAt
}

// serveBytes admits as many lanes as there are bytes for. They then ask again, in their turns.
func (s *Scheduler) serveBytes(now model.Millis) {
	b := &s.bytes
	b.serveAt = now.Add(bytesServeInterval)
	for b.admitted.len > 0 && now >= b.admitted.front().bytes.since.Add(reservedFor) {
		b.leave(b.admitted.front())
	}
	var served []*lane
	mainIsShort := false
	// Lanes are served in rounds, so that a tenant with many lanes in the queue does not get as many places.
	left := slices.Collect(b.waiting.all)
	for _, most := range [...]int{0, 1, 2, math.MaxInt} {
		left = slices.DeleteFunc(left, func(l *lane) bool {
			if l.tenant.bytes.grants+l.tenant.bytes.hungLanes > most {
				return false
			}
			if g, ok := b.ask(now, l, l.bytes.wanted); ok {
				b.admit(now, l, g)
				served = append(served, l)
			} else if g.pool == mainPool {
				mainIsShort = true
			}
			return true
		})
	}
	if mainIsShort {
		b.abortOverdraft()
	}
	for _, l := range served {
		s.review(now, l)
	}
}

// abortOverdraft aborts the attempts that moved last, which have the least work to lose.
func (b *byteBudget) abortOverdraft() {
	for b.moved.len > 0 && b.overdraft() > b.aborting {
		a := b.moved.back()
		b.moved.remove(&a.moved)
		b.movedBytes -= a.grant.bytes
		b.aborting += a.grant.bytes
		a.aborted = true
		b.aborts = append(b.aborts, a)
		b.aborted++
	}
}

// Aborts returns the attempts that the caller should end early, and then Finish as always: with LocalFault
// set, unless an answer had come. Call it after Next has returned nil, and before any Finish.
func (s *Scheduler) Aborts() []*Attempt {
	aborts := s.bytes.aborts
	s.bytes.aborts = nil
	return aborts
}
