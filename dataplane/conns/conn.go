package conns

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

// Conn is a connection from a Pool. Its reads and writes are plain text, above any TLS.
type Conn struct {
	net.Conn
	Route  Route
	Dialed *dial.Conn // what lies beneath the server's TLS

	// Owner is the user's own wrapper of the connection, which it gets back from Take.
	Owner net.Conn
	// Renegotiating is set when TLS starts another handshake, which needs reads that block. The user clears it.
	Renegotiating atomic.Bool
	// OldTLS says that the server speaks TLS 1.2, which lets it start another handshake.
	OldTLS bool
	// Agreed says that the server chose the route's protocol in TLS. Some servers choose none.
	Agreed bool
	// TimedOut is set before the connection is closed for reaching its deadline.
	TimedOut atomic.Bool

	pool               *Pool
	shard              *shard
	kind               kind
	certificateExpires model.Millis // zero unless the server's certificate is due for renewal

	// Guarded by shard.mu.
	socket           io.Closer // nil during the dial
	adopted          bool
	counted          bool        // toward the limit, from the start of Open until it is closed
	reuseUntil       time.Time   // zero if its source address is no longer published
	deadline         time.Time   // when it is closed: the end of its user's attempt, or of its time on the idle list
	timer            *time.Timer // nil before the first deadline
	timerAt          time.Time   // never after deadline
	idleSince        time.Time
	origin           *originConns
	inKind, inOrigin links
}

// connect dials, and does the TLS handshake if the route has TLS. A result with no Fault is a success.
func (c *Conn) connect(ctx context.Context, tenant string, clock *Clock) model.Result {
	p := c.pool
	dialCtx, cancel := context.WithDeadline(ctx, clock.Deadline())
	defer cancel()
	dialed, err := p.dialer.Dial(dialCtx, c.Route.Host, c.Route.Port)
	if err != nil {
		return p.DialFailure(&c.Route, err)
	}
	c.shard.mu.Lock()
	c.Conn, c.Dialed, c.socket = dialed.Conn, dialed, dialed.TCP
	if !p.dialer.MayReuse(dialed.EgressIP) { // the list changed during the dial
		c.reuseUntil = time.Time{}
	}
	c.shard.mu.Unlock()
	switch {
	case p.Closed(): // Close may have missed the socket
		return ShuttingDown()
	case !c.Route.TLS:
		return model.Result{}
	}
	failed := c.handshake(ctx, tenant, clock)
	if failed.Fault != "" {
		dialed.Demote()
	}
	return failed
}

// Adopt replaces the TCP connection with a socket that never blocks, made from a duplicate of its descriptor.
// It must be called in the work of Pool.Go. Pool.Close then waits until the user calls SocketClosed.
func (c *Conn) Adopt(socket net.Conn) {
	c.pool.running.Add(1)
	c.Dialed.SetSocket(socket)
	c.Dialed.TCP.Close()
	c.shard.mu.Lock()
	c.socket, c.adopted = socket, true
	closed := !c.counted
	c.shard.mu.Unlock()
	if closed {
		c.Close()
	}
}

// SocketClosed says that an adopted socket has closed, and that its last attempt has been dealt with.
func (c *Conn) SocketClosed() { c.pool.running.Done() }

// Release ends the use of a connection that is fit for another request. The pool keeps it or closes it.
func (c *Conn) Release(now time.Time) {
	c.shard.mu.Lock()
	if !c.counted || !now.Before(c.reuseUntil) {
		c.shard.mu.Unlock()
		c.Close()
		return
	}
	c.shard.addIdle(c, now)
	c.setDeadline(now.Add(min(c.pool.cfg.IdleTimeout, c.reuseUntil.Sub(now))))
	c.shard.mu.Unlock()
}

// CloseBy has the connection closed at t, unless it is released first or has an earlier deadline.
func (c *Conn) CloseBy(t time.Time) {
	c.shard.mu.Lock()
	defer c.shard.mu.Unlock()
	if c.counted && (c.timer == nil || t.Before(c.deadline)) {
		c.setDeadline(t)
	}
}

