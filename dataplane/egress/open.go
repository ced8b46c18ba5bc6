package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"math/rand/v2"
	"net"
	"time"

	"hooklane/internal/model"
)

// open makes a new connection and sends the attempt on it. It blocks.
func (c *Client) open(a attempt) {
	conn, failed := c.connect(&a)
	if conn != nil && conn.start(a) {
		return
	}
	c.mu.Lock()
	c.busy--
	if c.closed {
		failed = shuttingDown()
	}
	c.mu.Unlock()
	a.report(failed, time.Now())
}

// connect returns a connection that is ready for a request, or else why not.
func (c *Client) connect(a *attempt) (*conn, model.Result) {
	ctx, cancel := context.WithDeadline(c.ctx, a.deadline())
	defer cancel()
	o := a.Target.origin
	addrs, err := c.cfg.Resolver.Resolve(ctx, o.host)
	if err != nil {
		return nil, resolveFailure(err)
	}
	c.count.dials.Inc()
	tcp, index, err := c.dialer.dial(ctx, o, addrs)
	if err != nil {
		return nil, c.dialFailure(o, err)
	}
	defer tcp.Close() // netpoll gets a descriptor of its own

	conn, failed := c.establish(a, tcp)
	if len(addrs) > 1 {
		if conn == nil {
			index = (index + 1) % len(addrs) // it accepts connections, but does not work
		}
		c.dialer.prefer(o, addrs[index])
	}
	return conn, failed
}

// establish shakes hands if the origin has TLS, and moves the socket to netpoll.
func (c *Client) establish(a *attempt, tcp *net.TCPConn) (_ *conn, failed model.Result) {
	conn := &conn{
		client:   c,
		origin:   a.Target.origin,
		local:    tcp.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(),
		retireAt: time.Now().Add(c.cfg.MaxAge - rand.N(c.cfg.MaxAge/5+1)),
	}
	conn.stream = &conn.socket
	if conn.origin.tls {
		conn.tls = tls.Client(&conn.socket, c.tlsConfig(conn.origin))
		conn.stream = conn.tls
		if failed = c.shakeHands(a, conn, tcp); failed.Fault != "" {
			failed.EgressIP = conn.local
			return nil, failed
		}
		conn.expiring = nearEnd(conn.tls.ConnectionState().PeerCertificates[0], time.Now())
	}
	if err := conn.socket.attach(tcp, conn.origin.tls); err != nil {
		return nil, c.exhaustion(err)
	}
	return conn, failed
}

// nearEnd returns when a certificate expires, if its renewal is overdue: it has under
// 14 days left, and under a sixth of its life, since some are made to last only days.
func nearEnd(leaf *x509.Certificate, now time.Time) model.Millis {
	if leaf.NotAfter.Sub(now) > min(14*24*time.Hour, leaf.NotAfter.Sub(leaf.NotBefore)/6) {
		return 0
	}
	return model.MillisOf(leaf.NotAfter)
}

func (c *Client) tlsConfig(o origin) *tls.Config {
	return &tls.Config{
		ServerName:         o.host, // also the key of its session
		RootCAs:            c.cfg.Roots,
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: c.sessions,
		Renegotiation:      tls.RenegotiateOnceAsClient, // IIS and Azure ask after the request

		DynamicRecordSizingDisabled: true, // or a 2 KB request is two records and two writes
	}
}
