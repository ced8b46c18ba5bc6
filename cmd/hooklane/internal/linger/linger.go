// Package linger lets an HTTP client read an answer that came before the end of its request.
//
// Closing a socket that has unread bytes sends a reset. A client that writes its whole body
// before it reads, as Python's urllib does, then reports a broken pipe in place of the 413 or
// the 401. So a connection that is closed during a request first stops writing, and then
// discards what still arrives until the client closes too, or a limit is reached.
package linger

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// Limits bound the discarding. At a limit the connection is closed, and the client may see a reset.
type Limits struct {
	Bytes       int64         // for one connection
	Time        time.Duration // likewise
	Silence     time.Duration // between two reads
	Connections int           // at once
}

// DefaultLimits allow for several times the largest body that the API takes.
func DefaultLimits() Limits {
	return Limits{Bytes: 128 << 20, Time: 30 * time.Second, Silence: 5 * time.Second, Connections: 1024}
}

// Listen returns a listener whose connections linger, if their server's ConnState is [ConnState].
// TLS goes on top of it. Closing it closes those that linger.
func Listen(inner net.Listener, limits Limits, set *metrics.Set) net.Listener {
	l := &listener{
		Listener: inner, limits: limits, slots: make(chan struct{}, limits.Connections),
		cut: set.GetOrCreateCounter("hooklane_api_drains_cut_total"),
	}
	l.open, l.stop = context.WithCancel(context.Background())
	return l
}

type listener struct {
	net.Listener
	limits Limits
	slots  chan struct{} // one for each connection that lingers
	cut    *metrics.Counter
	open   context.Context
	stop   context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(tcpConn); ok {
		return &conn{tcpConn: tcp, listener: l}, err
	}
	return accepted, err
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}

// ConnState is for http.Server. It notes whether a connection is in a request.
func ConnState(c net.Conn, state http.ConnState) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if c, ok := c.(*conn); ok {
		c.inRequest.Store(state == http.StateActive)
	}
}

type tcpConn interface {
	net.Conn
	CloseWrite() error
}

type conn struct {
	tcpConn
	listener  *listener
	inRequest atomic.Bool
	closing   sync.Once
}

// NetConn returns the connection that c wraps.
func (c *conn) NetConn() net.Conn { return c.tcpConn }

// Close does not wait for the lingering.
func (c *conn) Close() (err error) {
	c.closing.Do(func() {
		if !c.inRequest.Load() || c.listener.open.Err() != nil {
			err = c.tcpConn.Close()
			return
		}
		select {
		case c.listener.slots <- struct{}{}:
			go c.linger()
		default:
			c.listener.cut.Inc()
			err = c.tcpConn.Close()
		}
	})
	return err
}

func (c *conn) linger() {
	l := c.listener
	defer func() { <-l.slots }()
	defer c.tcpConn.Close()
	defer context.AfterFunc(l.open, func() { _ = c.tcpConn.Close() })()
	if c.CloseWrite() != nil { // the client has gone
		return
	}
	rest := timedReader{conn: c.tcpConn, silence: l.limits.Silence, end: time.Now().Add(l.limits.Time)}
	if _, err := io.CopyN(io.Discard, rest, l.limits.Bytes); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		l.cut.Inc()
	}
}

// timedReader fails after a silence, and at an end.
type timedReader struct {
	conn    net.Conn
	silence time.Duration
	end     time.Time
}

func (r timedReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(min(r.silence, time.Until(r.end)))); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
