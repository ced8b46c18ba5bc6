package queues

import (
	"container/list"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"hooklane/dataplane/egress"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// maxReadBytes limits what a peer may send from one exchange to the next.
const maxReadBytes = 320 << 10

var (
	errOverrun   = errors.New("the peer sent too much")
	errMalformed = errors.New("the peer does not speak the protocol")
)

// protocol is what a link speaks.
type protocol struct {
	name         string
	alpn         string
	hangUpAdvice string // what to check if a server hangs up without an answer
}

// queueConn is a connection, with at most one exchange on it.
type queueConn struct {
	*egress.Loan
	route      route
	readBudget atomic.Int64 // what is left of maxReadBytes
	readErr    atomic.Pointer[error]
	mustClose  bool // it must not be used again

	h2            *http.ClientConn // of gRPC
	loggedIn      bool             // to Kafka
	correlationID int32            // to Kafka

	// Guarded by the pool.
	inAll, inRoute *list.Element
	timer          *time.Timer
}

// route is what links are shared by.
type route struct {
	owner, host string
	port        uint16
}

// Read remembers its first error, which a protocol's library may not pass on.
func (c *queueConn) Read(p []byte) (n int, err error) {
	if c.readBudget.Load() <= 0 {
		err = errOverrun
	} else {
		n, err = c.Loan.Read(p)
		c.readBudget.Add(-int64(n))
	}
	if err != nil {
		c.readErr.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// An exchange returns the service's verdict, or the error that cost it the link.
type exchange func(*queueConn) (model.Result, error)

// exchangeWith has an exchange with a server. If an idle link turns out to be broken, it starts again on a new one.
func (a *queueAttempt) exchangeWith(server resolver.URL, proto protocol, run exchange) model.Result {
	r := route{a.to.owner, server.Host, server.Port}
	if c := a.sender.idle.take(r); c != nil {
		if result := a.exchangeOn(c, proto, run); result.Fault != model.FaultReset && result.Fault != model.FaultProtocol {
			return c.Blame(result)
		}
	}
	loan, failed := a.to.lender.Open(a.sender.ctx, a.deadline(), server, proto.alpn)
	if loan == nil {
		return failed
	}
	a.excuse(loan.Waited)
	return loan.Blame(a.exchangeOn(&queueConn{Loan: loan, route: r}, proto, run))
}

// exchangeOn ends with the link closed, or in the pool.
func (a *queueAttempt) exchangeOn(c *queueConn, proto protocol, run exchange) model.Result {
	c.readBudget.Store(maxReadBytes)
	stop := context.AfterFunc(a.ctx, func() { c.Close() })
	r, err := run(c)
	if err != nil {
		r = a.explain(c, proto, err)
	}
	if stop() && err == nil && !c.mustClose {
		a.sender.idle.put(c)
	} else {
		c.Close()
	}
	return r
}

// explain quotes no error, which may hold what the peer sent.
func (a *queueAttempt) explain(c *queueConn, proto protocol, err error) model.Result {
	if cause := c.readErr.Load(); cause != nil {
		err = errors.Join(*cause, err)
	}
	alert, refusedTLS := c.Refusal(err)
	switch {
	case a.ctx.Err() != nil:
		return failure(model.FaultTimeout, "%s did not answer on port %d within %s", c.route.host, c.route.port, model.Duration(a.to.timeout))
	case refusedTLS:
		return alert
	case errors.Is(err, errOverrun):
		return failure(model.FaultProtocol, "%s sent too long an answer: check that port %d speaks %s", c.route.host, c.route.port, proto.name)
	case !errors.Is(err, errMalformed) && hungUp(err):
		return failure(model.FaultReset, "%s closed the connection on port %d without an answer: check %s", c.route.host, c.route.port, proto.hangUpAdvice)
	}
	return failure(model.FaultProtocol, "the answer from %s is not in the protocol of %s: check the destination's address and port", c.route.host, proto.name)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
