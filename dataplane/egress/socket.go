package egress

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"hooklane/dataplane/conns"
)

const (
	// maxWireBytes is what a peer may send from the end of one response to the
	// end of the next: a head, a body, and TLS's own traffic, idle time included.
	maxWireBytes = 256 << 10

	// inputBufferBytes fits a usual response. netpoll's default is four times that,
	// and every connection holds one.
	inputBufferBytes = 2 << 10
)

// errWouldBlock is the error of a read that would have to wait. It is a temporary net.Error, which crypto/tls
// survives, keeping the part of a record that it has.
const errWouldBlock = syscall.EAGAIN

var startNetpoll = sync.OnceValue(func() error {
	netpoll.LinkBufferCap = inputBufferBytes
	// It would log a line for many of the peers that reset their connections.
	err := netpoll.Configure(netpoll.Config{BufferSize: inputBufferBytes, LoggerOutput: io.Discard})
	netpoll.Initialize() // now, while there are descriptors for the pollers
	return err
})

// socket is a connection's descriptor on netpoll, beneath any TLS. Its reads and writes do not block.
type socket struct {
	netpoll.Connection
	fd int

	readBytes     int          // toward maxWireBytes
	renegotiating *atomic.Bool // crypto/tls cannot suspend a handshake, so reads must then wait

	mu        sync.Mutex
	detached  bool      // the descriptor may be someone else's by now
	unflushed []byte    // what the kernel has yet to take
	flushing  bool      // a goroutine is working on unflushed
	flushed   sync.Cond // flushing has ended
}

// attach gives netpoll a duplicate of the connection's descriptor, which keeps TCP_NODELAY.
func (s *socket) attach(c *conns.Conn) error {
	raw, err := c.Dialed.TCP.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) })
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	s.renegotiating, s.flushed.L = &c.Renegotiating, &s.mu
	s.Connection, err = netpoll.NewFDConnection(s.fd)
	return err
}

// SetWriteDeadline does nothing. crypto/tls calls it when it sends close_notify, and a
// netpoll timeout panics on a connection that has no remote address.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// detach ends writing. It must be called before netpoll closes the descriptor.
func (s *socket) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detached = true
}

// Read returns what has arrived, or errWouldBlock.
func (s *socket) Read(p []byte) (int, error) {
	if s.renegotiating.Load() {
		s.awaitInput()
	}
	active := s.IsActive() // first, since the last bytes arrive before the close
	switch arrived := s.Reader().Len(); {
	case s.readBytes >= maxWireBytes:
		return 0, conns.ErrOverrun
	case arrived == 0 && active:
		return 0, errWouldBlock
	case arrived == 0:
		return 0, io.EOF // netpoll's own is not equal to it
	}
	n, err := s.Connection.Read(p)
	s.readBytes += n
	return n, err
}

// awaitInput blocks until a byte has arrived or the connection is closed.
func (s *socket) awaitInput() {
	_, _ = s.Reader().Peek(1) // Read tells which
}

// Write leaves what the kernel does not take at once to a goroutine. It does not
// fail: a broken connection shows on the reading side, after whatever the peer
// had to say, so that a 413 is not mistaken for a broken pipe.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.detached:
	case s.flushing:
		s.unflushed = append(s.unflushed, p...)
	default:
		n, _ := syscall.Write(s.fd, p) // flush meets a lasting error again
		if n < len(p) {
			s.unflushed, s.flushing = append(s.unflushed, p[max(n, 0):]...), true
			go s.flush()
		}
	}
	return len(p), nil
}

func (s *socket) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unflushed) > 0 && !s.detached {
		p := s.unflushed
		s.unflushed = nil
		s.mu.Unlock()
		_, err := s.Connection.Write(p)
		s.mu.Lock()
		s.detached = s.detached || err != nil
	}
	s.unflushed, s.flushing = nil, false
	s.flushed.Broadcast()
}

// awaitFlush blocks until no write is pending, and reports whether everything was sent.
func (s *socket) awaitFlush() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushing {
		s.flushed.Wait()
	}
	return !s.detached
}

// healthy reports whether the connection is open and has nothing left to write.
func (s *socket) healthy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.detached && !s.flushing && s.IsActive()
}
