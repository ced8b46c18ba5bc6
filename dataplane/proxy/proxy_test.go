package proxy

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hooklane/dataplane/dial"
	"hooklane/internal/testutil/dnstest"
)

func TestATunnelCarriesEveryByteAndEachEnd(t *testing.T) {
	r, sent := newRig(t, Config{}), make([]byte, 4<<20)
	rand.Read(sent)
	target := r.destination(func(conn net.Conn) { _, _ = conn.Write(must(io.ReadAll(conn))) })
	c := r.ask(connectTo(target) + "early")
	must(c.Write(sent))
	must(0, c.CloseWrite())
	if got := must(io.ReadAll(c.in)); !bytes.Equal(got, append([]byte("early"), sent...)) || c.header.Get(dial.EgressHeader) != "127.0.0.1" {
		t.Errorf("got %d bytes, after %v", len(got), c.header)
	}
	r.awaitTunnels(0)
}

func TestDecisions(t *testing.T) {
	r := newRig(t, Config{Rules: Rules{
		AllowHosts: parse[HostPattern]("*.Example", "127.0.0.2", "*.test"), DenyHosts: parse[HostPattern]("bücher.example.", "*.bad.example"),
		AllowPorts: parse[PortRange]("80", "400 - 500"), DenyPorts: parse[PortRange]("465"),
	}})
	r.dns.Set("inside.example", netip.MustParseAddr("127.0.0.2"))
	r.dns.Set("mixed.example", netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2"))
	cases := map[string]string{
		"inside.example:443": "407 destination not allowed", "mixed.example:443": "407 destination not allowed",
		"127.0.0.2:443": "407 destination not allowed", "[::ffff:127.0.0.2]:443": "407 destination not allowed",
		"shop.example:399": "407 the port", "shop.example:501": "407 the port", "shop.example:465": "407 the port",
		"example:443": "407 the host", "badexample:443": "407 the host", "127.0.0.1:443": "407 the host",
		"XN--BCHER-KVA.example.:443": "407 the host", "a.b.bad.example:80": "407 the host",
		"2130706434:443": "400 the destination must write", "0x7f.2:443": "400 the destination must write",
		"missing.test:443": "502 cannot resolve",
	}
	for target, want := range cases {
		for _, request := range []string{connectTo(target), "GET http://" + target + "/s3cr3t?s3cr3t HTTP/1.1\r\nHost: shop.example\r\n\r\n"} {
			if c := r.ask(request); !strings.HasPrefix(fmt.Sprint(c.status, " ", c.header.Get(dial.ErrorHeader)), want) || c.header.Get("Proxy-Authenticate") != "" {
				t.Errorf("%q gave %d %v, want %s", request, c.status, c.header, want)
			}
		}
	}
	if lines := r.logged(); len(lines) != 2*len(cases) || strings.Contains(fmt.Sprint(lines), "s3cr3t") || r.dialled > 0 {
		t.Errorf("%d dials, and the log has %q", r.dialled, lines)
	}
	r.dns.Inject("*", dnstest.Rcode(dns.RcodeServerFailure))
	for request, want := range map[string]int{
		connectTo("shop.example"): 400, "GET / HTTP/1.1\r\nHost: shop.example\r\n\r\n": 400, "GET https://shop.example/ HTTP/1.1\r\nHost: a\r\n\r\n": 400,
		connectTo("shop.example:443", dial.SourceListHeader+": all"): 400, connectTo("mixed.example:443", dial.SourceListHeader+": 203.0.113.1"): 503,
		connectTo("new.example:443"): 503,
	} {
		if got := r.ask(request).status; got != want {
			t.Errorf("%q gave %d, want %d", request, got, want)
		}
	}
	r.awaitTunnels(0)
}

func TestRulesThatAreNotValid(t *testing.T) {
	for _, text := range []string{"", "*", "a.*.example", "https://a.example", "a.example:443", "a.example/x", "10.0.0.0/8"} {
		if new(HostPattern).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q passed for a host", text)
		}
	}
	for _, text := range []string{"", "0", "65536", "9-8", "https", "1-"} {
		if new(PortRange).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q passed for a port", text)
		}
	}
}

