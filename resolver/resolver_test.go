package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hooklane/internal/testutil/dnstest"
)

func TestLiteralsAreGuardedAndNotLookedUp(t *testing.T) {
	r := newRig(t)
	r.dns.Close()
	r.want("192.0.2.1", "192.0.2.1")
	r.want("::ffff:192.0.2.1", "192.0.2.1")
	r.want("2001:db8::1", "2001:db8::1")
	r.wantError("127.0.0.2", ErrBlocked)
	r.wantError("2001:db8::1%lo", ErrBlocked)
	for _, host := range []string{"", "a..example", "a b.example", strings.Repeat("a", 64)} {
		r.wantError(host, errInvalidName)
	}
}

func TestDefaults(t *testing.T) {
	s := startServer(t)
	s.Set("a.example", addrs("127.0.0.1")...)
	r, err := New(Config{Servers: []netip.AddrPort{s.Addr()}})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if _, err := r.Resolve(t.Context(), "a.example"); !errors.Is(err, ErrBlocked) {
		t.Errorf("loopback with no guard given: %v", err)
	}
	if _, err := New(Config{Servers: []netip.AddrPort{{}}}); err == nil {
		t.Error("a server with no address was accepted")
	}
}

func TestOneForbiddenAnswerBlocksTheName(t *testing.T) {
	r := newRig(t)
	var many string
	for i := range 3 * maxFamilyAddrs {
		many += fmt.Sprintf("192.0.2.%d ", i)
	}
	for host, list := range map[string]string{
		"mixed.example":  "192.0.2.1 10.0.0.1",
		"six.example":    "192.0.2.1 ::1",
		"four.example":   "2001:db8::1 10.0.0.1",
		"mapped.example": "192.0.2.1 ::ffff:10.0.0.1",
		"last.example":   many + "10.0.0.1",
	} {
		r.dns.Set(host, addrs(list)...)
		if got, err := r.resolve(host); got != "" || !errors.Is(err, ErrBlocked) || err.Error() != "destination not allowed" {
			t.Errorf("%s gave %q, %v", host, got, err)
		}
	}
	r.wantMetric(`hooklane_dns_lookups_total{result="blocked"} 5`)
}

func TestRebinding(t *testing.T) {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	r.want("a.example", "192.0.2.1")
	r.dns.Set("a.example", addrs("127.0.0.2")...)
	r.want("a.example", "192.0.2.1")
	r.advance(dnstest.TTLSeconds * time.Second)
	r.wantError("a.example", ErrBlocked)
}

func TestWaitersShareOneLookup(t *testing.T) {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	release := r.hold("a.example")
	if err := r.abandon("a.example"); !errors.Is(err, context.Canceled) {
		t.Fatalf("the waiter who left got %v", err)
	}
	var waiters sync.WaitGroup
	for range 50 {
		waiters.Go(func() { r.want("a.example", "192.0.2.1") })
		_ = r.abandon("A.Example.")
	}
	r.wantMetric("hooklane_dns_lookups_in_flight 1")
	release()
	waiters.Wait()
	if got := r.dns.Queries("a.example"); got != 2 {
		t.Errorf("%d queries, want one for each family", got)
	}
}

func TestHangingNamesDelayNoOther(t *testing.T) {
	r := newRig(t)
	r.dns.Inject("*.hang.example", dnstest.Silence)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	for i := range 40 {
		_ = r.abandon(fmt.Sprintf("n%d.hang.example", i))
	}
	r.want("a.example", "192.0.2.1")
	r.wantMetric("hooklane_dns_lookups_in_flight 40")
}

func TestLookupsAreBounded(t *testing.T) {
	r := newRig(t, func(_ *Config, l *limits) { l.lookups = 4 })
	r.dns.Set("*.example", addrs("192.0.2.1")...)
	r.cache.put("hung.example", entry{err: errSilent})
	release := r.hold("*.slow.example")

	_, _ = r.abandon("1.slow.example"), r.abandon("2.slow.example")
	r.wantError("hung.example", errSilent)
	r.want("a.example", "192.0.2.1")

	_, _ = r.abandon("3.slow.example"), r.abandon("4.slow.example")
	r.wantError("b.example", ErrUnavailable)
	r.wantMetric("hooklane_dns_lookups_shed_total 2")

	release()
	r.running.Wait()
	r.want("b.example", "192.0.2.1")
	r.want("hung.example", "192.0.2.1")
}

func TestCacheIsBounded(t *testing.T) {
	r := newRig(t, func(_ *Config, l *limits) { l.names = 5 })
	r.add("lasting.example. 300 A 192.0.2.1")
	r.want("lasting.example", "192.0.2.1")
	for i := range 20 {
		r.wantError(fmt.Sprintf("n%d.example", i), errNoSuchName)
	}
	r.wantMetric("hooklane_dns_cache_names 5")
	r.wantMetric("hooklane_dns_cache_evictions_total 16")
	r.wantCachedFor("lasting.example", 300*time.Second)
}

func TestCloseEndsLookups(t *testing.T) {
	r := newRig(t)
	r.dns.Inject("*.example", dnstest.Silence)
	f := r.join("a.example")
	r.Close()
	if <-f.done; !errors.Is(f.err, ErrUnavailable) {
		t.Errorf("the lookup under way ended with %v", f.err)
	}
	r.wantError("b.example", ErrUnavailable)
}

func TestNamesAreAbsolute(t *testing.T) {
	r := newRig(t)
	r.dns.Set("*.corp.example", addrs("192.0.2.1")...)
	r.dns.Inject("*", func(e dnstest.Exchange) *dns.Msg {
		if name := e.Query.Question[0].Name; name != "receiver." {
			t.Errorf("asked for %s", name)
		}
		return e.Reply
	})
	r.wantError("receiver", errNoSuchName)
}

func TestAHitDoesNotAllocate(t *testing.T) {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	ctx := t.Context()
	for _, host := range []string{"a.example", "192.0.2.1"} {
		r.want(host, "192.0.2.1")
		if n := testing.AllocsPerRun(100, func() { _, _ = r.Resolve(ctx, host) }); n != 0 {
			t.Errorf("%s: %v allocations", host, n)
		}
	}
}

func BenchmarkHit(b *testing.B) {
	r := newRig(b)
	r.now = time.Now
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	r.want("a.example", "192.0.2.1")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := r.Resolve(b.Context(), "a.example"); err != nil {
			b.Fatal(err)
		}
	}
}
