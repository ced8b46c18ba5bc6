package egress

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// closeGrace is how long a connection outlasts the deadline of its last request. A request times out by itself,
// and leaves the others alone. The connection's deadline only ends a write that a peer never reads.
const closeGrace = time.Second

// sameBurst is how much later than an attempt another may begin, and still time out for both.
const sameBurst = 250 * time.Millisecond

// frameTypeAt is where a frame has its type. A server's first frame must be its settings.
const frameTypeAt = 3

// StartHTTP2 speaks HTTP/2 over a connection. To net/http that is plain text, even with TLS beneath.
//
// This is the client of golang.org/x/net/http2, as net/http bundles it. That package has deprecated its own copy.
func StartHTTP2(ctx context.Context, c net.Conn) (*http.ClientConn, error) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return c, nil },
		Protocols:   new(http.Protocols), MaxResponseHeaderBytes: maxHeadBytes, DisableCompression: true,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: maxBodyBytes},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport.NewClientConn(ctx, "http", "unused:80") // the address is only for DialContext
}

// http2Conn is an HTTP/2 connection. While it has requests, it belongs to one endpoint, and otherwise to the pool.
type http2Conn struct {
	*conns.Conn
	session *http.ClientConn

	received  atomic.Int64 // bytes, ever
	readLimit atomic.Int64 // on received; each request raises it
	readErr   atomic.Pointer[error]
	answered  atomic.Bool // some request has had its response

	greeted     chan struct{} // closed once the peer's first frames have been handled, or it has failed
	markGreeted func()

	// Guarded by the mutex of the endpoint's http2Conns.
	requests int
	retired  bool // it takes no more requests
}

// Read holds the peer to its limit, and remembers the first error, which the library does not pass on.
func (c *http2Conn) Read(p []byte) (n int, err error) {
	if c.received.Load() > 0 { // the library reads again only when it has dealt with what it has
		c.markGreeted()
	}
	n, err = c.Conn.Read(p)
	switch received := c.received.Add(int64(n)); {
	case received == int64(n) && n > frameTypeAt && http2.FrameType(p[frameTypeAt]) != http2.FrameSettings:
		n, err = 0, errNotHTTP2
	case received > c.readLimit.Load():
		n, err = 0, conns.ErrOverrun
	}
	if err != nil {
		c.readErr.CompareAndSwap(nil, new(err))
		c.markGreeted()
	}
	return n, err
}

// addRequest gives the peer a request's allowance of bytes. What earlier requests left unused is not saved up.
func (c *http2Conn) addRequest() {
	c.requests++
	c.readLimit.Store(min(c.readLimit.Load()+maxWireBytes, c.received.Load()+int64(c.requests)*maxWireBytes))
}

// http2Conns is the HTTP/2 connections of one endpoint that have requests on them.
type http2Conns struct {
	client    *Client
	route     conns.Route
	preferred atomic.Bool // the server has refused HTTP/1.1

	mu      sync.Mutex
	busy    []*http2Conn
	opening *opening // the latest connection that is being opened, if any
	streams int      // that the server last allowed on a connection; zero before the first
}

// opening is a connection that the attempts of a burst wait for together. The fields after done may be read once
// done is closed.
type opening struct {
	began         time.Time // of the attempt that opens it
	attempts      int       // that count on it; guarded by the mutex
	done          chan struct{}
	failed        model.Result // has a Fault if the others would fail alike
	handshakeWait time.Duration
}

// acquire reserves a stream for an attempt, or says why it cannot. The caller must release the connection.
func (h *http2Conns) acquire(ctx context.Context, a *webhookAttempt) (_ *http2Conn, opened bool, failed model.Result) {
	for {
		c, next, isOwn := h.reserveOrJoin(a)
		switch {
		case c != nil:
			h.client.reused.Inc()
			return c, false, failed
		case isOwn:
			c, failed = h.open(ctx, a, next)
			return c, true, failed
		}
		if failed = next.await(ctx, a); failed.Fault != "" || failed.LocalFault {
			return nil, false, failed
		}
		// If the other attempt only ran out of time, this one uses what is left of its own.
		if failed = next.failed; failed.Fault != "" && (failed.Fault != model.FaultTimeout || a.clock.Expired()) {
			failed.Shared = true
			return nil, false, failed
		}
		failed = model.Result{}
	}
}