func TestPasswords(t *testing.T) {
	r := newRig(t, Config{Users: parse[User]("node:s3cr3t:1", "node:s3cr3t:2", "billing:other")})
	target := r.destination(echo)
	for credentials, want := range map[string]int{"node:s3cr3t:1": 200, "node:s3cr3t:2": 200, "node:other": 407, "node:s3cr3t": 407, "": 407} {
		c := r.ask(connectTo(target, "Proxy-Authorization: basic "+base64.StdEncoding.EncodeToString([]byte(credentials))))
		if c.status != want || (want == 407) != (c.header.Get("Proxy-Authenticate") != "" && c.header.Get(dial.ErrorHeader) != "") {
			t.Errorf("%s gave %d %v", credentials, c.status, c.header)
		}
	}
	if log := fmt.Sprint(r.logged()); strings.Count(log, "client=node") != 2 || strings.Contains(log, "s3cr3t") || r.dialled != 2 {
		t.Error(r.dialled, log)
	}
}

func TestAPlainRequestPassesUnchanged(t *testing.T) {
	r := newRig(t, Config{Users: parse[User]("a:b")})
	target := r.destination(func(conn net.Conn) {
		req := must(http.ReadRequest(bufio.NewReader(conn)))
		seen := fmt.Sprintln(req.Method, req.RequestURI, req.Header, string(must(io.ReadAll(req.Body))))
		fmt.Fprintf(conn, "HTTP/1.1 307 Moved\r\nLocation: /b\r\nX-Smokescreen-Error: forged\r\nContent-Length: %d\r\n\r\n%s", len(seen), seen)
	})
	transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse("http://a:b@" + r.address))), DisableCompression: true}
	defer transport.CloseIdleConnections()
	for range 2 {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+target+"/a%2Fb//c?x=1;y=%zz", strings.NewReader("body")))
		req.Header = http.Header{"User-Agent": {"ua"}, "X-Smokescreen-Role": {"billing"}}
		response := must(transport.RoundTrip(req)) //nolint:bodyclose // it is, below
		const want = "PUT /a%2Fb//c?x=1;y=%zz map[Connection:[close] Content-Length:[4] User-Agent:[ua]] body\n"
		if got := string(must(io.ReadAll(response.Body))); got != want || response.StatusCode != http.StatusTemporaryRedirect || response.Header.Get(dial.ErrorHeader) != "" {
			t.Errorf("%s, answered %v", got, response)
		}
		response.Body.Close()
	}
	r.awaitTunnels(0)
}

func TestAPlainRequestThatWaitsForA100(t *testing.T) {
	r := newRig(t, Config{})
	target := r.destination(func(conn net.Conn) {
		req := must(http.ReadRequest(bufio.NewReader(conn)))
		fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n%s\r\n0\r\n\r\n", must(io.ReadAll(req.Body)))
		if req.Header.Get("X-Hop") != "" {
			t.Error(req.Header)
		}
	})
	c := r.ask("POST http://" + target + " HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nConnection: x-hop\r\nX-Hop: 1\r\nTransfer-Encoding: chunked\r\n\r\n")
	fmt.Fprint(c, "4\r\nbody\r\n0\r\n\r\nGET http://127.0.0.2/ HTTP/1.1\r\n\r\n")
	if rest := string(must(io.ReadAll(c.in))); c.status != http.StatusContinue || strings.Count(rest, "HTTP/1.1") != 1 || !strings.HasSuffix(rest, "4\r\nbody\r\n0\r\n\r\n") {
		t.Errorf("%d, and then %q", c.status, rest)
	}
}

func TestRequestsThatGoNowhere(t *testing.T) {
	r := newRig(t, Config{})
	silent := r.destination(func(net.Conn) {})
	for request, want := range map[string]int{
		"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n": 200, "hello\r\n\r\n": 400, connectTo(silent, "A: "+strings.Repeat("a", maxHeadBytes)): 400,
		"GET http://" + silent + " HTTP/1.1\r\n\r\n": 502,
	} {
		if got := r.ask(request).status; got != want {
			t.Errorf("%.40q gave %d, want %d", request, got, want)
		}
	}
}

