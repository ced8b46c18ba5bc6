package resolver

import (
	"testing"
	"time"

	"github.com/miekg/dns"

	"hooklane/internal/testutil/dnstest"
)

const ttl = dnstest.TTLSeconds * time.Second

// warmRig has a.example in its cache at 192.0.2.1, and in DNS at 192.0.2.2.
func warmRig(t *testing.T) *rig {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	r.want("a.example", "192.0.2.1")
	r.dns.Set("a.example", addrs("192.0.2.2")...)
	return r
}

func (r *rig) wantLookups(lookups int) {
	r.t.Helper()
	r.running.Wait()
	if got := r.dns.Queries("a.example"); got != 2*lookups {
		r.t.Errorf("%d queries, want %d", got, 2*lookups)
	}
}

func TestANameInUseIsRefreshedWithNobodyWaiting(t *testing.T) {
	r := warmRig(t)
	r.advance(ttl*4/5 - 1)
	r.want("a.example", "192.0.2.1")
	r.wantLookups(1)

	r.advance(1)
	release := r.hold("a.example")
	r.want("a.example", "192.0.2.1")
	r.want("a.example", "192.0.2.1")
	release()
	r.wantLookups(2)
	r.want("a.example", "192.0.2.2")
	r.wantCachedFor("a.example", ttl)
}

func TestARefreshIsGuarded(t *testing.T) {
	r := warmRig(t)
	r.dns.Set("a.example", addrs("127.0.0.2")...)
	r.advance(ttl - 1)
	r.want("a.example", "192.0.2.1")
	r.running.Wait()
	r.wantError("a.example", ErrBlocked)

	r.dns.Close()
	r.advance(ttl)
	r.wantError("a.example", ErrUnavailable) // the address from before the block does not come back
}

func TestAFailedRefreshLeavesTheAnswerItsTTL(t *testing.T) {
	r := warmRig(t)
	r.dns.Inject("a.example", dnstest.Rcode(dns.RcodeServerFailure))
	r.advance(ttl - time.Second)
	for range 3 {
		r.want("a.example", "192.0.2.1")
		r.wantLookups(2)
	}
	r.advance(time.Second)
	r.wantError("a.example", errFailing)
}

func TestStaleAddressesStandInWhileOurServersAreDown(t *testing.T) {
	for name, bringDown := range outages() {
		t.Run(name, func(t *testing.T) {
			r := warmRig(t)
			r.limits.lookup, r.upstreams.limits.check = brief, brief
			bringDown(r.dns)
			r.advance(ttl)
			r.want("a.example", "192.0.2.1")
			r.advance(staleFor - 1)
			r.want("a.example", "192.0.2.1")
			r.wantMetric("hooklane_dns_stale_answers_total 2")
			r.running.Wait()
			r.advance(unavailableTTL)
			r.wantError("a.example", ErrUnavailable)
		})
	}
}

func TestNobodyWaitsForServersThatAreKnownToBeDown(t *testing.T) {
	r := warmRig(t)
	r.dns.Inject("*", dnstest.Rcode(dns.RcodeServerFailure))
	r.advance(ttl)
	r.want("a.example", "192.0.2.1")
	r.want("a.example", "192.0.2.1")
	r.wantLookups(2)

	r.advance(unavailableTTL)
	release := r.hold("a.example")
	r.want("a.example", "192.0.2.1")
	release()
	r.running.Wait()
	r.want("a.example", "192.0.2.2")
}

func TestTheCacheDropsTheOldestLookupOfItsLongerList(t *testing.T) {
	c, now := newCache(3), time.Now()
	good, bad := newEntry([]Approved{{}}, nil, now, ttl), newEntry(nil, errNoSuchName, now, ttl)
	for _, name := range []string{"a", "b", "c"} {
		c.put(name, good)
	}
	c.put("a", good)
	if !c.put("x", bad) || c.get("b").freshAt(now) || !c.get("a").freshAt(now) || !c.get("x").freshAt(now) {
		t.Error("a failure did not take the place of the name that was looked up longest ago")
	}
	if c.put("a", bad) || c.get("a").err == nil || c.len() != 3 {
		t.Error("a name that stopped resolving kept its addresses, or took a second place")
	}
}
