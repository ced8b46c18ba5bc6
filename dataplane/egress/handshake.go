package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"hooklane/internal/model"
)

const (
	maxHandshakeBytes = 256 << 10

	// peerPatience is the least that a server can be expected to wait for us in
	// a handshake. If we took longer and it hung up, the fault is ours.
	peerPatience = 2 * time.Second
)

// handshake is the connection under crypto/tls. Until the handshake is done, it
// holds one of the client's CPU tokens except while it waits for the peer, so
// peers that hang hold none, however many they are.
type handshake struct {
	*net.TCPConn
	client    *Client
	tenant    string          // takes turns with the others at the tokens
	ctx       context.Context // ends at a shutdown or an abort
	deadline  time.Time       // before waited is added
	raw       syscall.RawConn
	readBytes int
	computing bool
	done      bool
	waited    time.Duration // for tokens
}

// shake returns a Result with no Fault if the handshake succeeds. secured must lie on top of h.
func (h *handshake) shake(secured *tls.Conn, server origin) model.Result {
	err, count := h.run(secured), &h.client.count
	count.handshakeWait.Add(h.waited.Seconds())
	switch {
	case err == nil && secured.ConnectionState().DidResume:
		count.resumedHandshakes.Inc()
	case err == nil:
		count.fullHandshakes.Inc()
	case hungUp(err) && h.waited > peerPatience:
		return ours(model.FaultReset, "the sender was too busy to finish the TLS handshake in time")
	default:
		return handshakeFailure(server, err)
	}
	return model.Result{}
}

func (h *handshake) run(secured *tls.Conn) (err error) {
	if h.raw, err = h.SyscallConn(); err != nil {
		return err
	}
	stop := context.AfterFunc(h.ctx, func() { h.Close() })
	defer stop()
	if err := h.resume(); err != nil {
		return err
	}
	defer h.pause()
	if err := secured.Handshake(); err != nil {
		return err
	}
	h.done = true
	return h.SetDeadline(time.Time{})
}

// resume takes a token. The wait for it is not on the attempt's clock.
func (h *handshake) resume() error {
	if h.computing {
		return nil
	}
	asked := time.Now()
	if h.client.cpu.Take(h.ctx, h.tenant, 1) != nil {
		return net.ErrClosed
	}
	h.computing = true
	h.waited += time.Since(asked)
	_ = h.SetDeadline(h.deadline.Add(h.waited)) // fails only when closed, as the next read will
	return nil
}

func (h *handshake) pause() {
	if h.computing {
		h.computing = false
		h.client.cpu.Release(h.tenant, 1)
	}
}

// Read gives up the token only if nothing has arrived.
func (h *handshake) Read(p []byte) (n int, err error) {
	if h.done {
		return h.TCPConn.Read(p)
	}
	if h.readBytes >= maxHandshakeBytes {
		h.client.count.overruns.Inc()
		return 0, errOverrun
	}
	waitErr := h.raw.Read(func(fd uintptr) (done bool) {
		n, err = syscall.Read(int(fd), p)
		if errors.Is(err, syscall.EAGAIN) {
			h.pause()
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
	h.readBytes += n
	return n, h.resume()
}