func TestTunnelsAreLimited(t *testing.T) {
	r := newRig(t, Config{MaxTunnels: 2})
	target := r.destination(echo)
	first, _ := r.open(target), r.open(target)
	if c := r.ask(connectTo(target)); c.status != http.StatusServiceUnavailable || c.header.Get("Retry-After") == "" {
		t.Errorf("%d %v", c.status, c.header)
	}
	first.Close()
	r.awaitTunnels(1)
	r.open(target)

	for range 100 {
		defer must(net.Dial("tcp", r.address)).Close()
	}
	eventually(t, "silent clients are turned away", func() bool { return r.connectionsRefused.Get() > 0 })
}

func TestTunnelsThatADestinationHoldsGiveWay(t *testing.T) {
	for name, leave := range map[string]func(client){
		"after the client's end": func(c client) { c.Close() },
		"by not reading": func(c client) {
			go func() { _, _ = c.Write(make([]byte, 64<<20)) }()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{MaxTunnels: 2})
			target := r.destination(echo)
			healthy := r.open(target)
			leave(r.open(r.destination(func(net.Conn) { <-t.Context().Done() })))
			eventually(t, "there is room", func() bool {
				c := r.ask(connectTo(target))
				if c.status != http.StatusOK {
					c.Close()
				}
				return c.status == http.StatusOK
			})
			if r.awaitTunnels(2); !healthy.echoes() || r.sessions.evicted.Get() != 1 {
				t.Error("the wrong tunnel gave way")
			}
		})
	}
}

func TestAPlainRequestEndsWithItsClient(t *testing.T) {
	r := newRig(t, Config{})
	c := must(net.Dial("tcp", r.address))
	fmt.Fprintf(c, "GET http://%s/ HTTP/1.1\r\n\r\n", r.destination(func(net.Conn) { <-t.Context().Done() }))
	r.awaitTunnels(1)
	c.Close()
	r.awaitTunnels(0)
}

func TestOnlyIdleLinksAreCut(t *testing.T) {
	r := newRig(t, Config{IdleTimeout: time.Second})
	target, silent := r.destination(echo), r.destination(func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	busy, idle, plain := r.open(target), r.open(target), must(net.Dial("tcp", r.address))
	defer plain.Close()
	fmt.Fprintf(plain, "GET http://%s/ HTTP/1.1\r\nHost: a\r\n\r\n", silent)
	eventually(t, "the idle ones are cut", func() bool { return busy.echoes() && r.sessions.idleCloses.Get() == 2 })
	if r.awaitTunnels(1); idle.echoes() || !busy.echoes() {
		t.Error("the wrong tunnel was cut")
	}
}

func TestASlowReaderSlowsItsSender(t *testing.T) {
	const flood, buffered = 256 << 20, 64 << 20 // far more than the kernel holds for two connections
	for _, request := range []func(string) string{
		func(target string) string { return connectTo(target) },
		func(target string) string { return "GET http://" + target + "/ HTTP/1.1\r\nHost: a\r\n\r\n" },
	} {
		r := newRig(t, Config{})
		var written atomic.Int64
		c := r.ask(request(r.destination(func(conn net.Conn) {
			if !strings.HasPrefix(request(""), "CONNECT") {
				must(http.ReadRequest(bufio.NewReader(conn)))
			}
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", flood)
			for block := make([]byte, 64<<10); written.Load() < flood; written.Add(64 << 10) {
				if _, err := conn.Write(block); err != nil {
					return
				}
			}
		})))
		eventually(t, "the sender is stuck", func() bool {
			before := written.Load()
			time.Sleep(200 * time.Millisecond)
			return before > 0 && before == written.Load()
		})
		if written.Load() > buffered {
			t.Errorf("%d bytes were taken in", written.Load())
		}
		must(io.CopyN(io.Discard, c.in, buffered+1))
	}
}

func TestAStopLetsTunnelsFinish(t *testing.T) {
	r := newRig(t, Config{DrainTimeout: 2 * testTimeout})
	c, stopped := r.open(r.destination(echo)), make(chan struct{})
	go func() { r.stop(); close(stopped) }()
	time.Sleep(100 * time.Millisecond)
	select {
	case <-stopped:
		t.Error("it did not wait")
	default:
	}
	if !c.echoes() {
		t.Error("the tunnel was cut")
	}
	c.Close()
	<-stopped

	r = newRig(t, Config{DrainTimeout: time.Millisecond})
	c = r.open(r.destination(echo))
	if r.stop(); c.echoes() {
		t.Error("the tunnel outlived the proxy")
	}
}
