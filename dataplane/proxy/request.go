package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	headTimeout  = 10 * time.Second
	maxHeadBytes = 32 << 10
	lingerFor    = 500 * time.Millisecond
)

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// serve reads a client's one request, and deals with it.
func (s *Server) serve(ctx context.Context, client net.Conn) {
	_ = client.SetDeadline(time.Now().Add(headTimeout)) // here and below, it fails only if the connection is closed
	limited, in := &io.LimitedReader{R: client, N: maxHeadBytes}, readers.Get().(*bufio.Reader)
	in.Reset(limited)
	defer readers.Put(in)
	defer in.Reset(nil)
	r := s.readRequest(ctx, client, in)
	if r == nil {
		closeGracefully(client)
		return
	}
	limited.N = math.MaxInt64

	began := time.Now()
	var d decision
	d.refusal = s.decide(context.WithoutCancel(ctx), r, &d)
	s.record(ctx, r, &d, time.Since(began))
	_ = client.SetDeadline(time.Time{})
	switch {
	case d.refusal != nil:
		d.refusal.write(client)
		closeGracefully(client)
	case r.Method == http.MethodConnect:
		early, _ := in.Peek(in.Buffered())
		s.tunnel(client, early, d.conn)
	default:
		s.forward(client, r, d.conn)
	}
}

// readRequest returns nil if there is nothing to decide.
func (s *Server) readRequest(ctx context.Context, client net.Conn, in *bufio.Reader) *http.Request {
	logDenial := func(reason string) {
		s.denied.Inc()
		s.cfg.Logger.InfoContext(ctx, "denied", "from", client.RemoteAddr().String(), "reason", reason)
	}
	secured, isTLS := client.(*tls.Conn)
	if _, err := in.Peek(1); err != nil {
		if isTLS && err != io.EOF && !secured.ConnectionState().HandshakeComplete { // a bare EOF is a port check
			logDenial(err.Error())
		}
		return nil
	}
	r, err := http.ReadRequest(in)
	switch {
	case err != nil: // whose text may quote the request
		why := malformed("the request is not HTTP/1.1, or its head is too large or too slow")
		logDenial(why.message)
		why.write(client)
		return nil
	case r.Method == http.MethodOptions && r.RequestURI == "*": // a node asks whether the proxy works
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		return nil
	}
	r.RemoteAddr = client.RemoteAddr().String()
	if isTLS {
		r.TLS = new(secured.ConnectionState())
	}
	return r
}

// closeGracefully reads on for a moment, since closing with bytes unread would reset the connection, and lose the answer.
func closeGracefully(client net.Conn) {
	closeWrite(client)
	socket := socketOf(client)
	_ = socket.SetReadDeadline(time.Now().Add(lingerFor))
	_, _ = io.Copy(io.Discard, socket)
	socket.Close()
}
