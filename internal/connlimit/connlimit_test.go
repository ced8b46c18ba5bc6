package connlimit_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/connlimit"
)

const limit = 16

type server struct {
	t       *testing.T
	address string
	set     *metrics.Set
}

// newServer takes a request's path for its party. With a query, the call lasts until the test ends.
func newServer(t *testing.T) *server {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{t: t, address: inner.Addr().String(), set: metrics.NewSet()}
	h := &http.Server{ConnContext: connlimit.ConnContext, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer connlimit.Claim(r.Context(), r.URL.Path)()
		if r.URL.RawQuery != "" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})}
	go h.Serve(connlimit.Listen(inner, limit, s.set, "test")) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { _ = h.Close() })
	return s
}

func (s *server) dial() net.Conn {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func answers(conn net.Conn, path string) bool {
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it is empty, or never ends
	return err == nil && response.StatusCode == http.StatusOK
}

func (s *server) call(path string) net.Conn {
	s.t.Helper()
	conn := s.dial()
	if !answers(conn, path) {
		s.t.Fatalf("a new connection for %s got no answer", path)
	}
	return conn
}

func (s *server) open() float64 {
	return s.set.GetOrCreateGauge(`hooklane_listener_connections{listener="test"}`, nil).Get()
}

func TestStrangersMakeWayOldestFirst(t *testing.T) {
	s := newServer(t)
	known := s.call("/a")
	first := s.dial()
	for range 5 * limit {
		s.dial()
	}
	s.call("/b")
	if answers(first, "/c") || !answers(known, "/a") || s.open() > limit {
		t.Errorf("the wrong connection was closed, or %v are too many", s.open())
	}
}

func TestThePartyWithTheMostMakesWay(t *testing.T) {
	s := newServer(t)
	small, first := s.call("/small"), s.call("/large")
	for range 5 * limit {
		s.call("/large")
	}
	if answers(first, "/large") || !answers(small, "/small") {
		t.Error("the wrong connection was closed")
	}
}

func TestACallIsNeverCutOff(t *testing.T) {
	s := newServer(t)
	for range limit {
		s.call("/a?hold")
	}
	if answers(s.dial(), "/b") || s.open() != limit {
		t.Errorf("a connection past the limit was served, with %v open", s.open())
	}
}
