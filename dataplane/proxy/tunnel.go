package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hooklane/dataplane/dial"
)

const (
	bufferBytes = 32 << 10
	// tlsBufferBytes is held even by an idle tunnel, since crypto/tls cannot wait without one.
	tlsBufferBytes = 4 << 10
	// halfClosedIdle is the idle timeout once one end has finished. A destination that
	// ignores that must not keep a tunnel long after each attempt has given up on it.
	halfClosedIdle = 15 * time.Second
	// stuckAfter is how long a write to the destination takes before the tunnel counts as lingering.
	stuckAfter = 250 * time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// tunnel returns at once, so that a tunnel does not keep the stack and the buffers that reading its request took.
func (s *Server) tunnel(client net.Conn, early []byte, upstream *dial.Conn) {
	t := &tunnel{session: s.sessions.add(client, upstream.TCP), sessions: &s.sessions}
	head := "HTTP/1.1 200 OK\r\n" + dial.EgressHeader + ": " + upstream.EgressIP.String() + "\r\n\r\n"
	if _, err := io.WriteString(client, head); err != nil {
		t.close()
	}
	_ = t.upstream.SetWriteDeadline(time.Now().Add(stuckAfter))
	go t.relay(t.upstream, t.client, bytes.Clone(early))
	go t.relay(t.client, t.upstream, nil)
}

type tunnel struct {
	*session
	sessions   *sessionTable
	halfClosed atomic.Bool
}

// relay runs one direction. It passes a half-close on, and the other direction may continue.
func (t *tunnel) relay(to, from net.Conn, early []byte) {
	err := errWrite
	if len(early) == 0 || t.write(to, from, early) {
		err = t.copy(to, from)
	}
	if errors.Is(err, io.EOF) && !t.halfClosed.Load() {
		closeWrite(to)
	} else if !errors.Is(err, errWrite) { // a peer that has stopped reading may still have an answer on its way
		t.close()
	}
	if t.halfClosed.Swap(true) {
		t.close()
		t.sessions.remove(t.session)
	} else {
		setHalfClosedDeadline(to)
		t.sessions.setLingering(t.session, true)
	}
}

func closeWrite(conn net.Conn) {
	_ = conn.(interface{ CloseWrite() error }).CloseWrite() // if it is broken, reading finds out
}

func setHalfClosedDeadline(remaining net.Conn) {
	_ = remaining.SetReadDeadline(time.Now().Add(halfClosedIdle)) // fails only if it is closed
}

var errWrite = errors.New("the other end takes no more")

// copy returns io.EOF, errWrite, or why it could not read.
func (t *tunnel) copy(to, from net.Conn) error {
	if tcp, plain := from.(*net.TCPConn); plain {
		return t.copyTCP(to, tcp)
	}
	for buf := make([]byte, tlsBufferBytes); ; {
		n, err := from.Read(buf)
		if n > 0 && !t.write(to, from, buf[:n]) {
			return errWrite
		}
		if err != nil {
			return err
		}
	}
}

// copyTCP borrows a buffer only while there is something to read. splice would
// copy less, but holds two more descriptors for each direction of an idle tunnel.
func (t *tunnel) copyTCP(to net.Conn, from *net.TCPConn) (err error) {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	var buf *[bufferBytes]byte
	var n int
	read := func(fd uintptr) (done bool) {
		buf = buffers.Get().(*[bufferBytes]byte)
		n, err = syscall.Read(int(fd), buf[:])
		if n <= 0 {
			buffers.Put(buf)
			buf = nil
		}
		return err != syscall.EAGAIN //nolint:errorlint // Read returns a bare Errno
	}
	for {
		switch waitErr := raw.Read(read); {
		case waitErr != nil:
			return waitErr
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		}
		written := t.write(to, from, buf[:n])
		buffers.Put(buf)
		if !written {
			return errWrite
		}
	}
}

func (t *tunnel) write(to, from net.Conn, p []byte) bool {
	t.touch()
	n, err := to.Write(p)
	if to == t.upstream && errors.Is(err, os.ErrDeadlineExceeded) {
		err = t.finishWrite(p[n:])
	}
	if t.halfClosed.Load() {
		setHalfClosedDeadline(from)
	}
	return err == nil
}

// finishWrite goes on with a write that met the deadline, which is renewed only then and
// not for each write. While a write is stuck, nothing would see the client leave.
func (t *tunnel) finishWrite(p []byte) error {
	for tries := 0; ; tries++ {
		_ = t.upstream.SetWriteDeadline(time.Now().Add(stuckAfter)) // if it is closed, the write says so
		n, err := t.upstream.Write(p)
		stuck := errors.Is(err, os.ErrDeadlineExceeded)
		if stuck || tries > 0 {
			t.sessions.setLingering(t.session, stuck || t.halfClosed.Load())
		}
		p = p[n:]
		if !stuck {
			return err
		}
	}
}