// await returns when the opening has ended, or else with why the attempt cannot wait for that.
func (o *opening) await(ctx context.Context, a *webhookAttempt) (failed model.Result) {
	// An opener that began before, or in the same burst, times out in time for both. Leaving the timeout
	// to it keeps its wait for a handshake slot, which is our delay, off this attempt's clock too.
	var expired <-chan time.Time
	if o.began.Sub(a.clock.Started) > sameBurst {
		expired = time.After(time.Until(a.clock.Deadline()))
	}
	asked := time.Now()
	select {
	case <-o.done:
		a.clock.Started = a.clock.Started.Add(min(o.handshakeWait, time.Since(asked)))
		return failed
	case <-expired:
		failed = noResponseWithin(a.Target.timeout)
		failed.Shared = true // the opener's result speaks for the connection
		return failed
	case <-ctx.Done():
		return conns.ShuttingDown()
	}
}

// reserveOrJoin returns a connection that has room, or else one to wait for, which may be the caller's own to open.
func (h *http2Conns) reserveOrJoin(a *webhookAttempt) (_ *http2Conn, _ *opening, isOwn bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.reserve(a); c != nil {
		return c, nil, false
	}
	if h.opening == nil || h.opening.attempts == h.streams {
		h.opening, isOwn = &opening{began: a.clock.Started, done: make(chan struct{})}, true
	}
	h.opening.attempts++
	return nil, h.opening, isOwn
}

// reserve returns nil if no connection has room. The caller holds mu.
func (h *http2Conns) reserve(a *webhookAttempt) *http2Conn {
	now, until := time.Now(), a.clock.Deadline().Add(closeGrace)
	// The oldest connections fill first, so the others fall idle when the load drops.
	for _, c := range h.busy {
		if !c.retired && c.session.Reserve() == nil { // which fails at the server's limit on streams, and after a GOAWAY
			if c.Extend(now, until) {
				c.addRequest()
				return c
			}
			c.session.Release()
			c.retired = true
		}
	}
	for {
		idle := h.client.pool.Take(&h.route, until)
		if idle == nil {
			return nil
		}
		if c := idle.Owner.(*http2Conn); c.session.Reserve() == nil {
			c.addRequest()
			h.busy = append(h.busy, c)
			return c
		}
		idle.Close()
	}
}

// open makes the connection that others may be waiting for.
func (h *http2Conns) open(ctx context.Context, a *webhookAttempt, o *opening) (*http2Conn, model.Result) {
	started := a.clock.Started
	c, failed := h.connect(ctx, a)

	h.mu.Lock()
	defer h.mu.Unlock()
	if c != nil {
		h.busy, h.streams = append(h.busy, c), c.session.InFlight()+c.session.Available()
	} else if ctx.Err() == nil { // else only this attempt was aborted
		o.failed = failed
	}
	o.handshakeWait = a.clock.Started.Sub(started)
	close(o.done)
	if h.opening == o {
		h.opening = nil
	}
	return c, failed
}

func (h *http2Conns) connect(ctx context.Context, a *webhookAttempt) (*http2Conn, model.Result) {
	opened, failed := h.client.pool.Open(ctx, &h.route, a.Tenant, &a.clock)
	if opened == nil {
		return nil, failed
	}
	if opened.Route.TLS && !opened.Agreed {
		opened.Close()
		return nil, opened.Complete(h.route.VersionRefused())
	}
	c := &http2Conn{Conn: opened, greeted: make(chan struct{})}
	c.markGreeted = sync.OnceFunc(func() { close(c.greeted) })
	opened.Owner = c
	opened.CloseBy(a.clock.Deadline().Add(closeGrace))
	c.addRequest()
	if failed := c.start(ctx, a); failed.Fault != "" {
		opened.Close()
		return nil, opened.Complete(failed)
	}
	return c, model.Result{}
}

// start waits for the server's settings, and reserves the first stream. Until then the library assumes room for
// 100 streams. If more are reserved than the server turns out to allow, they wait for each other until they time out.
func (c *http2Conn) start(ctx context.Context, a *webhookAttempt) (failed model.Result) {
	var err error
	if c.session, err = StartHTTP2(ctx, c); err != nil {
		return c.failure(err)
	}
	ctx, cancel := context.WithDeadline(ctx, a.clock.Deadline())
	defer cancel()
	select {
	case <-c.greeted:
	case <-ctx.Done():
		return noResponseWithin(a.Target.timeout)
	}
	if readErr := c.readErr.Load(); readErr != nil {
		return c.failure(*readErr)
	}
	if err := c.session.Reserve(); err != nil {
		return c.failure(err)
	}
	return failed
}

// release ends a request's use of a connection. A retired connection closes with its last request.
func (h *http2Conns) release(c *http2Conn, retire bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c.requests--
	c.retired = c.retired || retire
	if c.requests > 0 {
		return
	}
	h.busy = slices.DeleteFunc(h.busy, func(other *http2Conn) bool { return other == c })
	if c.retired {
		c.Close()
	} else {
		c.Release(time.Now())
	}
}
