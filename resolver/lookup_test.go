package resolver

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hooklane/internal/testutil/dnstest"
)

func TestAnswers(t *testing.T) {
	const v4, v6 = "a.example. 90 A 192.0.2.1", "a.example. 80 AAAA 2001:db8::1"
	servfail, nxdomain := dnstest.Rcode(dns.RcodeServerFailure), dnstest.Rcode(dns.RcodeNameError)
	for name, c := range map[string]struct {
		zone  []string
		fault dnstest.Fault
		want  string
		err   error
		ttl   time.Duration
	}{
		"IPv4 first, once each": {zone: []string{v6, v4, v4}, want: "192.0.2.1 2001:db8::1", ttl: 80 * time.Second},
		"IPv4 only":             {zone: []string{v4}, want: "192.0.2.1", ttl: 90 * time.Second},
		"IPv6 only":             {zone: []string{v6}, want: "2001:db8::1", ttl: 80 * time.Second},
		"a TTL of zero":         {zone: []string{"a.example. 0 A 192.0.2.1"}, want: "192.0.2.1", ttl: time.Second},
		"a TTL of years":        {zone: []string{"a.example. 2000000000 A 192.0.2.1"}, want: "192.0.2.1", ttl: 5 * time.Minute},

		"a chain": {
			zone: []string{"a.example. 200 CNAME B.example.", "b.example. 7 CNAME c.example.", "c.example. 100 A 192.0.2.1"},
			want: "192.0.2.1", ttl: 7 * time.Second,
		},
		"a chain that breaks off": {
			zone: []string{"a.example. 7 CNAME b.example.", "b.example. 100 A 192.0.2.1"}, fault: firstRecordOnly,
			want: "192.0.2.1", ttl: 7 * time.Second,
		},
		"a chain to no name":      {zone: []string{"a.example. 7 CNAME b.example."}, err: errDangling, ttl: 7 * time.Second},
		"a chain to no address":   {zone: []string{"a.example. 90 CNAME b.example.", "b.example. TXT x"}, err: errDangling, ttl: time.Minute},
		"a chain to a forbidden":  {zone: []string{"a.example. 7 CNAME b.example.", "b.example. A 10.0.0.1"}, err: ErrBlocked, ttl: 7 * time.Second},
		"a loop":                  {zone: []string{"a.example. CNAME b.example.", "b.example. CNAME a.example."}, err: errAliasLoop, ttl: 5 * time.Second},
		"a loop across replies":   {zone: []string{"a.example. CNAME b.example.", "b.example. CNAME a.example."}, fault: firstRecordOnly, err: errAliasLoop, ttl: 5 * time.Second},
		"records of another name": {zone: []string{v4}, fault: renameRecords, err: errNoAddress, ttl: 5 * time.Second},

		"AAAA gives SERVFAIL":  {zone: []string{v4}, fault: dnstest.Only(dns.TypeAAAA, servfail), want: "192.0.2.1", ttl: 5 * time.Second},
		"AAAA gives NXDOMAIN":  {zone: []string{v4}, fault: dnstest.Only(dns.TypeAAAA, nxdomain), want: "192.0.2.1", ttl: 90 * time.Second},
		"A gives SERVFAIL":     {zone: []string{v4, v6}, fault: dnstest.Only(dns.TypeA, servfail), want: "2001:db8::1", ttl: 5 * time.Second},
		"no A, and AAAA fails": {zone: []string{v6}, fault: dnstest.Only(dns.TypeAAAA, servfail), err: errFailing, ttl: 5 * time.Second},
		"SERVFAIL":             {fault: servfail, err: errFailing, ttl: 5 * time.Second},
		"REFUSED":              {fault: dnstest.Rcode(dns.RcodeRefused), err: errFailing, ttl: 5 * time.Second},

		"no address":           {zone: []string{"a.example. TXT x"}, err: errNoAddress, ttl: time.Minute},
		"NXDOMAIN with no SOA": {fault: nxdomain, err: errNoSuchName, ttl: 5 * time.Second},
		"the SOA's minimum":    {fault: soa(900, 20), err: errNoSuchName, ttl: 20 * time.Second},
		"the SOA's own TTL":    {fault: soa(10, 900), err: errNoSuchName, ttl: 10 * time.Second},
		"a SOA of a day":       {fault: soa(86400, 86400), err: errNoSuchName, ttl: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.add(c.zone...)
			r.dns.Inject("*.example", c.fault)
			if c.err != nil {
				r.wantError("a.example", c.err)
			} else {
				r.want("a.example", c.want)
			}
			r.wantCachedFor("a.example", c.ttl)

			r.dns.Inject("*.example", nil)
			r.dns.Set("a.example", addrs("192.0.2.9")...)
			r.want("a.example", "192.0.2.9")
		})
	}
}

