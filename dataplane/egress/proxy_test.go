package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/dataplane/proxy"
	"hooklane/internal/certs"
	"hooklane/internal/model"
	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

type proxySetup struct {
	proxy.Config
	sources []dial.Source
	secure  bool
}

// startProxy starts a proxy that knows no name. For it, 127.0.0.3 refuses, 127.0.0.4 hangs and 127.0.0.5 is forbidden.
func startProxy(t testing.TB, setup proxySetup) dial.Proxy {
	dns := must(dnstest.Start())
	t.Cleanup(dns.Close)
	names := must(resolver.New(resolver.Config{
		Servers: []netip.AddrPort{dns.Addr()}, Guard: resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/30"), netip.MustParsePrefix("127.0.0.4/32"), netip.MustParsePrefix("::1/128")}, nil),
	}))
	t.Cleanup(names.Close)
	setup.Dialer = must(dial.New(dial.Config{Resolver: names, Sources: setup.sources, Intercept: func(ctx context.Context, to netip.AddrPort) error {
		switch to.Addr().String() {
		case "127.0.0.1":
			return nil
		case "127.0.0.4":
			<-ctx.Done()
			return ctx.Err()
		}
		return syscall.ECONNREFUSED
	}, Timeout: time.Second}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := dial.Proxy{Address: listener.Addr().String()}
	if setup.TrustCertificates = setup.secure; setup.secure {
		authority := must(certs.NewAuthority())
		listener = tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{must(authority.Issue("127.0.0.1"))}, ClientCAs: authority.Pool(), ClientAuth: tls.VerifyClientCertIfGiven,
		})
		p.TLS = &tls.Config{ServerName: "127.0.0.1", RootCAs: authority.Pool(), Certificates: []tls.Certificate{must(authority.IssueClient("node"))}}
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = must(proxy.New(setup.Config)).Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return p
}

func behind(t testing.TB, proxies ...dial.Proxy) *rig {
	return newRig(t, conns.Config{Dial: dial.Config{Proxies: proxies}})
}

func bothProxies(t *testing.T, test func(*testing.T, dial.Proxy)) {
	for name, secure := range map[string]bool{"plain": false, "mutual TLS": true} {
		t.Run(name, func(t *testing.T) { test(t, startProxy(t, proxySetup{secure: secure})) })
	}
}

func TestThroughAProxy(t *testing.T) {
	bothProxies(t, func(t *testing.T, p dial.Proxy) {
		bothSchemes(t, conns.Config{Dial: dial.Config{Proxies: []dial.Proxy{p}}}, func(t *testing.T, r *rig, secure *tls.Config) {
			s := r.serve(secure, func(p *peer) {
				for req, body := p.request(); req != nil; req, body = p.request() {
					p.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", fmt.Sprintf("8\r\n%08d\r\n", len(body)), "0\r\n\r\n")
				}
			})
			for _, size := range []int{2, 3 << 20, 2 << 10} {
				if got := r.start(r.target(s.url, testTimeout), make([]byte, size)).next(t); got.Snippet != fmt.Sprintf("%08d", size) || got.EgressIP != loopback {
					t.Errorf("%+v", got)
				}
			}
			s.expectConns(t, 1)
		})
		r := behind(t, p)
		r.oauthPair("60").burst(r, 200, 1)
	})
}

func TestAnEndpointsFaultsStayItsOwnBehindAProxy(t *testing.T) {
	bothProxies(t, func(t *testing.T, p dial.Proxy) {
		t.Parallel()
		r := behind(t, p)
		expectFault(t, r.post("https://127.0.0.3"), model.FaultRefused, "refused the connection")
		expectFault(t, r.post("https://127.0.0.4"), model.FaultTimeout, "firewall")
		expectFault(t, r.start(r.target("https://127.0.0.4", 200*time.Millisecond), nil).next(t), model.FaultTimeout, "firewall")
		expectFault(t, r.post("https://127.0.0.5"), model.FaultBlocked, "destination not allowed")
		expectFault(t, r.post(r.serve(r.secure(), func(p *peer) { p.asked() }).url), model.FaultReset, "without a response")
		expectFault(t, r.start(r.target(r.serve(nil, (*peer).hang).url, 500*time.Millisecond), nil).next(t), model.FaultTimeout, "")

		r.point(host, "127.0.0.3", "127.0.0.4", "127.0.0.1")
		r.expect(r.serve(r.secure(), always(ok)).url, 200)
	})
}

// otherProxy answers each CONNECT in one way, and connects nowhere.
func otherProxy(r *rig, answer string) (_ dial.Proxy, asked *atomic.Pointer[http.Request]) {
	asked = new(atomic.Pointer[http.Request])
	s := r.serve(nil, func(p *peer) {
		if req, _ := p.request(); req != nil && req.Method == http.MethodConnect {
			asked.Store(req)
		}
		if answer == "" {
			p.hang()
		}
		p.say(answer)
	})
	return dial.Proxy{Address: fmt.Sprint("127.0.0.1:", s.port)}, asked
}

func TestAProxyIsToldOnlyApprovedAddresses(t *testing.T) {
	p, asked := otherProxy(newRig(t, conns.Config{}), "HTTP/1.1 502 Bad Gateway\r\n\r\n")
	r := behind(t, p)
	r.point("inside.example", "127.0.0.2")
	if expectFault(t, r.post("https://inside.example"), model.FaultBlocked, "not allowed"); asked.Load() != nil {
		t.Error("the proxy was asked")
	}
	if expectFault(t, r.post("https://"+host), model.FaultRefused, "refused"); asked.Load().RequestURI != "127.0.0.1:443" {
		t.Errorf("the proxy was asked for %s", asked.Load().RequestURI)
	}
}

func TestAProxysFaultIsOursAndTheNextOneTakesOver(t *testing.T) {
	others := newRig(t, conns.Config{})
	var user proxy.User
	if err := user.UnmarshalText([]byte("node:right")); err != nil {
		t.Fatal(err)
	}
	broken := map[string]dial.Proxy{"a wrong password": startProxy(t, proxySetup{Config: proxy.Config{Users: []proxy.User{user}}})}
	for name, answer := range map[string]string{"full": "HTTP/1.1 503 Busy\r\n\r\n", "not a proxy": "SSH-2.0\r\n"} {
		broken[name], _ = otherProxy(others, answer)
	}
	anonymous := startProxy(t, proxySetup{secure: true})
	anonymous.TLS.Certificates = nil
	broken["no certificate"] = anonymous
	for name, p := range broken {
		t.Run(name, func(t *testing.T) {
			r := behind(t, p)
			s := r.serve(r.secure(), always(withBody("200 OK", "Connection: close\r\n", "")))
			if got := r.post(s.url); !got.LocalFault || strings.Contains(got.Message, "127.") {
				t.Errorf("%+v", got)
			}
			s.expectConns(t, 0)

			r = behind(t, p, startProxy(t, proxySetup{}))
			s = r.serve(r.secure(), always(withBody("200 OK", "Connection: close\r\n", "")))
			for range 4 {
				r.expect(s.url, 200)
			}
		})
	}
}

func TestAFrozenProxyIsPassedOver(t *testing.T) {
	t.Parallel()
	frozen, _ := otherProxy(newRig(t, conns.Config{}), "")
	r := behind(t, startProxy(t, proxySetup{}), frozen) // the second has the first turn
	s := r.serve(nil, always(withBody("200 OK", "Connection: close\r\n", "")))
	if got := r.start(r.target(s.url, 300*time.Millisecond), nil).next(t); !got.LocalFault {
		t.Errorf("%+v", got)
	}
	for range 4 {
		r.expect(s.url, 200)
	}

	r, target := behind(t, frozen), oauthTarget(s.url, s.url)
	target.Secret = secret
	if got := r.try(must(r.Prepare(target, 300*time.Millisecond))); !got.LocalFault {
		t.Errorf("asking for a token: %+v", got)
	}
}

func TestAProxyWithNoRouteIsPassedOver(t *testing.T) {
	lost, _ := otherProxy(newRig(t, conns.Config{}), "HTTP/1.1 502 No\r\nProxy-Status: hooklane; error=destination_ip_unroutable\r\n\r\n")
	r := behind(t, lost, startProxy(t, proxySetup{}))
	s := r.serve(nil, always(withBody("200 OK", "Connection: close\r\n", "")))
	r.expect(s.url, 200)
	r.expect(s.url, 200)
}

func TestAProxyThatDiesUnderARequestAndComesBack(t *testing.T) {
	bothProxies(t, func(t *testing.T, p dial.Proxy) {
		line := cutproxy.Start(t, p.Address, nil)
		p.Address = line.Addr()
		r := behind(t, p)
		s := r.serve(r.secure(), func(p *peer) {
			if p.number > 1 {
				always(ok)(p)
			} else if p.asked() {
				line.Cut()
				p.asked()
			}
		})
		for range 2 {
			if got := r.post(s.url); !got.LocalFault {
				t.Errorf("%+v", got)
			}
		}
		line.Mend()
		eventually(t, "the proxy counts as up", func() bool {
			r.expect(r.serve(nil, always(ok)).url, 200)
			var page strings.Builder
			r.metrics.WritePrometheus(&page)
			time.Sleep(100 * time.Millisecond)
			return strings.Contains(page.String(), fmt.Sprintf("hooklane_egress_proxy_up{proxy=%q} 1", p.Address))
		})
	})
}
