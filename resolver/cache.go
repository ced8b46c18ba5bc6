package resolver

import "time"

// How long answers are cached.
const (
	minTTL         = time.Second
	maxTTL         = 5 * time.Minute
	maxNegativeTTL = time.Minute
	failureTTL     = 5 * time.Second // also of an answer that lacks a family, or has no TTL of its own
	unavailableTTL = time.Second
)

// entry is the guard's verdict on an answer. It has addresses or an error.
type entry struct {
	addrs   []Approved
	err     error
	expires time.Time
}

func (e entry) freshAt(now time.Time) bool { return now.Before(e.expires) }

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
