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
)

func (r *rig) borrow(t *testing.T, url string, timeout time.Duration) (*Loan, model.Result) {
	loan, failed := r.Lender(model.Target{}).Open(t.Context(), time.Now().Add(timeout), must(r.ParseURL(url)), "")
	if loan != nil {
		t.Cleanup(func() { loan.Close() })
	}
	return loan, failed
}

func TestALoanWaitsForAHandshakeSlotOffTheClock(t *testing.T) {
	const timeout = time.Second
	r := newRig(t, Config{MaxHandshakes: 1})
	s := r.serve(r.secure(), always(ok))
	r.cpu.Force("another", 1)
	go func() {
		eventually(t, "it has connected", func() bool { return s.accepted.Load() == 1 })
		time.Sleep(timeout + timeout/5)
		r.cpu.Release("another", 1)
	}()
	loan, failed := r.borrow(t, s.url, timeout)
	if loan == nil || loan.Waited < timeout || r.count.fullHandshakes.Get() != 1 {
		t.Fatalf("got %+v, %+v", loan, failed)
	}
	must(loan.Write([]byte("GET / HTTP/1.1\r\nHost: h\r\n\r\n")))
	if must(loan.Read(make([]byte, 1))); r.cpu.Used() != 0 {
		t.Error("reading took a slot")
	}
}

func TestALoanTellsOfACertificateNearItsEnd(t *testing.T) {
	certificate, roots := issue(nil, host, -1000*time.Hour, time.Hour), x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	r := newRig(t, Config{Roots: roots})
	loan, failed := r.borrow(t, r.serve(&tls.Config{Certificates: []tls.Certificate{*certificate}}, always(ok)).url, testTimeout)
	if loan == nil {
		t.Fatalf("got %+v", failed)
	}
	if got := loan.Blame(model.Result{StatusCode: 200}).CertificateExpires; got != model.MillisOf(certificate.Leaf.NotAfter) {
		t.Errorf("it expires at %v", got)
	}
}

func TestALoanShakesHandsThroughAProxy(t *testing.T) {
	bothProxies(t, func(t *testing.T, p dial.Proxy) {
		r := behind(t, p)
		loan, failed := r.borrow(t, r.serve(r.secure(), always(ok)).url, testTimeout)
		if loan == nil {
			t.Fatalf("got %+v", failed)
		}
		must(loan.Write([]byte("GET / HTTP/1.1\r\nHost: h\r\n\r\n")))
		if status := must(peekStatus(bufio.NewReader(loan))); status != 200 {
			t.Errorf("got %d", status)
		}
	})
}

// A server of HTTP/2 without TLS speaks first, so its words may come with the proxy's answer.
func TestWhatComesWithAProxysAnswerIsTheServers(t *testing.T) {
	for _, greeting := range []string{"SSH-2.0\r\n", strings.Repeat("longer than one read ", 100)} {
		p, _ := otherProxy(newRig(t, Config{}), "HTTP/1.1 200 OK\r\n\r\n"+greeting)
		r := behind(t, p)
		loan, failed := r.borrow(t, "http://"+host, testTimeout)
		if loan == nil {
			t.Fatalf("got %+v", failed)
		}
		if got := must(io.ReadAll(iotest.OneByteReader(loan))); string(got) != greeting {
			t.Errorf("read %q", got)
		}

		_, failed = r.borrow(t, "https://"+host, testTimeout)
		expectFault(t, failed, model.FaultTLS, "does not speak TLS")
		expectFault(t, r.post("https://"+host), model.FaultTLS, "does not speak TLS")
		expectFault(t, r.post("http://"+host), model.FaultProtocol, "not HTTP")
	}
}
