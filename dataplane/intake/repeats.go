package intake

import (
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

// RepeatLimits bound what is remembered to detect a repeated event. A zero in either field turns the detection off.
type RepeatLimits struct {
	Window time.Duration
	Events int // each takes 45 bytes; at most MaxRepeatEvents
}

// MaxRepeatEvents keeps a distance in the ring within 32 bits.
const MaxRepeatEvents = 1 << 28

// fingerprint is 128 bits of hash of an event's tenant, id and addressees. Each process has its own seed, so that nobody
// can craft a collision. With 96 bits compared along a chain of about one entry, a false match is expected once in
// 2^96 events.
type fingerprint struct {
	high        uint64
	low, bucket uint32
	facts       uint64 // a hash of event.Facts, compared only between events with the same id
}

// repeatKind is how an event compares with the recent events.
type repeatKind uint8

const (
	newEvent repeatKind = iota
	repeat              // a recent event has the same id, type and data
	reusedID            // a recent event has the same id, but another type or other data
)

// repeatTable remembers the events that were routed last. It is safe for concurrent use, and a nil table remembers
// nothing. It is no LRU cache, because it is on the hot path and must not allocate or give the collector pointers to
// scan.
type repeatTable struct {
	seeds  [2]maphash.Seed
	shards []shard // so that routers seldom wait for each other
}

type shard struct {
	mu  sync.Mutex
	all ring
	// reserve holds a second entry for events within their tenants' allowances, which a flood cannot push out.
	reserve ring
}

// ring numbers its entries from 1, and each entry points back to the previous entry of its bucket. So nothing is ever
// deleted: a chain ends where it leaves the ring or the window.
type ring struct {
	window  time.Duration
	entries []entry
	newest  []uint64 // the number of each bucket's last entry
	first   uint64   // the number of the oldest entry that counts
	next    uint64
}

type entry struct {
	high  uint64
	facts uint64
	low   uint32
	back  uint32 // the distance to the previous entry of the bucket; 0 ends the chain
	at    model.Millis
}

// newRepeatTable returns nil if the limits turn the detection off.
func newRepeatTable(l RepeatLimits) *repeatTable {
	const maxShards, minShardEvents, eventsPerReserve = 16, 1 << 14, 8
	if l.Window <= 0 || l.Events <= 0 {
		return nil
	}
	r := &repeatTable{
		seeds:  [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		shards: make([]shard, min(maxShards, max(1, l.Events/minShardEvents))),
	}
	for i := range r.shards {
		events := l.Events / len(r.shards)
		r.shards[i].all = newRing(l.Window, events)
		r.shards[i].reserve = newRing(l.Window, max(1, events/eventsPerReserve))
	}
	return r
}

func newRing(window time.Duration, events int) ring {
	return ring{window: window, entries: make([]entry, events), newest: make([]uint64, events), first: 1, next: 1}
}

// compare looks an event up, and returns the fingerprint to add once the event is routed. deleted is when the event's
// tenant was last deleted, so that the next holder of the tenant's id starts with no events.
func (r *repeatTable) compare(now model.Millis, e *event.Event, deleted model.Millis) (fingerprint, repeatKind) {
	if r == nil {
		return fingerprint{}, newEvent
	}
	// One event that is addressed to two endpoints or channels in turn must reach both.
	name := struct {
		tenant, id, endpoint, channels string
		deleted                        model.Millis
	}{e.Tenant, e.ID, e.Endpoint, strings.Join(e.Channels, " "), deleted}
	second := maphash.Comparable(r.seeds[1], name)
	f := fingerprint{
		high: maphash.Comparable(r.seeds[0], name), low: uint32(second), bucket: uint32(second >> 32),
		facts: maphash.Comparable(r.seeds[0], e.Facts()),
	}
	s := r.shardOf(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.all.find(now, f); found != newEvent {
		return f, found
	}
	return f, s.reserve.find(now, f)
}

// add remembers an event, and reports whether that evicted another event that was still within the window.
func (r *repeatTable) add(now model.Millis, f fingerprint, reserved bool) (evicted bool) {
	if r == nil {
		return false
	}
	s := r.shardOf(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	if reserved {
		s.reserve.add(now, f)
	}
	return s.all.add(now, f)
}

func (r *repeatTable) shardOf(f fingerprint) *shard { return &r.shards[f.high%uint64(len(r.shards))] }

func (r *ring) find(now model.Millis, f fingerprint) repeatKind {
	for n := *r.bucket(f); n >= r.first; {
		old := r.entry(n)
		if old.high == f.high && old.low == f.low {
			switch {
			case now.Sub(old.at) >= r.window:
				return newEvent
			case old.facts == f.facts:
				return repeat
			}
			return reusedID
		}
		if old.back == 0 {
			break
		}
		n -= uint64(old.back)
	}
	return newEvent
}

func (r *ring) add(now model.Millis, f fingerprint) (evicted bool) {
	slot, newest := r.entry(r.next), r.bucket(f)
	if r.next-r.first == uint64(len(r.entries)) {
		r.first++
		evicted = now.Sub(slot.at) < r.window
	}
	*slot = entry{high: f.high, low: f.low, facts: f.facts, at: now}
	if *newest >= r.first {
		slot.back = uint32(r.next - *newest)
	}
	*newest = r.next
	r.next++
	return evicted
}

func (r *ring) bucket(f fingerprint) *uint64 {
	return &r.newest[uint64(f.bucket)*uint64(len(r.newest))>>32]
}

func (r *ring) entry(n uint64) *entry { return &r.entries[n%uint64(len(r.entries))] }
