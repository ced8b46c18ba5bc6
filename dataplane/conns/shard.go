package conns

import (
	"sync"
	"time"
)

// shardCount is well above the number of cores, so that two cores seldom want one shard at the same moment.
const shardCount = 64

// A kind of connection goes to webhook receivers and token servers, or to queues.
type kind uint8

const (
	httpKind kind = iota
	queueKind
	kindCount
)

// shard holds the connections of some origins. Its lock also guards their state, and is never held across I/O.
//
// An idle connection is in two lists, both in order of last use: the list of its kind, to evict from, and the list
// of its origin, to reuse from. The links are fields of the connections, so adding and removing allocate nothing.
type shard struct {
	mu      sync.Mutex
	conns   map[*Conn]struct{} // all that count toward MaxConns
	origins map[origin]*originConns
	kinds   [kindCount]kindConns
}

// originConns is the connections to one origin.
type originConns struct {
	open       int // includes the idle connections
	newestIdle *Conn
}

// kindConns is a shard's connections of one kind.
type kindConns struct {
	open, idle int  // open includes idle
	ring       Conn // joins the two ends of the list of idle connections
}

// links is a connection's place in one list.
type links struct{ older, newer *Conn }

func (s *shard) init() {
	s.conns, s.origins = map[*Conn]struct{}{}, map[origin]*originConns{}
	for i := range s.kinds {
		ring := &s.kinds[i].ring
		ring.inKind = links{ring, ring}
	}
}

func (s *shard) add(c *Conn) {
	if s.origins[c.Route.origin] == nil {
		s.origins[c.Route.origin] = new(originConns)
	}
	c.origin, c.counted = s.origins[c.Route.origin], true
	c.origin.open++
	s.kinds[c.kind].open++
	s.conns[c] = struct{}{}
}

// remove stops counting a connection, which the caller must then close.
func (s *shard) remove(c *Conn) {
	if !c.counted {
		return
	}
	s.removeIdle(c)
	c.counted = false
	c.pool.open.Add(-1)
	s.kinds[c.kind].open--
	delete(s.conns, c)
	c.origin.open--
	if c.origin.open == 0 {
		delete(s.origins, c.Route.origin)
	}
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *Conn) isIdle() bool { return c.inKind.newer != nil }

func (s *shard) addIdle(c *Conn, now time.Time) {
	k := &s.kinds[c.kind]
	k.idle++
	c.idleSince = now

	c.inKind = links{older: k.ring.inKind.older, newer: &k.ring}
	c.inKind.older.inKind.newer = c
	k.ring.inKind.older = c

	c.inOrigin = links{older: c.origin.newestIdle}
	c.origin.newestIdle = c
	if older := c.inOrigin.older; older != nil {
		older.inOrigin.newer = c
	}
}

// removeIdle does nothing if c is not idle.
func (s *shard) removeIdle(c *Conn) {
	if !c.isIdle() {
		return
	}
	inKind, inOrigin := c.inKind, c.inOrigin
	c.inKind, c.inOrigin = links{}, links{}
	s.kinds[c.kind].idle--

	inKind.older.inKind.newer = inKind.newer
	inKind.newer.inKind.older = inKind.older

	if inOrigin.older != nil {
		inOrigin.older.inOrigin.newer = inOrigin.newer
	}
	if inOrigin.newer != nil {
		inOrigin.newer.inOrigin.older = inOrigin.older
	} else {
		c.origin.newestIdle = inOrigin.older
	}
}

// census is what all the shards hold of one kind.
type census struct {
	open, idle  int
	oldest      *Conn // of the idle connections, or nil
	oldestSince time.Time
}

// census visits the shards one at a time, so its figures are not of a single moment.
func (p *Pool) census(of kind) (all census) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		k := &s.kinds[of]
		all.open += k.open
		all.idle += k.idle
		if c := k.ring.inKind.newer; k.idle > 0 && (all.oldest == nil || c.idleSince.Before(all.oldestSince)) {
			all.oldest, all.oldestSince = c, c.idleSince
		}
		s.mu.Unlock()
	}
	return all
}
