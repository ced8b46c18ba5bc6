package queues

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// maxReadBytes limits what a peer may send from one exchange to the next.
const maxReadBytes = 320 << 10

var errMalformed = errors.New("the peer does not speak the protocol")

// protocol is what a connection speaks.
type protocol struct {
	name         string
	alpn         string
	hangUpAdvice string // what to check if a server hangs up without a response
}

// queueConn is a connection to a queue's server, with at most one exchange on it.
type queueConn struct {
	*conns.Conn
	readBudget atomic.Int64 // what is left of maxReadBytes
	readErr    atomic.Pointer[error]
	mustClose  bool // the exchange has left the connection unfit for another

	h2            *http.ClientConn // for gRPC
	loggedIn      bool             // for Kafka
	correlationID int32            // of the latest Kafka request
}

// Read remembers its first error, which a protocol's library may not pass on.
func (c *queueConn) Read(p []byte) (n int, err error) {
	if c.readBudget.Load() <= 0 {
		err = conns.ErrOverrun
	} else {
		n, err = c.Conn.Read(p)
		c.readBudget.Add(-int64(n))
	}
	if err != nil {
		c.readErr.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// An exchange sends requests and reads their responses. It returns the service's verdict,
// or an error that ends the connection.
type exchange func(*queueConn) (model.Result, error)

// exchangeWith runs an exchange with a server. If an idle connection turns out to be broken,
// it starts again on a new connection.
func (b *batch) exchangeWith(server resolver.URL, proto protocol, run exchange) model.Result {
	route := b.to.identity.Route(server, proto.alpn)
	if idle := b.sender.pool.Take(&route, b.clock.Deadline()); idle != nil {
		r := b.exchangeOn(idle.Owner.(*queueConn), proto, run)
		if r.Fault != model.FaultReset && r.Fault != model.FaultProtocol {
			return idle.Complete(r)
		}
	}
	opened, failed := b.sender.pool.Open(b.ctx, &route, b.messages[0].Tenant, &b.clock)
	if opened == nil {
		return failed
	}
	c := &queueConn{Conn: opened}
	opened.Owner = c
	opened.CloseBy(b.clock.Deadline())
	return opened.Complete(b.exchangeOn(c, proto, run))
}

// exchangeOn runs an exchange, and then releases or closes the connection.
func (b *batch) exchangeOn(c *queueConn, proto protocol, run exchange) model.Result {
	stop := context.AfterFunc(b.ctx, func() { c.Close() })
	c.readBudget.Store(maxReadBytes)
	r, err := run(c)
	if err != nil {
		r = b.explain(c, proto, err)
	}
	if stop() && err == nil && !c.mustClose {
		c.Release(time.Now())
	} else {
		c.Close()
	}
	return r
}

// explain quotes no error, which may hold what the peer sent.
func (b *batch) explain(c *queueConn, proto protocol, err error) model.Result {
	if cause := c.readErr.Load(); cause != nil {
		err = errors.Join(*cause, err)
	}
	host, port := c.Route.Host, c.Route.Port
	switch op, _ := errors.AsType[*net.OpError](err); {
	case b.ended():
		return conns.Failure(model.FaultTimeout,
			"%s did not answer on port %d within %s", host, port, model.Duration(b.to.timeout))
	case op != nil && op.Op == "remote error": // a TLS alert
		return c.Route.TLSFailure(err)
	case errors.Is(err, conns.ErrOverrun):
		return conns.Failure(model.FaultProtocol,
			"%s sent too long an answer: check that port %d speaks %s", host, port, proto.name)
	case !errors.Is(err, errMalformed) && conns.HungUp(err):
		return conns.Failure(model.FaultReset,
			"%s closed the connection on port %d without an answer: check %s", host, port, proto.hangUpAdvice)
	}
	return conns.Failure(model.FaultProtocol,
		"the answer from %s is not in the protocol of %s: check the destination's address and port", host, proto.name)
}
