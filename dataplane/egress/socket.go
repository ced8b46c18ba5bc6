package egress

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"hooklane/dataplane/conns"
)

// maxWireBytes is what a peer may send from the end of one response to the
// end of the next: a head, a body, and TLS's own traffic, idle time included.
const maxWireBytes = 256 << 10

// errWouldBlock is the error of a read that would have to wait. It is a temporary net.Error, which crypto/tls
// survives, keeping the part of a record that it has.
const errWouldBlock = syscall.EAGAIN

var errLateHandshake = errors.New("the server asked for a TLS handshake in the middle of other data")

// socket is a connection's descriptor on netpoll, beneath any TLS. Its writes do not block, and
// its reads block only on a goroutine that has taken the reading over from the poller.
type socket struct {
	netpoll.Connection
	fd     int
	poller *poller

	renegotiating *atomic.Bool // crypto/tls cannot suspend a handshake, so reads must then wait
	shutDown      atomic.Bool

	// in is the reading side.
	in struct {
		sync.Mutex
		unread     []byte // may be netpoll's own memory, unless handedOver
		readBytes  int    // toward maxWireBytes
		ended      bool   // nothing more will arrive
		handedOver bool   // a goroutine reads, and the poller only adds to unread
		news       bool   // there has been input or an end since that goroutine last asked
		changed    sync.Cond
	}

	mu          sync.Mutex // guards the writing side
	detached    bool       // the descriptor may be someone else's by now
	writeFailed bool
	unflushed   []byte    // what the kernel has yet to take
	flushing    bool      // a goroutine is working on unflushed
	flushed     sync.Cond // flushing has ended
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
	s.renegotiating, s.flushed.L, s.in.changed.L = &c.Renegotiating, &s.mu, &s.in
	s.Connection, s.poller, err = register(s.fd)
	return err
}

// SetWriteDeadline does nothing. crypto/tls calls it when it sends close_notify, and a
// netpoll timeout panics on a connection that has no remote address.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// Close shuts the socket down, and leaves the rest to its poller, which sees that as a hang-up. If netpoll's own Close
// met a callback on the poller, the poller would go on to free the connection, and wait for itself for ever.
func (s *socket) Close() error {
	if !s.IsActive() { // the poller has let go of it
		return s.Connection.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.detached && !s.shutDown.Swap(true) {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // fails only after a reset, which is a hang-up too
	}
	return nil
}

// detach ends writing. It must be called before netpoll closes the descriptor.
func (s *socket) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detached = true
}

// addInput takes bytes that have arrived, and reports whether the caller must read them, or else call handOver.
// Only netpoll's callbacks call it, so the descriptor is still the socket's own.
func (s *socket) addInput(arrived []byte, ended bool) (mustRead bool) {
	if len(arrived) > 0 && s.shutDown.Load() {
		// The kernel resets a connection that is closed with input left, but the poller has drained this one.
		// Without a reset, a peer that has filled the window would be stuck in its write for a minute.
		_ = unix.SetsockoptLinger(s.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	in := &s.in
	in.Lock()
	defer in.Unlock()
	in.ended = in.ended || ended
	if !in.handedOver {
		in.unread = arrived
		return true
	}
	if in.readBytes+len(in.unread) < maxWireBytes { // Read would not get to the rest
		in.unread = append(in.unread, arrived...)
	}
	in.news = true
	in.changed.Signal()
	return false
}

// handOver gives the reading to a goroutine that may block, until handBack returns true.
func (s *socket) handOver() {
	s.in.Lock()
	defer s.in.Unlock()
	s.in.handedOver, s.in.unread = true, bytes.Clone(s.in.unread)
}

// handBack returns the reading to the poller, unless there is news, which the caller must read first.
func (s *socket) handBack() (done, ended bool) {
	in := &s.in
	in.Lock()
	defer in.Unlock()
	if in.news {
		in.news = false
		return false, false
	}
	in.handedOver, in.unread = false, nil // whatever is left has broken the connection
	return true, in.ended
}

// Read returns what has arrived, or errWouldBlock.
func (s *socket) Read(p []byte) (int, error) {
	if s.renegotiating.Load() {
		s.awaitInput()
	}
	in := &s.in
	in.Lock()
	defer in.Unlock()
	switch {
	case in.readBytes >= maxWireBytes:
		return 0, conns.ErrOverrun
	case len(in.unread) == 0 && in.ended:
		return 0, io.EOF
	case len(in.unread) == 0 && s.renegotiating.Load(): // on the poller
		return 0, errLateHandshake
	case len(in.unread) == 0:
		return 0, errWouldBlock
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	in.readBytes += n
	return n, nil
}

// awaitInput blocks until a byte has arrived or the connection has ended. On the poller it returns at once.
func (s *socket) awaitInput() {
	in := &s.in
	in.Lock()
	defer in.Unlock()
	for in.handedOver && len(in.unread) == 0 && !in.ended {
		in.changed.Wait()
	}
}

// endResponse gives the peer a new allowance of maxWireBytes.
func (s *socket) endResponse() {
	s.in.Lock()
	defer s.in.Unlock()
	s.in.readBytes = 0
}

// Write leaves what the kernel does not take at once to a goroutine. It does not
// fail: a broken connection shows on the reading side, after whatever the peer
// had to say, so that a 413 is not mistaken for a broken pipe.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.writable():
	case s.flushing:
		s.unflushed = append(s.unflushed, p...)
	default:
		if n := writeAtOnce(s.fd, p); n < len(p) { // flush meets a lasting error again
			s.unflushed, s.flushing = append(s.unflushed, p[n:]...), true
			go s.flush()
		}
	}
	return len(p), nil
}

// writable is called with mu held.
func (s *socket) writable() bool { return !s.detached && !s.writeFailed && !s.shutDown.Load() }

// writeAtOnce returns how much of p the kernel has taken. The call cannot block, so it does not tell
// Go's scheduler, which would often hand the core to another thread meanwhile.
func writeAtOnce(fd int, p []byte) int {
	data := unsafe.Pointer(unsafe.SliceData(p))
	n, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO, uintptr(fd), uintptr(data), uintptr(len(p)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (s *socket) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unflushed) > 0 && s.writable() {
		p := s.unflushed
		s.unflushed = nil
		s.mu.Unlock()
		_, err := s.Connection.Write(p)
		s.mu.Lock()
		s.writeFailed = err != nil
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
	return s.writable()
}

// healthy reports whether the connection is open and has nothing left to write.
func (s *socket) healthy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writable() && !s.flushing && s.IsActive()
}
