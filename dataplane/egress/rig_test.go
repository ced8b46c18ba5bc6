package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"go.uber.org/goleak"

	"hooklane/internal/certs"
	"hooklane/internal/model"
	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

const (
	testTimeout = 30 * time.Second
	secret      = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	host        = "hooks.example"
	ok          = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // as in the product, where the HTTP/2 client's remarks on hostile servers are only for debugging
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/cloudwego/netpoll.(*defaultPoll).Wait"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rig is a client with a DNS server and an authority of its own. Every name
// points to 127.0.0.1. Of loopback, the guard refuses 127.0.0.2 alone.
type rig struct {
	*Client
	t         testing.TB
	metrics   *metrics.Set
	resolver  *resolver.Resolver
	dns       *dnstest.Server
	authority *certs.Authority
	intercept atomic.Pointer[func(context.Context, netip.AddrPort) error]
}

func newRig(t testing.TB, cfg conns.Config) *rig {
	cfg.AllowHTTP = true
	return newStrictRig(t, cfg)
}

// newStrictRig allows plain HTTP only if cfg does.
func newStrictRig(t testing.TB, cfg conns.Config) *rig {
	r := &rig{t: t, dns: must(dnstest.Start()), authority: must(certs.NewAuthority())}
	t.Cleanup(r.dns.Close)
	r.dns.Set("*", loopback)
	guard := resolver.NewGuard(
		[]netip.Prefix{netip.MustParsePrefix("127.0.0.0/29"), netip.MustParsePrefix("::1/128")},
		[]netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")})
	cfg.Dial.Resolver = must(resolver.New(resolver.Config{Servers: []netip.AddrPort{r.dns.Addr()}, Guard: guard}))
	t.Cleanup(cfg.Dial.Resolver.Close)
	cfg.Roots, cfg.Metrics = cmp.Or(cfg.Roots, r.authority.Pool()), cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Dial.Timeout = cmp.Or(cfg.Dial.Timeout, testTimeout)
	r.metrics, r.resolver = cfg.Metrics, cfg.Dial.Resolver
	cfg.Dial.Intercept = func(ctx context.Context, to netip.AddrPort) error {
		if intercept := r.intercept.Load(); intercept != nil {
			return (*intercept)(ctx, to)
		}
		return nil
	}
	r.Client = must(New(must(conns.New(cfg)), Config{BodyTimeout: testTimeout, Metrics: cfg.Metrics}))
	t.Cleanup(r.pool.Close)
	return r
}

// bothSchemes runs a test over plain HTTP and over TLS.
func bothSchemes(t *testing.T, cfg conns.Config, test func(t *testing.T, r *rig, secure *tls.Config)) {
	t.Run("http", func(t *testing.T) { test(t, newRig(t, cfg), nil) })
	t.Run("https", func(t *testing.T) {
		r := newRig(t, cfg)
		test(t, r, r.secure())
	})
}

func (r *rig) secure() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{must(r.authority.Issue(host, "*."+host, "xn--bcher-kva.example", "127.0.0.1"))}}
}

func (r *rig) target(url string, timeout time.Duration) *Target {
	return must(r.Prepare(model.Target{URL: url, Signing: model.Signing{Secret: secret}}, timeout))
}

type results chan model.Result

func (c results) Report(r model.Result) { c <- r }

func (c results) next(t testing.TB) model.Result {
	t.Helper()
	select {
	case r := <-c:
		return r
	case <-time.After(testTimeout):
		t.Fatal("no report")
		return model.Result{}
	}
}

func (r *rig) start(target *Target, body []byte) results {
	done := make(results, 1)
	r.Send(Request{Target: target, EventID: "evt_1", Attempt: 1, Body: body}, done)
	return done
}

func (r *rig) post(url string) model.Result {
	r.t.Helper()
	return r.start(r.target(url, 2*testTimeout), []byte(`{}`)).next(r.t)
}

func (r *rig) expect(url string, status int) model.Result {
	r.t.Helper()
	got := r.post(url)
	if got.StatusCode != status || got.Fault != "" || got.LocalFault {
		r.t.Fatalf("got %+v, want status %d", got, status)
	}
	return got
}

func (r *rig) dials() uint64 {
	return r.metrics.GetOrCreateCounter("hooklane_egress_dials_total").Get()
}

func (r *rig) handshakes(kind string) uint64 {
	return r.metrics.GetOrCreateCounter(`hooklane_egress_handshakes_total{kind="` + kind + `"}`).Get()
}

func (r *rig) connsIn(state string) int {
	return int(r.metrics.GetOrCreateGauge(`hooklane_egress_connections{state="`+state+`"}`, nil).Get())
}

func (r *rig) openConns() int { return r.connsIn("busy") + r.connsIn("idle") }

// server is a receiver whose every byte the test writes.
type server struct {
	port     int
	url      string
	accepted atomic.Int32
}

// peer is the server's end of one connection.
type peer struct {
	net.Conn
	tcp    *net.TCPConn
	in     *bufio.Reader
	number int             // from 1, in the order accepted
	over   <-chan struct{} // closed when the test ends
}

// serve runs script on each connection, and then closes it.
func (r *rig) serve(secure *tls.Config, script func(*peer)) *server {
	return r.serveOn(must(net.Listen("tcp", "127.0.0.1:0")), secure, script)
}

func (r *rig) serveOn(l net.Listener, secure *tls.Config, script func(*peer)) *server {
	s := &server{port: l.Addr().(*net.TCPAddr).Port}
	s.url = fmt.Sprintf("http://%s:%d", host, s.port)
	if secure != nil {
		s.url = s.https(host)
	}
	var running sync.WaitGroup
	over := make(chan struct{})
	running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			p := &peer{Conn: conn, tcp: conn.(*net.TCPConn), number: int(s.accepted.Add(1)), over: over}
			if secure != nil {
				p.Conn = tls.Server(conn, secure)
			}
			p.in = bufio.NewReader(p.Conn)
			running.Go(func() {
				defer p.Close()
				script(p)
			})
		}
	})
	r.t.Cleanup(func() {
		r.pool.Close()
		l.Close()
		close(over)
		running.Wait()
	})
	return s
}

func (s *server) https(name string) string { return fmt.Sprintf("https://%s:%d", name, s.port) }

func (s *server) expectConns(t testing.TB, want int32) {
	t.Helper()
	if got := s.accepted.Load(); got != want {
		t.Errorf("the server accepted %d connections, want %d", got, want)
	}
}

// request reads a whole request. It returns nil at the end of the connection.
func (p *peer) request() (*http.Request, []byte) {
	req, err := http.ReadRequest(p.in)
	if err != nil {
		return nil, nil
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, nil
	}
	return req, body
}

func (p *peer) asked() bool {
	req, _ := p.request()
	return req != nil
}

// say writes each part on its own, with time for it to arrive alone.
func (p *peer) say(parts ...string) bool {
	for i, part := range parts {
		if i > 0 {
			time.Sleep(time.Millisecond)
		}
		if _, err := io.WriteString(p, part); err != nil {
			return false
		}
	}
	return true
}

func (p *peer) reset() {
	_ = p.tcp.SetLinger(0)
	p.tcp.Close()
}

func (p *peer) hang() { <-p.over }

// always answers every request with the same parts.
func always(parts ...string) func(*peer) {
	return func(p *peer) {
		for p.asked() {
			p.say(parts...)
		}
	}
}
