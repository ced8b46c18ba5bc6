package conns

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"hooklane/internal/model"
)

const (
	maxHandshakeBytes = 256 << 10

	// minPeerTimeout is the least that a server can be expected to wait for us in a handshake.
	// If we took longer and the server hung up, that is a local fault.
	minPeerTimeout = 2 * time.Second

	tlsHandshakeRecord = 22
)

// handshake puts TLS on the connection. A result with no Fault is a success.
func (c *Conn) handshake(ctx context.Context, tenant string, clock *Clock) model.Result {
	p := c.pool
	config, err := p.tlsConfig(&c.Route)
	if err != nil {
		return Failure(model.FaultTLS, "%v", err)
	}
	socket := &handshakeSocket{TCPConn: c.Dialed.TCP, pool: p, ctx: ctx, tenant: tenant, clock: clock}
	secured := tls.Client(&renegotiationWatcher{c.Conn, &c.Renegotiating}, config)
	started := clock.Started
	c.Dialed.SetSocket(socket)
	err = socket.run(secured)
	c.Dialed.SetSocket(c.Dialed.TCP)
	c.Renegotiating.Store(false)

	waited, state := clock.Started.Sub(started), secured.ConnectionState()
	p.handshakeWait.Add(waited.Seconds())
	switch {
	case HungUp(err) && waited > minPeerTimeout:
		return LocalFailure(model.FaultReset, "the sender was too busy to finish the TLS handshake in time")
	case err != nil:
		return c.Route.TLSFailure(err)
	case state.DidResume:
		p.resumedHandshakes.Inc()
	default:
		p.fullHandshakes.Inc()
	}
	c.Conn, c.certificateExpires = secured, expiryIfNear(state.PeerCertificates[0])
	c.OldTLS, c.Agreed = state.Version < tls.VersionTLS13, state.NegotiatedProtocol != ""
	return model.Result{}
}

// expiryIfNear returns when a certificate expires, if its renewal is overdue: it has under
// 14 days left, and under a sixth of its life, since some are made to last only days.
func expiryIfNear(leaf *x509.Certificate) model.Millis {
	if time.Until(leaf.NotAfter) > min(14*24*time.Hour, leaf.NotAfter.Sub(leaf.NotBefore)/6) {
		return 0
	}
	return model.MillisOf(leaf.NotAfter)
}

// renegotiationWatcher lies directly beneath the server's TLS, and sets a flag when a handshake record is written.
type renegotiationWatcher struct {
	net.Conn
	started *atomic.Bool
}

func (w *renegotiationWatcher) Write(p []byte) (int, error) {
	if p[0] == tlsHandshakeRecord {
		w.started.Store(true)
	}
	return w.Conn.Write(p)
}

// handshakeSocket is the socket during a handshake. It holds one of the pool's handshake slots except while it
// waits for the peer, so peers that hang hold no slot, however many they are.
type handshakeSocket struct {
	*net.TCPConn
	pool   *Pool
	ctx    context.Context
	tenant string
	clock  *Clock

	raw       syscall.RawConn
	readBytes int
	hasSlot   bool
}

func (s *handshakeSocket) run(secured *tls.Conn) (err error) {
	if s.raw, err = s.SyscallConn(); err != nil {
		return err
	}
	defer context.AfterFunc(s.ctx, func() { s.Close() })()
	if err := s.takeSlot(); err != nil {
		return err
	}
	defer s.releaseSlot()
	if err := secured.Handshake(); err != nil {
		return err
	}
	return s.SetDeadline(time.Time{})
}

// takeSlot waits for the tenant's turn, with the attempt's clock stopped.
func (s *handshakeSocket) takeSlot() error {
	if s.hasSlot {
		return nil
	}
	asked := time.Now()
	if s.pool.Handshakes.Take(s.ctx, s.tenant, 1) != nil {
		return net.ErrClosed
	}
	s.hasSlot = true
	s.clock.Started = s.clock.Started.Add(time.Since(asked))
	_ = s.SetDeadline(s.clock.Deadline()) // fails only when closed, as the next read will
	return nil
}

func (s *handshakeSocket) releaseSlot() {
	if s.hasSlot {
		s.hasSlot = false
		s.pool.Handshakes.Release(s.tenant, 1)
	}
}

// Read gives up the slot only if nothing has arrived.
func (s *handshakeSocket) Read(p []byte) (n int, err error) {
	if s.readBytes >= maxHandshakeBytes {
		s.pool.Overruns.Inc()
		return 0, ErrOverrun
	}
	waitErr := s.raw.Read(func(fd uintptr) (done bool) {
		n, err = syscall.Read(int(fd), p)
		if errors.Is(err, syscall.EAGAIN) {
			s.releaseSlot()
			return false
		}
		return true
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	s.readBytes += n
	return n, s.takeSlot()
}
