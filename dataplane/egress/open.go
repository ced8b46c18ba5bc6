package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

// open makes a new connection and sends the attempt on it. It blocks.
func (c *Client) open(a webhookAttempt) {
	conn, via, failed := c.connect(&a)
	if conn != nil && conn.start(a) {
		return
	}
	c.mu.Lock()
	c.busy--
	if c.closed {
		failed = shuttingDown()
	}
	c.mu.Unlock()
	c.reportThrough(via, a, failed, time.Now())
}

// connect returns a connection that is ready for a request, or else why not.
func (c *Client) connect(a *webhookAttempt) (*conn, dial.Via, model.Result) {
	ctx, abort := context.WithCancel(c.ctx)
	defer abort()
	if a.Abort != nil {
		defer context.AfterFunc(a.Abort, abort)()
	}
	dialling, cancel := context.WithDeadline(ctx, a.deadline())
	defer cancel()
	o := a.Target.origin
	dialled, err := c.dialer.Dial(dialling, o.host, o.port)
	if err != nil {
		return nil, dial.Via{}, c.dialFailure(o, err)
	}
	defer dialled.TCP.Close() // netpoll gets a descriptor of its own

	conn, failed := c.establish(ctx, a, dialled)
	if conn == nil {
		dialled.Demote()
	}
	return conn, dialled.Via, failed
}

// establish shakes hands if the origin has TLS, and moves the socket to netpoll.
func (c *Client) establish(ctx context.Context, a *webhookAttempt, dialled *dial.Conn) (_ *conn, failed model.Result) {
	if o := a.Target.origin; dialled.SpokeFirst && !o.tls { // with TLS, the handshake reads it
		return nil, responseFailure(o, errNotHTTP)
	}
	conn := &conn{
		client: c, origin: a.Target.origin, egressIP: dialled.EgressIP, via: dialled.Via,
		retireAt: c.retirement(),
	}
	beneath := dialled.Over(&conn.socket)
	if conn.stream = beneath; conn.origin.tls {
		config, err := a.Target.identity.config(conn.origin.host)
		if err != nil {
			return nil, failure(model.FaultTLS, "%v", err)
		}
		conn.tls = tls.Client(&wire{beneath, &conn.socket}, config)
		conn.stream = conn.tls
		h := &handshake{TCPConn: dialled.TCP, client: c, tenant: a.Tenant, ctx: ctx, deadline: a.deadline()}
		conn.socket.Conn = h
		failed = h.shake(conn.tls, conn.origin)
		if a.started = a.started.Add(h.waited); failed.Fault != "" {
			failed.EgressIP = conn.egressIP
			return nil, failed
		}
		conn.expiring = nearEnd(conn.tls.ConnectionState().PeerCertificates[0], time.Now())
	}
	if err := conn.socket.attach(dialled.TCP); err != nil {
		c.cfg.Logger.Debug("no descriptor for a connection", "error", err)
		return nil, c.dialFailure(conn.origin, dial.ErrExhausted)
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
