package egress

import (
	"context"
	"sync"
	"time"

	"github.com/cloudwego/netpoll"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// conn is an HTTP/1.1 connection, with at most one attempt on it.
//
// Only the connection's reader ends that attempt. Everything else (a timeout, an eviction, a shutdown) just closes
// the connection, and leaves the report to the reader. So there is exactly one report. The reader is the poller,
// except while the poller has handed the reading over to a goroutine.
type conn struct {
	*conns.Conn
	client *Client
	socket socket

	reading  sync.Mutex // held across a Read, which may renegotiate TLS
	writing  sync.Mutex // held across a Write, and guards wroteAll
	wroteAll bool       // the whole request has been written

	// Used only by the reader.
	reused        bool // an earlier attempt got its response here
	responseBegan bool // some of this attempt's response has arrived
	midRecord     bool // the last input gave no plain text, as when it ended where netpoll's buffer did
	overran       bool // the peer has sent more than a limit allows
	interims      int  // 1xx responses to this attempt

	mu      sync.Mutex     // guards the rest
	attempt webhookAttempt // has no reporter if there is no attempt
	broken  bool           // the connection is closing, and takes no further attempt
	// Most attempts have the Abort context of the attempt before, so it stays watched in between.
	watched context.Context
	unwatch func() bool
}

// start sends the first attempt, and hands the connection to its poller.
func (c *conn) start(a webhookAttempt) {
	_ = c.socket.AddCloseCallback(c.onClose) // never fails, like SetOnRequest
	c.Owner = c
	c.begin(a)
	c.CloseBy(a.clock.Deadline())
	c.Adopt(&c.socket)
	c.send(a.Request, time.Now())
	_ = c.socket.SetOnRequest(c.onInput)
	if !c.socket.IsActive() {
		c.Close() // netpoll calls nothing for a peer that left before SetOnRequest
	}
}

// begin puts an attempt on the connection. It returns false if the connection broke after it left the idle list.
func (c *conn) begin(a webhookAttempt) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken {
		return false
	}
	c.attempt = a
	if a.Abort != c.watched {
		c.watch(a.Abort)
	}
	return true
}

// watch replaces the Abort context that is watched. It needs c.mu.
func (c *conn) watch(abort context.Context) {
	if c.unwatch != nil {
		c.unwatch()
	}
	c.watched, c.unwatch = abort, nil
	if abort.Done() != nil {
		c.unwatch = context.AfterFunc(abort, func() { c.abort(abort) })
	}
}

// abort times out the connection's attempt, if it has this Abort context.
func (c *conn) abort(ended context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempt.Abort == ended {
		c.CloseBy(time.Now())
	}
	if c.watched == ended {
		c.watch(context.Background())
	}
}

// onInput runs on the poller, and so must not wait for the peer. It must drain the input, or netpoll calls it again.
func (c *conn) onInput(context.Context, netpoll.Connection) error {
	idle := c.socket.poller.wake()
	defer c.socket.poller.rest()
	input := c.socket.Reader()
	defer input.Release() //nolint:errcheck // it never fails
	arrived, _ := input.Next(input.Len())
	if !c.socket.addInput(arrived, false) {
		return nil
	}
	r := newReader(c)
	var took time.Duration
	done := !c.mayRenegotiate(arrived)
	if done {
		took, done = r.readAtOnce()
	}
	c.midRecord = done && took == 0
	if !done {
		c.socket.handOver()
		go r.readOn()
		return nil
	}
	r.free()
	if worthGathering(idle, took) {
		time.Sleep(gatherTime)
	}
	return nil
}

// mayRenegotiate reports whether bytes may ask for another TLS handshake, which would wait for the peer.
// If it is wrong, as it can be only for a peer that splits its records oddly, the handshake fails.
func (c *conn) mayRenegotiate(arrived []byte) bool {
	const applicationData = 23 // the type of a TLS record
	return c.OldTLS && (!c.midRecord && arrived[0] != applicationData || c.Dialed.HasProxy())
}

// onClose runs once, never beside onInput, and just before netpoll frees the input and the descriptor.
func (c *conn) onClose(netpoll.Connection) error {
	c.socket.detach()
	input := c.socket.Reader()
	arrived, _ := input.Next(input.Len()) // onInput has not seen what came before SetOnRequest
	if c.socket.addInput(arrived, true) {
		c.socket.handOver()
		newReader(c).readOn() // with the input at its end, it cannot block
	}
	return nil
}

// expectsResponse reports whether an attempt is on the connection. Bytes that arrive without one break the connection.
func (c *conn) expectsResponse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = c.broken || c.attempt.reporter == nil
	return !c.broken
}

// endAttempt takes the attempt, if there is one, off the connection.
func (c *conn) endAttempt(broken bool) (a webhookAttempt, timedOut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, c.attempt = c.attempt, webhookAttempt{}
	c.broken = c.broken || broken
	if c.broken {
		c.watch(context.Background())
	}
	return a, c.TimedOut.Load()
}

// finish reports an attempt that got a status. It frees the connection first, for the attempt that the report starts.
func (c *conn) finish(now time.Time, r model.Result, reusable bool) (took time.Duration) {
	c.reused, c.responseBegan, c.interims = true, false, 0
	c.socket.endResponse()
	a, timedOut := c.endAttempt(!reusable)
	r.CutOff = c.overran || timedOut
	if reusable {
		c.Release(now)
	} else {
		c.Close()
	}
	a.report(c.Complete(r), now)
	return now.Sub(a.clock.Started)
}

// fail closes a connection that gave no status, and reports or repeats its attempt, if it has one.
func (c *conn) fail(err error) {
	now := time.Now()
	a, timedOut := c.endAttempt(true)
	c.Close()
	var r model.Result
	switch {
	case a.reporter == nil:
		return
	case timedOut:
		r = noResponseWithin(a.Target.timeout)
	case c.reused && !c.responseBegan && conns.HungUp(err) && !c.client.pool.Closed():
		// The server may have closed an idle connection while the request was on its way.
		c.client.resends.Inc()
		c.client.sendOnNewConn(a)
		return
	default:
		r = responseFailure(&c.Route, err)
		// Go's servers with only HTTP/2 finish the handshake with no protocol chosen, and then hang up.
		if c.Route.TLS && !c.Agreed && !c.reused && !c.responseBegan && conns.HungUp(err) {
			r.WrongHTTPVersion = true
		}
	}
	r.CutOff = c.overran || timedOut
	report := func(context.Context) { a.report(c.Complete(r), now) }
	if c.MayBeProxyFault(&r) { // checking the proxy takes too long, and other connections may be waiting to close
		c.client.pool.Go(context.Background(), report)
	} else {
		report(context.Background())
	}
}
