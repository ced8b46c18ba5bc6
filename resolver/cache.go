package resolver

import "time"

// How long answers are cached.
const (
	minTTL         = time.Second
	maxTTL         = 5 * time.Minute
	maxNegativeTTL = time.Minute
	failureTTL     = 5 * time.Second // also of an answer that lacks a family, or has no TTL of its own
	unavailableTTL = time.Second
	// staleFor is how long past their TTL addresses stand in while our servers are down (RFC 8767).
	staleFor = 24 * time.Hour
)

// entry is the guard's verdict on an answer. It has addresses or an error.
type entry struct {
	addrs []Approved
	err   error

	refreshAt  time.Time // a hit from then on has the name looked up again
	expires    time.Time
	staleUntil time.Time // the addresses are of no use after it; zero if there are none
}

func newEntry(addrs []Approved, err error, now time.Time, ttl time.Duration) entry {
	e := entry{addrs: addrs, err: err, refreshAt: now.Add(ttl), expires: now.Add(ttl)}
	if err == nil {
		e.refreshAt, e.staleUntil = now.Add(ttl-ttl/5), e.expires.Add(staleFor)
	}
	return e
}

func (e entry) freshAt(now time.Time) bool       { return now.Before(e.expires) }
func (e entry) usableStaleAt(now time.Time) bool { return now.Before(e.staleUntil) }

// cache keeps no order of use, so that a hit writes nothing.
type cache map[string]entry

// put makes room, if it must, by dropping whichever of a few random entries
// expires first, and reports whether it did.
func (c cache) put(host string, e entry, limit int) (evicted bool) {
	const sample = 8
	if _, known := c[host]; !known && len(c) >= limit {
		victim, seen := "", 0
		for name, other := range c {
			if seen == 0 || other.expires.Before(c[victim].expires) {
				victim = name
			}
			if seen++; seen == sample {
				break
			}
		}
		delete(c, victim)
		evicted = true
	}
	c[host] = e
	return evicted
}
