package resolver

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// How long answers are cached.
const (
	minTTL         = time.Second
	maxTTL         = 5 * time.Minute
	maxNegativeTTL = time.Minute
	failureTTL     = 5 * time.Second // also of an answer that lacks a family, or has no TTL of its own
	unavailableTTL = time.Second
	// staleFor is how long past their TTL addresses are used while our servers are down (RFC 8767).
	staleFor = 24 * time.Hour
)

// entry is the guard's verdict on an answer. It has addresses or an error.
type entry struct {
	addrs []Approved
	err   error

	refreshAt  time.Time // a hit from then on starts a new lookup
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

// cache holds the entries of the names that were looked up last. A hit writes nothing, and need not: a name that is
// in use is looked up again within its TTL. Failures have a list of their own, so that a flood of names that do not
// resolve can take at most half of the cache from the names that do.
type cache struct {
	resolved, failed *simplelru.LRU[string, entry]
	limit            int // of both lists together
}

func newCache(limit int) cache {
	// put evicts before either list is full. NewLRU fails only for a size that is not positive.
	resolved, _ := simplelru.NewLRU[string, entry](limit+1, nil)
	failed, _ := simplelru.NewLRU[string, entry](limit+1, nil)
	return cache{resolved, failed, limit}
}

func (c cache) len() int { return c.resolved.Len() + c.failed.Len() }

// get returns the zero entry, which is neither fresh nor usable, for an unknown name.
func (c cache) get(host string) entry {
	e, found := c.resolved.Peek(host)
	if !found {
		e, _ = c.failed.Peek(host)
	}
	return e
}

// put makes room, if it must, by dropping the oldest entry of the longer list, and reports whether it did.
func (c cache) put(host string, e entry) (evicted bool) {
	list, other := c.resolved, c.failed
	if e.err != nil {
		list, other = other, list
	}
	other.Remove(host)
	list.Add(host, e)
	if other.Len() > list.Len() {
		list = other
	}
	if c.len() > c.limit {
		_, _, evicted = list.RemoveOldest()
	}
	return evicted
}
