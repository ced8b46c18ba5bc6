package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// Lender opens an endpoint's connections for a sender with protocols of its own. They have the
// guard, the sources, the proxies, the certificates and the limits on handshakes that its webhooks would have.
type Lender struct {
	client   *Client
	identity *identity
}

// Lender returns one for an endpoint. It holds no resource.
func (c *Client) Lender(t model.Target) Lender { return Lender{c, c.identityOf(t)} }

// UserAgent returns what webhooks are sent with.
func (c *Client) UserAgent() string { return c.cfg.UserAgent }

// Loan is a connection from a Lender. Until it is closed, the client keeps one fewer of its own idle.
type Loan struct {
	net.Conn
	EgressIP netip.Addr
	Waited   time.Duration // for its turn at a handshake, which is not the endpoint's time

	client   *Client
	server   origin
	dialled  *dial.Conn
	retireAt time.Time
	expiring model.Millis // the end of the server's certificate, if that is near
	closing  sync.Once
}

// Open returns a connection, or else why there is none. It blocks until ctx ends, or until
// the deadline plus what it has Waited. protocol is for ALPN, and may be empty.
func (l Lender) Open(ctx context.Context, deadline time.Time, to resolver.URL, protocol string) (*Loan, model.Result) {
	c, server := l.client, origin{host: to.Host, port: to.Port, tls: to.TLS}
	dialing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	dialled, err := c.dialer.Dial(dialing, to.Host, to.Port)
	if err != nil {
		return nil, c.dialFailure(server, err)
	}
	c.lend()
	loan := &Loan{Conn: dialled, EgressIP: dialled.EgressIP, client: c, server: server, dialled: dialled, retireAt: c.retirement()}
	if !to.TLS {
		return loan, model.Result{}
	}
	if failed := loan.secure(ctx, deadline, l.identity, protocol); failed.Fault != "" {
		dialled.Demote()
		loan.Close()
		return nil, loan.Blame(failed)
	}
	return loan, model.Result{}
}

// retirement returns when a connection made now is no longer reused.
func (c *Client) retirement() time.Time {
	return time.Now().Add(c.cfg.MaxAge - rand.N(c.cfg.MaxAge/5+1))
}

func (c *Client) lend() {
	c.mu.Lock()
	c.lent++
	evicted := c.makeRoom()
	c.mu.Unlock()
	if evicted != nil {
		evicted.close()
	}
}

func (l *Loan) secure(ctx context.Context, deadline time.Time, id *identity, protocol string) model.Result {
	config, err := id.config(l.server.host)
	if err != nil {
		return failure(model.FaultTLS, "%v", err)
	}
	if config.NextProtos, config.Renegotiation = nil, tls.RenegotiateNever; protocol != "" {
		config.NextProtos = []string{protocol}
	}
	h := &handshake{TCPConn: l.dialled.TCP, client: l.client, ctx: ctx, deadline: deadline}
	secured := tls.Client(l.dialled.Over(h), config)
	if failed := h.shake(secured, l.server); failed.Fault != "" {
		if failed.Message == onlyHTTP2 {
			failed.Message = "the server does not offer the protocol " + protocol + ": check its address"
		}
		return failed
	}
	l.Conn, l.Waited, l.expiring = secured, h.waited, nearEnd(secured.ConnectionState().PeerCertificates[0], time.Now())
	return model.Result{}
}

// Close never waits for the peer. It may be called again, and on any goroutine.
func (l *Loan) Close() error {
	l.closing.Do(func() {
		l.dialled.TCP.Close()
		l.client.mu.Lock()
		defer l.client.mu.Unlock()
		l.client.lent--
	})
	return nil
}

// KeepFor returns how long the connection may wait to be used again. That is not
// positive if it is too old, or leaves from an address that is no longer published.
func (l *Loan) KeepFor() time.Duration {
	if !l.client.dialer.MayReuse(l.EgressIP) {
		return 0
	}
	return min(time.Until(l.retireAt), l.client.cfg.IdleTimeout)
}

// Refusal explains an error of a read, if it is the server's TLS alert. TLS 1.3
// refuses a client certificate only after the handshake.
func (l *Loan) Refusal(err error) (r model.Result, refused bool) {
	if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "remote error" {
		return r, false
	}
	return handshakeFailure(l.server, err), true
}

// Blame completes a result, and makes a break or a silence our own fault if a proxy on the way has failed. It may block.
func (l *Loan) Blame(r model.Result) model.Result {
	if (r.Fault == model.FaultReset || r.Fault == model.FaultTimeout) && l.dialled.Via.Failed(l.client.ctx) {
		r = ours(r.Fault, dial.ErrProxy.Error())
	}
	r.EgressIP, r.CertificateExpires = l.EgressIP, l.expiring
	return r
}
