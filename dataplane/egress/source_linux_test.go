package egress

import (
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// Only Linux has all of 127.0.0.0/8 on loopback.

func sources(texts ...string) []dial.Source {
	all := make([]dial.Source, len(texts))
	for i, text := range texts {
		if err := all[i].UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return all
}

// published reads "IP STATUS IP STATUS…".
func published(text string) (list model.EgressIPs) {
	for words := strings.Fields(text); len(words) > 0; words = words[2:] {
		list = append(list, model.EgressIP{IP: netip.MustParseAddr(words[0]), Status: model.EgressStatus(words[1])})
	}
	return list
}

func (r *rig) tellingSource(headers string) *server {
	return r.serve(r.secure(), func(p *peer) {
		for p.asked() {
			p.say(withBody("200 OK", headers, p.RemoteAddr().(*net.TCPAddr).IP.String()))
		}
	})
}

func (r *rig) expectSources(s *server, want map[string]int) {
	r.t.Helper()
	got := map[string]int{}
	for range 6 {
		result := r.expect(s.url, 200)
		got[result.Snippet+"="+result.EgressIP.String()]++
	}
	for source, n := range want {
		if got[source] != n {
			r.t.Fatalf("requests came from %v, want %v", got, want)
		}
	}
}

func TestConnectionsLeaveOnlyFromPublishedAddresses(t *testing.T) {
	const a, b, c = "127.0.0.11=203.0.113.1", "127.0.0.12=203.0.113.2", "127.0.0.13=127.0.0.13"
	for name, start := range map[string]func(*testing.T) *rig{
		"directly": func(t *testing.T) *rig { return newRig(t, conns.Config{Dial: dial.Config{Sources: sources(a, b, c)}}) },
		"by proxy": func(t *testing.T) *rig {
			return behind(t, startProxy(t, proxySetup{sources: sources(a, b, c)}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			closing, keeping := r.tellingSource("Connection: close\r\n"), r.tellingSource("")
			r.expectSources(closing, map[string]int{a: 2, b: 2, c: 2})
			r.pool.Publish(published("203.0.113.1 retiring 203.0.113.2 active 127.0.0.13 upcoming"))
			r.expectSources(closing, map[string]int{a: 3, b: 3})

			r.pool.Publish(published("203.0.113.1 active"))
			r.expectSources(keeping, map[string]int{a: 6})
			r.pool.Publish(published("203.0.113.2 active"))
			r.expectSources(keeping, map[string]int{b: 6})
			keeping.expectConns(t, 2)

			for _, list := range []string{"203.0.113.2 upcoming", "203.0.113.9 active"} {
				r.pool.Publish(published(list))
				if got := r.post(keeping.url); !got.LocalFault {
					t.Errorf("with %s: %+v", list, got)
				}
			}
			keeping.expectConns(t, 2)
			r.pool.Publish(nil)
			r.expect(keeping.url, 200)
		})
	}
}

func TestABusyConnectionFromAWithdrawnAddressIsNotReused(t *testing.T) {
	r, asked, answer := newRig(t, conns.Config{Dial: dial.Config{Sources: sources("127.0.0.11")}}), make(chan struct{}), make(chan struct{})
	s := r.serve(nil, func(p *peer) {
		p.asked()
		close(asked)
		<-answer
		p.say(ok)
		always(ok)(p)
	})
	done := r.start(r.target(s.url, testTimeout), nil)
	<-asked
	if r.pool.Publish(published("127.0.0.12 active")) {
		t.Error("it can send")
	}
	close(answer)
	if first, second := done.next(t), r.post(s.url); !first.Delivered() || !second.LocalFault || !strings.Contains(second.Message, "no published address") {
		t.Errorf("%+v, then %+v", first, second)
	}
}

func TestNoOtherFamilyIsUsed(t *testing.T) {
	r := newRig(t, conns.Config{Dial: dial.Config{Sources: sources("127.0.0.11")}})
	dialled := r.network(map[string]syscall.Errno{"127.0.0.3": syscall.ECONNREFUSED, "::1": syscall.ECONNREFUSED})
	r.point("six.example", "::1")
	r.point("both.example", "127.0.0.3", "::1")
	expectFault(t, r.post("https://six.example"), model.FaultRefused, "family")
	expectFault(t, r.post("https://both.example"), model.FaultRefused, "refused the connection")

	r.pool.Publish(published("127.0.0.11 active 2001:db8::1 active")) // which another node has
	expectFault(t, r.post("https://both.example"), model.FaultRefused, "refused the connection")
	if got := r.post("https://six.example"); !got.LocalFault {
		t.Errorf("%+v", got)
	}
	if got := strings.Join(dialled(), " "); got != "127.0.0.3 127.0.0.3" {
		t.Errorf("dialled %s", got)
	}
}

func TestANodeWithNoSourceIsNotOnTheList(t *testing.T) {
	if newRig(t, conns.Config{}).pool.Publish(published("127.0.0.1 active")) {
		t.Error("it can send")
	}
}

func TestAProxyThatLacksAFamilyExcusesNoDeadEndpoint(t *testing.T) {
	r := behind(t, startProxy(t, proxySetup{sources: sources("127.0.0.11")}))
	r.pool.Publish(published("127.0.0.11 active 2001:db8::1 active"))
	r.point(host, "127.0.0.3", "::1")
	expectFault(t, r.post("https://"+host), model.FaultRefused, "refused the connection")
}
