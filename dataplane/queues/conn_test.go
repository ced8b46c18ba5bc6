package queues

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/dial"
	"hooklane/dataplane/egress"
	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// eachType runs a test for each type of destination. at returns one whose server is at host:port, in plain text.
func eachType(t *testing.T, test func(t *testing.T, r *rig, at func(address string) model.Destination)) {
	topic, _ := newTopic(t, "")
	for name, at := range map[string]func(string) model.Destination{
		"kafka":       brokerAt,
		"sqs":         func(address string) model.Destination { return queueAt("http://" + address + "/1/q") },
		"eventbridge": func(address string) model.Destination { return busAt("http://" + address) },
		"pubsub":      func(address string) model.Destination { topic.ServiceURL = "http://" + address; return topic },
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, conns.Config{}), at) })
	}
}

func TestAForbiddenAddressGetsNoConnection(t *testing.T) {
	eachType(t, func(_ *testing.T, r *rig, at func(string) model.Destination) {
		port := r.forbidden()
		for _, host := range []string{"inside.example", "127.0.0.2"} {
			r.expect(r.target(at(fmt.Sprint(host, ":", port))), delivery("evt_1", "{}"), blocked)
		}
	})
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestServersThatMisbehave(t *testing.T) {
	eachType(t, func(_ *testing.T, r *rig, at func(string) model.Destination) {
		d := delivery("evt_1", "{}")
		r.expect(r.prepare(model.Target{Destination: new(at(r.listen(silent)))}, 200*time.Millisecond), d, verdict{fault: model.FaultTimeout})
		r.expect(r.target(at(r.listen(func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) }))), d, verdict{fault: model.FaultReset, words: "without an answer"})
		r.expect(r.target(at(r.listen(func(conn net.Conn) {
			_, err := conn.Read(make([]byte, 1))
			for flood := []byte(strings.Repeat("no end in sight ", 1000)); err == nil; {
				_, err = conn.Write(flood)
			}
		}))), d, verdict{fault: model.FaultProtocol})
	})
}

func TestCloseEndsAttemptsAsALocalFault(t *testing.T) {
	eachType(t, func(t *testing.T, r *rig, at func(string) model.Destination) {
		to := r.target(at(r.listen(silent)))
		during := r.start(to, delivery("evt_1", "{}"))
		eventually(t, "it has connected", func() bool { return r.accepted.Load() == 1 })
		r.pool.Close()
		for _, done := range []results{during, r.start(to, delivery("evt_2", "{}"))} {
			if len(done) != 1 || !(<-done).LocalFault {
				t.Error("an attempt was not reported as a local fault")
			}
		}
	})
}

// takesAll answers as SQS or as Pub/Sub.
func takesAll(w http.ResponseWriter, req *http.Request) {
	if _, _ = io.Copy(io.Discard, req.Body); req.ProtoMajor == 2 {
		published(w)
	} else {
		_, _ = io.WriteString(w, `{"Successful":[{"Id":"0","MessageId":"1"}]}`)
	}
}

func TestAConnectionIsReusedUntilTheServerClosesIt(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, server := r.serve(takesAll)
	topic, _ := newTopic(t, url)
	for _, d := range []model.Destination{queueAt(url + "/1/q"), topic} {
		r.accepted.Store(0)
		for range 2 {
			for range 3 {
				r.expect(r.target(d), delivery("evt_1", "{}"), delivered)
			}
			server.CloseClientConnections()
		}
		if n := r.accepted.Load(); n != 2 {
			t.Errorf("%s took %d connections", d.Type, n)
		}
	}
}

func TestIdleConnectionsAreLimitedAndNotShared(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 2})
	url, _ := r.serve(takesAll)
	for i := range 5 {
		d := queueAt(url + "/1/q")
		d.Credentials.Secret += fmt.Sprint(i)
		r.expect(r.target(d), delivery("evt_1", "{}"), delivered)
	}
	eventually(t, "two of five are left", func() bool { return r.accepted.Load() == 5 && r.open.Load() == 2 })
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	r := newRig(t, conns.Config{IdleTimeout: 20 * time.Millisecond})
	url, _ := r.serve(takesAll)
	topic, _ := newTopic(t, url)
	for _, d := range []model.Destination{queueAt(url + "/1/q"), topic} {
		r.expect(r.target(d), delivery("evt_1", "{}"), delivered)
	}
	eventually(t, "none is left", func() bool { return r.open.Load() == 0 })
}

func TestOnlyAPublishedAddressSends(t *testing.T) {
	public := netip.MustParseAddr("203.0.113.7") // only a label: it is never dialled or bound
	r := newRig(t, conns.Config{Dial: dial.Config{Sources: []dial.Source{{Local: netip.MustParseAddr("127.0.0.1"), Public: public}}}})
	url, _ := r.serve(takesAll)
	to := r.target(queueAt(url + "/1/q"))
	if got := r.expect(to, delivery("evt_1", "{}"), delivered); got.EgressIP != public {
		t.Errorf("it left from %s", got.EgressIP)
	}
	r.pool.Publish(model.EgressIPs{{IP: public.Next(), Status: model.EgressActive}})
	if got := <-r.start(to, delivery("evt_2", "{}")); !got.LocalFault {
		t.Errorf("the idle connection was used: %+v", got)
	}
}

