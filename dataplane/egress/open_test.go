package egress

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// These tests use the pool as a sender with blocking I/O does, against this package's servers and proxies.

func (r *rig) open(t *testing.T, url string, clock *conns.Clock) (*conns.Conn, model.Result) {
	route := r.pool.Identity(model.Target{}).Route(must(r.pool.ParseURL(url)), "")
	return r.pool.Open(t.Context(), &route, "tenant", clock)
}

func startClock(timeout time.Duration) *conns.Clock {
	return &conns.Clock{Started: time.Now(), Timeout: timeout}
}

func TestOpenWaitsForAHandshakeSlotOffTheClock(t *testing.T) {
	const timeout = time.Second
	r := newRig(t, conns.Config{MaxHandshakes: 1})
	s := r.serve(r.secure(), always(ok))
	r.pool.Handshakes.Force("another", 1)
	go func() {
		eventually(t, "it has connected", func() bool { return s.accepted.Load() == 1 })
		time.Sleep(timeout + timeout/5)
		r.pool.Handshakes.Release("another", 1)
	}()
	clock := startClock(timeout)
	started := clock.Started
	opened, failed := r.open(t, s.url, clock)
	if opened == nil || clock.Started.Sub(started) < timeout || r.handshakes("full") != 1 {
		t.Fatalf("got %+v, %+v", opened, failed)
	}
	must(opened.Write([]byte("GET / HTTP/1.1\r\nHost: h\r\n\r\n")))
	if must(opened.Read(make([]byte, 1))); r.pool.Handshakes.Used() != 0 {
		t.Error("reading took a slot")
	}
}

func TestAConnectionTellsOfACertificateNearItsEnd(t *testing.T) {
	certificate, roots := issue(nil, host, -1000*time.Hour, time.Hour), x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	r := newRig(t, conns.Config{Roots: roots})
	opened, failed := r.open(t, r.serve(&tls.Config{Certificates: []tls.Certificate{*certificate}}, always(ok)).url, startClock(testTimeout))
	if opened == nil {
		t.Fatalf("got %+v", failed)
	}
	if got := opened.Complete(model.Result{StatusCode: 200}).CertificateExpires; got != model.MillisOf(certificate.Leaf.NotAfter) {
		t.Errorf("it expires at %v", got)
	}
}

func TestOpenDoesTLSThroughAProxy(t *testing.T) {
	bothProxies(t, func(t *testing.T, p dial.Proxy) {
		r := behind(t, p)
		opened, failed := r.open(t, r.serve(r.secure(), always(ok)).url, startClock(testTimeout))
		if opened == nil {
			t.Fatalf("got %+v", failed)
		}
		must(opened.Write([]byte("GET / HTTP/1.1\r\nHost: h\r\n\r\n")))
		if status := must(peekStatus(bufio.NewReader(opened))); status != 200 {
			t.Errorf("got %d", status)
		}
	})
}

// A server of HTTP/2 without TLS speaks first, so its words may come with the proxy's answer.
func TestWhatComesWithAProxysAnswerIsTheServers(t *testing.T) {
	for _, greeting := range []string{"SSH-2.0\r\n", strings.Repeat("longer than one read ", 100)} {
		p, _ := otherProxy(newRig(t, conns.Config{}), "HTTP/1.1 200 OK\r\n\r\n"+greeting)
		r := behind(t, p)
		opened, failed := r.open(t, "http://"+host, startClock(testTimeout))
		if opened == nil {
			t.Fatalf("got %+v", failed)
		}
		if got := must(io.ReadAll(iotest.OneByteReader(opened))); string(got) != greeting {
			t.Errorf("read %q", got)
		}

		_, failed = r.open(t, "https://"+host, startClock(testTimeout))
		expectFault(t, failed, model.FaultTLS, "does not speak TLS")
		expectFault(t, r.post("https://"+host), model.FaultTLS, "does not speak TLS")
		expectFault(t, r.post("http://"+host), model.FaultProtocol, "not HTTP")
	}
}
