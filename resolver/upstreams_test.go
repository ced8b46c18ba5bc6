package resolver

import (
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hooklane/internal/testutil/dnstest"
)

func TestTruncatedReplyIsAskedAgainOverTCP(t *testing.T) {
	r := newRig(t)
	r.dns.Set("*.example", addrs("192.0.2.1")...)
	r.dns.Inject("a.example", dnstest.Truncate)
	r.want("a.example", "192.0.2.1")

	r.dns.Inject("b.example", func(e dnstest.Exchange) *dns.Msg {
		e.Reply.Truncated = true
		return e.Reply
	})
	r.wantError("b.example", errFailing)
}

func TestEDNSIsOfferedThenDropped(t *testing.T) {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	r.dns.Inject("a.example", func(e dnstest.Exchange) *dns.Msg {
		if e.Query.IsEdns0() != nil {
			return new(dns.Msg).SetRcodeFormatError(e.Query)
		}
		return e.Reply
	})
	r.want("a.example", "192.0.2.1")
	if got := r.dns.Queries("a.example"); got != 4 {
		t.Errorf("%d queries, want two for each family", got)
	}
}

// Each case spoils the first reply, so only a query sent again can succeed.
func TestOnlyTheReplyToTheQuestionCounts(t *testing.T) {
	for name, spoil := range map[string]func(*dns.Msg){
		"another id":    func(m *dns.Msg) { m.Id++ },
		"another name":  func(m *dns.Msg) { m.Question[0].Name = "b.example." },
		"another type":  func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeMX },
		"another class": func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		"no question":   func(m *dns.Msg) { m.Question = nil },
		"not a reply":   func(m *dns.Msg) { m.Response = false },
		"malformed": func(m *dns.Msg) {
			m.Answer = append(m.Answer, &dns.RFC3597{Hdr: *m.Answer[0].Header(), Rdata: "ff"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(_ *Config, l *limits) { l.resend = brief })
			r.dns.Set("a.example", addrs("192.0.2.1")...)
			var spoiled atomic.Bool
			r.dns.Inject("a.example", dnstest.Only(dns.TypeA, func(e dnstest.Exchange) *dns.Msg {
				if !spoiled.Swap(true) {
					e.Reply.Answer[0].(*dns.A).A = []byte{192, 0, 2, 66}
					spoil(e.Reply)
				}
				return e.Reply
			}))
			r.want("a.example", "192.0.2.1")
		})
	}
}

// outages are the ways in which a server of ours can be down.
func outages() map[string]func(*dnstest.Server) {
	return map[string]func(*dnstest.Server){
		"closed":   (*dnstest.Server).Close,
		"silent":   func(s *dnstest.Server) { s.Inject("*", dnstest.Silence) },
		"SERVFAIL": func(s *dnstest.Server) { s.Inject("*", dnstest.Rcode(dns.RcodeServerFailure)) },
		"REFUSED":  func(s *dnstest.Server) { s.Inject("*", dnstest.Rcode(dns.RcodeRefused)) },
	}
}

func askFirst(s *dnstest.Server) func(*Config, *limits) {
	return func(c *Config, _ *limits) { c.Servers = append([]netip.AddrPort{s.Addr()}, c.Servers...) }
}

func TestFailover(t *testing.T) {
	for name, bringDown := range outages() {
		t.Run(name, func(t *testing.T) {
			first := startServer(t)
			r := newRig(t, askFirst(first), func(_ *Config, l *limits) {
				if name == "silent" {
					l.failover = brief
				}
			})
			bringDown(first)
			r.dns.Set("a.example", addrs("192.0.2.1")...)
			r.want("a.example", "192.0.2.1")
			r.wantMetric(fmt.Sprintf("hooklane_dns_server_answers_total{server=%q} 0", first.Addr()))
		})
	}
}

func TestTheFirstServerIsSparedAndThenTriedAgain(t *testing.T) {
	first := startServer(t)
	r := newRig(t, askFirst(first))
	first.Set("*.example", addrs("192.0.2.1")...)
	r.dns.Set("*.example", addrs("192.0.2.2")...)
	r.want("a.example", "192.0.2.1")

	first.Inject("b.example", dnstest.Rcode(dns.RcodeServerFailure))
	r.want("b.example", "192.0.2.2")
	r.want("c.example", "192.0.2.2")
	r.advance(fallbackFor)
	r.want("d.example", "192.0.2.1")
}

func TestOurServersBeingDownIsALocalFault(t *testing.T) {
	for name, bringDown := range outages() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(_ *Config, l *limits) { l.lookup, l.check = brief, brief })
			bringDown(r.dns)
			r.wantError("a.example", ErrUnavailable)
			r.wantCachedFor("a.example", time.Second)
			if err := r.abandon("b.example"); !errors.Is(err, ErrUnavailable) {
				t.Errorf("a waiter out of time got %v", err)
			}
		})
	}
}

func TestRecovery(t *testing.T) {
	r := newRig(t)
	r.dns.Set("a.example", addrs("192.0.2.1")...)
	r.dns.Inject("*", dnstest.Rcode(dns.RcodeServerFailure))
	r.wantError("a.example", ErrUnavailable)
	r.wantMetric(`hooklane_dns_lookups_total{result="unavailable"} 1`)

	r.dns.Inject("*", nil)
	r.advance(time.Second)
	r.want("a.example", "192.0.2.1")
	r.hold("b.example")
	if err := r.abandon("b.example"); errors.Is(err, ErrUnavailable) {
		t.Errorf("a waiter out of time still gets %v", err)
	}
}

func TestAHangingNameIsTheNamesFault(t *testing.T) {
	dead := startServer(t)
	dead.Inject("*", dnstest.Silence)
	for name, servers := range map[string]func(*Config, *limits){
		"one server":           func(*Config, *limits) {},
		"and one that is down": askFirst(dead),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, servers, func(_ *Config, l *limits) { l.lookup, l.failover = 2*brief, brief })
			r.dns.Inject("a.example", dnstest.Silence)
			r.wantError("a.example", errSilent)
			r.wantCachedFor("a.example", 5*time.Second)
		})
	}
}
