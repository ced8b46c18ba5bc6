package egress

import (
	"context"
	"crypto/tls"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudwego/netpoll"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

// conn is one connection, with at most one attempt on it.
//
// Only netpoll's two callbacks, which never run at once, end that attempt.
// Everything else (a timeout, an eviction, Close) just closes the connection,
// and leaves the report to them. That is why there is exactly one.
type conn struct {
	client   *Client
	origin   origin
	egressIP netip.Addr
	via      dial.Via
	expiring model.Millis // the end of the server's certificate, if that is near
	socket   socket
	tls      *tls.Conn     // nil for plain HTTP
	stream   io.ReadWriter // the topmost of tls, a proxy's TLS and socket

	reading sync.Mutex  // held across a read of stream, which may renegotiate
	writing sync.Mutex  // held across a write to stream and the update of unsent
	unsent  atomic.Bool // some of the request has yet to be written

	// Used only by the callbacks.
	reused        bool // an earlier attempt got its response here
	responseBegan bool // some of this attempt's response has arrived
	overran       bool // the peer has sent more than a limit allows
	interims      int  // responses to this attempt

	// Guarded by client.mu.
	attempt         webhookAttempt // with no reporter if there is none
	retireAt        time.Time
	deadline        time.Time
	timer           *time.Timer
	timerAt         time.Time // never after deadline
	expired         bool
	pooled          bool
	inAll, inOrigin links
}

// start sends the first attempt and hands the connection to the callbacks. If
// the client is closed, it closes the connection and returns false.
func (c *conn) start(a webhookAttempt) bool {
	poll, client := c.socket.poll, c.client
	client.mu.Lock()
	if client.closed {
		client.mu.Unlock()
		poll.Close()
		return false
	}
	client.conns[c] = struct{}{}
	if !client.dialer.MayReuse(c.egressIP) { // the list changed during the dial
		c.retireAt = time.Time{}
	}
	client.running.Add(1)
	_ = poll.AddCloseCallback(c.onClose) // never fails, like SetOnRequest
	c.timerAt = a.deadline()
	c.timer = time.AfterFunc(time.Until(c.timerAt), c.onTimer)
	c.begin(a)
	client.mu.Unlock()

	c.send(a.Request, time.Now())
	_ = poll.SetOnRequest(c.onInput)
	if !poll.IsActive() {
		poll.Close() // netpoll calls nothing for a peer that left before SetOnRequest
	}
	return true
}

// begin puts an attempt on the connection. The caller holds client.mu.
func (c *conn) begin(a webhookAttempt) {
	c.attempt = a
	c.unsent.Store(true)
	c.setDeadline(a.deadline())
	if abort := a.Abort; abort != nil && abort.Done() != nil {
		context.AfterFunc(abort, func() { c.abort(abort) })
	}
}

// abort times the attempt out, if it is still the one on the connection.
func (c *conn) abort(of context.Context) {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	if c.attempt.Abort == of {
		c.setDeadline(time.Now())
	}
}

// setDeadline touches the timer only to bring it forward. One that fires early
// sets itself again, so a busy connection pays for its timer once per timeout
// and not twice per request. The caller holds client.mu.
func (c *conn) setDeadline(t time.Time) {
	c.deadline = t
	if t.Before(c.timerAt) {
		c.timerAt = t
		c.timer.Reset(time.Until(t))
	}
}

// applyBodyTimeout leaves the attempt no more than BodyTimeout.
func (c *conn) applyBodyTimeout() {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	c.setDeadline(earlier(c.deadline, time.Now().Add(c.client.cfg.BodyTimeout)))
}

func (c *conn) onTimer() {
	c.client.mu.Lock()
	if left := time.Until(c.deadline); left > 0 {
		c.timerAt = c.deadline
		c.timer.Reset(left)
		c.client.mu.Unlock()
		return
	}
	c.expired = true
	c.client.idle.remove(c)
	c.client.mu.Unlock()
	c.close()
}

// close may run onClose before it returns, so the caller must hold no lock.
func (c *conn) close() {
	if c.tls != nil {
		_ = c.tls.CloseWrite() // a courtesy, without which some servers forget the session
	}
	c.socket.poll.Close()
}

// onInput must drain the input or close the connection, or netpoll calls it again.
func (c *conn) onInput(context.Context, netpoll.Connection) error {
	c.receive()
	return nil
}

// onClose runs once, just before netpoll frees the input and the descriptor.
func (c *conn) onClose(netpoll.Connection) error {
	defer c.client.running.Done()
	c.socket.detach()
	c.receive() // netpoll can skip onInput for bytes that arrive with the close

	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	delete(c.client.conns, c)
	c.deadline = time.Time{} // so that an onTimer under way does not set the timer again
	c.timer.Stop()
	return nil
}

// finish reports the attempt, after it has freed the connection for the next.
func (c *conn) finish(r model.Result, reusable bool) {
	client, now := c.client, time.Now()
	c.reused, c.responseBegan, c.interims, c.socket.readBytes = true, false, 0, 0

	client.mu.Lock()
	a := c.attempt
	c.attempt = webhookAttempt{}
	client.busy--
	r.CutOff = c.overran || c.expired
	if reusable = reusable && !c.expired && now.Before(c.retireAt); reusable {
		client.idle.put(c)
		c.setDeadline(earlier(c.retireAt, now.Add(client.cfg.IdleTimeout)))
	}
	client.mu.Unlock()

	if !reusable {
		c.close()
	}
	r.EgressIP, r.CertificateExpires = c.egressIP, c.expiring
	r.NearTimeout = r.StatusCode != 0 && now.Sub(a.started) > a.Target.timeout/5*4
	client.reportThrough(c.via, a, r, now)
}

// fail closes a connection that gave no status, and deals with its attempt, if any.
func (c *conn) fail(err error) {
	client := c.client
	client.mu.Lock()
	a, closed, expired := c.attempt, client.closed, c.expired
	client.idle.remove(c)
	// The server may have closed an idle connection while the request was on its way.
	resend := a.reporter != nil && c.reused && !c.responseBegan && hungUp(err) && !closed && !expired
	if resend {
		c.attempt = webhookAttempt{}
		client.count.resends.Inc()
		client.startDial(a)
	}
	client.mu.Unlock()

	switch {
	case a.reporter == nil || resend:
		c.close()
	case closed:
		c.finish(shuttingDown(), false)
	case expired:
		c.finish(timeoutFailure(a.Target.timeout), false)
	default:
		c.finish(responseFailure(c.origin, err), false)
	}
}

// expectsResponse reports whether an attempt waits for a response. If none does, the
// connection leaves the pool: what arrives on it is an answer to nothing.
func (c *conn) expectsResponse() bool {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	c.client.idle.remove(c)
	return c.attempt.reporter != nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
