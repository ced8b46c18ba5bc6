package farm

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	alpnHTTP1, alpnHTTP2 = "http/1.1", "h2"
	// maxStreams is the default of nginx, and the limit of AWS's load balancer.
	maxStreams   = 128
	http1Refusal = "HTTP/1.1 505 HTTP Version Not Supported\r\n" + answerEnd
)

// handOver is a listener for the connections that have chosen HTTP/2.
type handOver struct {
	net.Listener // for its address
	conns        chan net.Conn
	ended        <-chan struct{}
}

func (h handOver) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.ended:
		return nil, net.ErrClosed
	}
}

type usedKey struct{}

// serveHTTP2 answers until ctx ends. Of a Behaviour, it follows only the delay and the failures.
func (s *server) serveHTTP2(ctx context.Context, listener net.Listener) {
	server := &http.Server{
		Handler: http.HandlerFunc(s.receiveHTTP2), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, usedKey{}, new(atomic.Bool))
		},
	}
	defer server.Close()
	_ = server.Serve(handOver{listener, s.http2Conns, ctx.Done()}) // its only error is the end
}

func (s *server) receiveHTTP2(w http.ResponseWriter, req *http.Request) {
	body := make([]byte, min(max(0, req.ContentLength), maxBodyBytes))
	if _, err := io.ReadFull(req.Body, body); err != nil {
		return
	}
	header := func(name string) []byte { return []byte(req.Header.Get(name)) }
	r, e := s.decide(&webhook{
		endpoint: numberBetween([]byte(req.URL.Path), pathPrefix, ' '), host: numberBetween([]byte(req.Host), "e", '.'),
		attempt: number(header("Webhook-Attempt")), id: header("Webhook-Id"), timestamp: header("Webhook-Timestamp"),
		signature: header("Webhook-Signature"), body: body,
	}, new(verifier))
	r.First, r.Resumed = !req.Context().Value(usedKey{}).(*atomic.Bool).Swap(true), req.TLS.DidResume
	s.record(r)
	time.Sleep(e.behaviour.Delay)
	w.WriteHeader(max(http.StatusOK, int(r.Status)))
}