func firstRecordOnly(e dnstest.Exchange) *dns.Msg {
	if len(e.Reply.Answer) > 0 {
		e.Reply.Answer, e.Reply.Ns = e.Reply.Answer[:1], nil
	}
	return e.Reply
}

func renameRecords(e dnstest.Exchange) *dns.Msg {
	for _, record := range e.Reply.Answer {
		record.Header().Name = "other.example."
	}
	return e.Reply
}

func soa(ttl, minimum uint32) dnstest.Fault {
	return func(e dnstest.Exchange) *dns.Msg {
		record := e.Reply.Ns[0].(*dns.SOA)
		record.Hdr.Ttl, record.Minttl = ttl, minimum
		return e.Reply
	}
}

func TestASilentFamilyIsNotWaitedFor(t *testing.T) {
	r := newRig(t, func(_ *Config, l *limits) { l.lateAAAA, l.lateA = brief, brief })
	r.dns.Set("*.example", addrs("192.0.2.1 2001:db8::1")...)
	r.dns.Inject("*", dnstest.Only(dns.TypeAAAA, dnstest.Silence))
	r.dns.Inject("six.example", dnstest.Only(dns.TypeA, dnstest.Silence))
	r.want("four.example", "192.0.2.1")
	r.want("six.example", "2001:db8::1")
	r.wantError("missing.test", errNoSuchName)
	r.wantCachedFor("four.example", 5*time.Second)
}

func TestALateFamilyIsWaitedForIfTheOtherHasNothing(t *testing.T) {
	r := newRig(t, func(_ *Config, l *limits) { l.lateAAAA, l.lateA = 0, 0 })
	r.dns.Set("four.example", addrs("192.0.2.1")...)
	r.dns.Set("six.example", addrs("2001:db8::1")...)
	r.dns.Inject("*", func(e dnstest.Exchange) *dns.Msg {
		if len(e.Reply.Answer) > 0 {
			time.Sleep(brief)
		} else if e.Query.Question[0].Qtype == dns.TypeAAAA {
			e.Reply.Rcode = dns.RcodeNameError
		}
		return e.Reply
	})
	r.want("four.example", "192.0.2.1")
	r.want("six.example", "2001:db8::1")
}

func TestALargeAnswer(t *testing.T) {
	r := newRig(t)
	var list []string
	for i := range 200 {
		list = append(list, fmt.Sprintf("192.0.2.%d", i))
	}
	r.dns.Set("a.example", addrs(strings.Join(list, " ")+" 2001:db8::1")...)
	r.want("a.example", strings.Join(list[:maxFamilyAddrs], " ")+" 2001:db8::1")

	// The forbidden address is past what fits in a datagram.
	r.dns.Set("b.example", addrs(strings.Join(list, " ")+" 10.0.0.1")...)
	r.wantError("b.example", ErrBlocked)
}

func TestAnErrorNamesTheHostAndTheCause(t *testing.T) {
	_, err := newRig(t).resolve("Typo.example")
	if want := "cannot resolve typo.example: the name does not exist"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}
