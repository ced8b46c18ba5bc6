package dnstest

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnswers(t *testing.T) {
	s, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Set("A.example", netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("::1"))
	s.Set("*.example", netip.MustParseAddr("127.0.0.2"))
	s.Set("empty.example.")
	if err := s.Add("www.test. 5 CNAME a.example."); err != nil {
		t.Fatal(err)
	}
	s.Inject("*.broken.example", Only(dns.TypeAAAA, Rcode(dns.RcodeServerFailure)))
	s.Inject("large.example", Truncate)

	for _, c := range []struct {
		network, name string
		qtype         uint16
		want          string
	}{
		{"udp", "a.Example.", dns.TypeA, "NOERROR [a.Example. 60 IN A 127.0.0.1]"},
		{"tcp", "a.example.", dns.TypeAAAA, "NOERROR [a.example. 60 IN AAAA ::1]"},
		{"udp", "x.y.example.", dns.TypeA, "NOERROR [x.y.example. 60 IN A 127.0.0.2]"},
		{"udp", "www.test.", dns.TypeA, "NOERROR [www.test. 5 IN CNAME a.example. a.example. 60 IN A 127.0.0.1]"},
		{"udp", "empty.example.", dns.TypeA, "NOERROR []"},
		{"udp", "missing.test.", dns.TypeA, "NXDOMAIN []"},
		{"udp", ".", dns.TypeNS, "NOERROR []"},
		{"udp", "x.broken.example.", dns.TypeAAAA, "SERVFAIL []"},
		{"udp", "x.broken.example.", dns.TypeA, "NOERROR [x.broken.example. 60 IN A 127.0.0.2]"},
		{"udp", "large.example.", dns.TypeA, "NOERROR []"},
		{"tcp", "large.example.", dns.TypeA, "NOERROR [large.example. 60 IN A 127.0.0.2]"},
	} {
		client := dns.Client{Net: c.network, Timeout: time.Minute}
		reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(c.name, c.qtype), s.Addr().String())
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		got := strings.ReplaceAll(fmt.Sprint(dns.RcodeToString[reply.Rcode], " ", reply.Answer), "\t", " ")
		if got != c.want {
			t.Errorf("%s over %s: got %s, want %s", c.name, c.network, got, c.want)
		}
	}
	if got := s.Queries("a.example"); got != 2 {
		t.Errorf("counted %d queries, want 2", got)
	}
}