func TestAHandshakeThatHangs(t *testing.T) {
	r := newRig(t, conns.Config{})
	queue := queueAt("https://" + r.listen(silent) + "/1/q")
	r.expect(r.prepare(model.Target{Destination: &queue}, 200*time.Millisecond), delivery("evt_1", "{}"), verdict{fault: model.FaultTimeout})
	before := r.accepted.Load()
	during := r.start(r.target(queue), delivery("evt_2", "{}"))
	eventually(t, "it has connected", func() bool { return r.accepted.Load() > before })
	if r.pool.Close(); !(<-during).LocalFault {
		t.Error("an attempt that Close ended was not a local fault")
	}
}

func TestAnAbortEndsAnAttemptWhereverItWaits(t *testing.T) {
	for stage, scheme := range map[string]string{"dial": "http", "handshake": "https", "response": "http"} {
		t.Run(stage, func(t *testing.T) {
			reached := make(chan struct{}, 1)
			r := newRig(t, conns.Config{Dial: dial.Config{Intercept: func(ctx context.Context, _ netip.AddrPort) error {
				if stage == "dial" {
					reached <- struct{}{}
					<-ctx.Done()
				}
				return ctx.Err()
			}}, MaxConns: 1})
			address := r.listen(func(conn net.Conn) {
				_, _ = conn.Read(make([]byte, 1))
				reached <- struct{}{}
				silent(conn)
			})
			to, done := r.target(queueAt(scheme+"://"+address+"/1/q")), make(results, 1)
			for range 2 { // the second attempt needs the place in the pool that the first had
				ctx, abort := context.WithCancel(t.Context())
				r.Send(ctx, to, delivery("evt_1", "{}"), 1, done)
				eventually(t, "it waits", func() bool { return len(reached) == 1 })
				<-reached
				abort()
				if got := <-done; got.StatusCode != 0 || got.Fault == "" || got.Duration > testTimeout/2 {
					t.Fatalf("got %+v", got)
				}
			}
			if r.pool.Handshakes.Used() != 0 {
				t.Error("a handshake slot is still held")
			}
		})
	}
}

func TestHandshakesAreThoseOfWebhooks(t *testing.T) {
	set := metrics.NewSet()
	r := newRig(t, conns.Config{Metrics: set})
	url, _ := r.serve(takesAll)
	to := r.target(queueAt(url + "/1/q"))
	r.expect(to, delivery("evt_1", "{}"), delivered)
	if n := set.GetOrCreateCounter(`hooklane_egress_handshakes_total{kind="full"}`).Get(); n != 1 {
		t.Errorf("%d handshakes were counted", n)
	}
}

func TestACertificateMustBeForTheServer(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, _ := r.serve(takesAll)
	r.expect(r.target(queueAt(strings.Replace(url, host, "other.example", 1)+"/1/q")), delivery("evt_1", "{}"), verdict{fault: model.FaultTLS, words: "not for other.example"})
}

func TestAQueueCountsTowardMaxConns(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 1})
	to := r.target(queueAt("http://" + r.listen(silent) + "/1/q"))
	r.start(to, delivery("evt_1", "{}"))
	eventually(t, "it has connected", func() bool { return r.accepted.Load() == 1 })
	if got := <-r.start(to, delivery("evt_2", "{}")); !got.LocalFault || r.accepted.Load() != 1 {
		t.Errorf("got %+v, over %d connections", got, r.accepted.Load())
	}
}

func TestWebhooksAndQueuesEvictEachOthersIdleConnections(t *testing.T) {
	set := metrics.NewSet()
	r := newRig(t, conns.Config{MaxConns: 1, Metrics: set})
	url, _ := r.serve(takesAll)
	client := must(egress.New(r.pool, egress.Config{}))
	webhook := must(client.Prepare(model.Target{URL: url, Signing: model.Signing{Secret: secret}}, testTimeout))
	done := make(results, 1)
	for range 3 {
		r.expect(r.target(queueAt(url+"/1/q")), delivery("evt_1", "{}"), delivered)
		client.Send(egress.Request{Target: webhook, EventID: "evt_1"}, done)
		delivered.check(t, <-done)
	}
	eventually(t, "one of six is left", func() bool { return r.accepted.Load() == 6 && r.open.Load() == 1 })
	for name, want := range map[string]uint64{"hooklane_queue_evictions_total": 3, "hooklane_egress_evictions_total": 2} {
		if got := set.GetOrCreateCounter(name).Get(); got != want {
			t.Errorf("%s is %d, want %d", name, got, want)
		}
	}
}

func TestAQueueWaitsForItsTenantsHandshakeTurn(t *testing.T) {
	r := newRig(t, conns.Config{MaxHandshakes: 1})
	url, _ := r.serve(takesAll)
	d := delivery("evt_1", "{}")
	r.pool.Handshakes.Force("another", 1)
	done := r.start(r.target(queueAt(url+"/1/q")), d)
	eventually(t, "the tenant waits", func() bool { return r.pool.Handshakes.Waiters(d.Tenant) == 1 })
	r.pool.Handshakes.Release("another", 1)
	delivered.check(t, <-done)
}
