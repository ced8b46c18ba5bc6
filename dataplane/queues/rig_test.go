package queues

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.uber.org/goleak"

	"hooklane/internal/certs"
	"hooklane/internal/model"
	"hooklane/internal/testutil/dnstest"
	"hooklane/internal/testutil/need"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

const (
	testTimeout = time.Minute
	secret      = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	host        = "queue.example"

	// awkward would not survive being decoded and encoded again.
	awkward = `{"z":9007199254740993, "p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é 😀` + "\u2028" + `","d":"x\/y","s":"x\u0000y"}` + "\r\n"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/cloudwego/netpoll.(*defaultPoll).Wait"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rig is a sender with a DNS server and an authority of its own. Every name points to 127.0.0.1, the one address allowed.
type rig struct {
	*Sender
	t         *testing.T
	dns       *dnstest.Server
	authority *certs.Authority
	accepted  atomic.Int32 // connections, by its servers
	open      atomic.Int32
}

func newRig(t *testing.T, cfg conns.Config) *rig {
	r := &rig{t: t, dns: must(dnstest.Start()), authority: must(certs.NewAuthority())}
	t.Cleanup(r.dns.Close)
	r.dns.Set("*", netip.MustParseAddr("127.0.0.1"))
	guard := resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, nil)
	cfg.Dial.Resolver = must(resolver.New(resolver.Config{Servers: []netip.AddrPort{r.dns.Addr()}, Guard: guard}))
	t.Cleanup(cfg.Dial.Resolver.Close)
	cfg.Roots, cfg.AllowHTTP, cfg.Dial.Timeout = r.authority.Pool(), true, testTimeout
	r.Sender = New(must(conns.New(cfg)), "Hooklane")
	t.Cleanup(r.pool.Close)
	return r
}

func (r *rig) target(d model.Destination) *Target { return r.prepare(model.Target{Destination: &d}, 0) }

func (r *rig) prepare(t model.Target, timeout time.Duration) *Target {
	t.Secret = secret
	return must(r.Prepare(t, cmp.Or(timeout, testTimeout)))
}

func delivery(id, body string) *model.Delivery {
	return &model.Delivery{Origin: model.OriginEvent, Tenant: "m_42", Endpoint: "we_1", EventID: id, EventType: "order.paid", Body: []byte(body)}
}

func keyed(id, key string) *model.Delivery {
	d := delivery(id, "{}")
	d.Key = key
	return d
}

type results chan model.Result

func (c results) Report(r model.Result) { c <- r }

func (r *rig) start(to *Target, d *model.Delivery) results {
	done := make(results, 1)
	r.Send(context.Background(), to, d, 3, done)
	return done
}

// startAlone gives the attempt a request of its own.
func (r *rig) startAlone(to *Target, d *model.Delivery) results {
	done := make(results, 1)
	own, cancel := context.WithCancel(r.t.Context())
	r.t.Cleanup(cancel)
	r.Send(own, to, d, 3, done)
	return done
}

// together sends deliveries in one batch, and returns their results in order.
func (r *rig) together(to *Target, deliveries ...*model.Delivery) (all []model.Result) {
	b := &batch{sender: r.Sender, to: to, ctx: r.t.Context(), clock: conns.Clock{Started: time.Now(), Timeout: to.timeout}}
	for _, d := range deliveries {
		b.messages = append(b.messages, &message{Delivery: *d, number: 3, reporter: make(results, 1)})
	}
	b.send()
	for _, m := range b.messages {
		all = append(all, <-m.reporter.(results))
	}
	return all
}

// verdict is a status or a fault, and words of the message.
type verdict struct {
	status int
	fault  model.Fault
	words  string
}

var (
	delivered = verdict{status: http.StatusOK}
	blocked   = verdict{fault: model.FaultBlocked, words: "destination not allowed"}
)

func (v verdict) check(t *testing.T, got model.Result) model.Result {
	t.Helper()
	if got.StatusCode != v.status || got.Fault != v.fault || !strings.Contains(got.Message, v.words) || got.LocalFault || got.StartedAt.IsZero() {
		t.Fatalf("got %+v, want %+v", got, v)
	}
	return got
}

func (r *rig) expect(to *Target, d *model.Delivery, want verdict) model.Result {
	r.t.Helper()
	return want.check(r.t, <-r.start(to, d))
}

// checkMessage does what a consumer would, with the official library.
func checkMessage(t *testing.T, d *model.Delivery, body []byte, attributes map[string]string) {
	t.Helper()
	headers := http.Header{}
	for name, value := range attributes {
		headers.Set(name, value)
	}
	if err := must(webhooks.NewWebhook(secret)).Verify(body, headers); err != nil || string(body) != string(d.Body) {
		t.Errorf("got %q: %v", body, err)
	}
	for name, want := range map[string]string{
		"webhook-id": d.EventID, "webhook-attempt": "3", "webhook-event-type": d.EventType, "content-type": cmp.Or(d.ContentType, "application/json"), model.NoticeHeader: d.Notice,
	} {
		if attributes[name] != want {
			t.Errorf("%s is %q, not %q", name, attributes[name], want)
		}
	}
}

// serve returns the URL of a server that speaks HTTP/1.1 and HTTP/2 over TLS.
func (r *rig) serve(handle http.HandlerFunc) (string, *httptest.Server) {
	server := httptest.NewUnstartedServer(handle)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(r.authority.Issue(host))}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			r.accepted.Add(1)
			r.open.Add(1)
		case http.StateClosed:
			r.open.Add(-1)
		}
	}
	server.StartTLS()
	r.t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", host, 1), server
}

// listen returns the address of a server that gives each connection to talk.
func (r *rig) listen(run func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var talking sync.WaitGroup
	talking.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.accepted.Add(1)
			talking.Go(func() {
				defer conn.Close()
				run(conn)
			})
		}
	})
	r.t.Cleanup(func() {
		r.pool.Close()
		listener.Close()
		talking.Wait()
	})
	return listener.Addr().String()
}

// forbidden returns a port on 127.0.0.2, also known as inside.example, that must get no connection.
func (r *rig) forbidden() (port int) {
	address := netip.MustParseAddr("127.0.0.2")
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address.AsSlice()})
	if err != nil {
		need.Missing(r.t, "this test needs the loopback address 127.0.0.2")
	}
	r.dns.Set("inside.example", address)
	r.t.Cleanup(func() {
		defer listener.Close()
		_ = listener.SetDeadline(time.Now().Add(50 * time.Millisecond))
		if _, err := listener.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			r.t.Errorf("the forbidden address got a connection (%v)", err)
		}
	})
	return listener.Addr().(*net.TCPAddr).Port
}