// Extend keeps a connection that is in use open until t at least, for one more request that shares it.
// It returns false if the connection must not be used for more.
func (c *Conn) Extend(now, t time.Time) bool {
	c.shard.mu.Lock()
	defer c.shard.mu.Unlock()
	if !c.counted || !now.Before(c.reuseUntil) {
		return false
	}
	if t.After(c.deadline) {
		c.setDeadline(t)
	}
	return true
}

// setDeadline touches the timer only to bring it forward. A timer that fires early sets itself again,
// so a busy connection pays for its timer once per timeout and not twice per request. The caller holds shard.mu.
func (c *Conn) setDeadline(t time.Time) {
	c.deadline = t
	if c.timer == nil {
		c.timer, c.timerAt = time.AfterFunc(time.Until(t), c.onTimer), t
	} else if t.Before(c.timerAt) {
		c.timerAt = t
		c.timer.Reset(time.Until(t))
	}
}

func (c *Conn) onTimer() {
	c.shard.mu.Lock()
	switch left := time.Until(c.deadline); {
	case !c.counted:
	case left > 0:
		c.timerAt = c.deadline
		c.timer.Reset(left)
	default:
		c.TimedOut.Store(true)
		c.shard.remove(c)
		defer c.Close() // after the unlock
	}
	c.shard.mu.Unlock()
}

// Close frees the connection's place in the pool, and closes it without waiting for the peer. It may be called
// again, and on any goroutine. An adopted socket may report its attempt meanwhile, so the caller must hold no lock.
func (c *Conn) Close() error {
	c.shard.mu.Lock()
	c.shard.remove(c)
	socket, adopted := c.socket, c.adopted
	c.shard.mu.Unlock()
	if socket == nil {
		return nil
	}
	// Some servers forget a TLS session that ends without close_notify. Only an adopted socket cannot block on it.
	if adopted && c.Route.TLS {
		_ = c.Conn.(*tls.Conn).CloseWrite()
	}
	return socket.Close()
}

// MayBeProxyFault reports whether a result is a reset or a timeout that a proxy on the way could have caused.
func (c *Conn) MayBeProxyFault(r *model.Result) bool {
	broke := r.Fault == model.FaultReset || r.Fault == model.FaultTimeout
	return broke && !r.LocalFault && c.Dialed != nil && c.Dialed.HasProxy()
}

// Complete adds what the connection knows to the result of an attempt. A failure becomes a local fault if the pool
// is closed, or if the proxy is down. Complete blocks to check the proxy, but only if MayBeProxyFault.
func (c *Conn) Complete(r model.Result) model.Result {
	switch {
	case r.StatusCode == 0 && c.pool.Closed():
		r = ShuttingDown()
	case c.MayBeProxyFault(&r) && c.Dialed.ProxyFailed(c.pool.ctx):
		r = LocalFailure(r.Fault, dial.ErrProxy.Error())
	}
	if c.Dialed != nil {
		r.EgressIP, r.CertificateExpires = c.Dialed.EgressIP, c.certificateExpires
	}
	return r
}

// DefaultTimeout is the timeout of an endpoint that sets none.
const DefaultTimeout = 15 * time.Second

// Clock times an attempt.
type Clock struct {
	Started time.Time // moved forward by the time spent waiting for a handshake slot
	Timeout time.Duration
}

// Deadline returns when the attempt times out.
func (c *Clock) Deadline() time.Time { return c.Started.Add(c.Timeout) }

// Expired reports whether the deadline has passed.
func (c *Clock) Expired() bool { return !time.Now().Before(c.Deadline()) }

// Stamp writes the times of an attempt that ended at now into its result.
func (c *Clock) Stamp(r *model.Result, now time.Time) {
	r.StartedAt, r.Duration = c.Started, now.Sub(c.Started)
	r.NearTimeout = r.StatusCode != 0 && r.Duration > c.Timeout/5*4
}
