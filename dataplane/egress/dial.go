package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"hooklane/resolver"
)

const (
	// headStart is how long an address has before the next is tried beside it (RFC 8305).
	headStart = 250 * time.Millisecond

	// receiveBufferBytes keeps the TCP window small. netpoll reads whatever
	// arrives, so this is what slows a flood until a callback can end it.
	receiveBufferBytes = 32 << 10
)

// dialer makes every outgoing connection, and takes only approved addresses.
type dialer struct {
	net     net.Dialer
	timeout time.Duration

	mu    sync.Mutex
	first map[origin]netip.Addr // where to start, for origins with several addresses
}

func newDialer(timeout time.Duration) *dialer {
	return &dialer{
		// No keep-alive probes: an idle connection is closed before they would tell.
		net:     net.Dialer{KeepAlive: -1, ControlContext: limitWindow},
		timeout: timeout,
		first:   map[origin]netip.Addr{},
	}
}

func limitWindow(_ context.Context, _, _ string, raw syscall.RawConn) error {
	var err error
	controlErr := raw.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, receiveBufferBytes)
	})
	return errors.Join(controlErr, err)
}

// dial tries the addresses in turn, and returns the first connection made and
// the index of its address. There must be at least one.
func (d *dialer) dial(ctx context.Context, o origin, addrs []resolver.Approved) (*net.TCPConn, int, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	connect := func(i int) (*net.TCPConn, error) {
		return d.net.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addrs[i].Addr(), o.port))
	}
	if len(addrs) == 1 {
		tcp, err := connect(0)
		return tcp, 0, err
	}

	type outcome struct {
		tcp   *net.TCPConn
		index int
		err   error
	}
	var (
		outcomes       = make(chan outcome)
		start          = d.start(o, addrs)
		tried, pending int
		won            outcome
		failed         error
	)
	for {
		var impatience <-chan time.Time
		if tried == 0 || tried < len(addrs) && ctx.Err() == nil {
			i := (start + tried) % len(addrs)
			tried, pending = tried+1, pending+1
			impatience = time.After(min(headStart, d.timeout/4))
			go func() {
				tcp, err := connect(i)
				outcomes <- outcome{tcp, i, err}
			}()
		}
		if pending == 0 {
			break
		}
		select {
		case <-impatience:
		case out := <-outcomes:
			pending--
			switch {
			case out.err != nil:
				failed = moreTelling(failed, out.err)
			case won.tcp == nil:
				won = out
				cancel()
			default:
				out.tcp.Close()
			}
		}
	}
	if won.tcp == nil {
		return nil, 0, failed
	}
	return won.tcp, won.index, nil
}

func (d *dialer) start(o origin, addrs []resolver.Approved) int {
	d.mu.Lock()
	first := d.first[o]
	d.mu.Unlock()
	return max(0, slices.IndexFunc(addrs, func(a resolver.Approved) bool { return a.Addr() == first }))
}

// prefer makes the origin's next dial start at addr.
func (d *dialer) prefer(o origin, addr resolver.Approved) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, known := d.first[o]; !known && len(d.first) == maxOrigins {
		for victim := range d.first {
			delete(d.first, victim)
			break
		}
	}
	d.first[o] = addr.Addr()
}

// moreTelling picks the error to report when no address works. An address that
// we could not try might have worked; one with no route says the least.
func moreTelling(kept, next error) error {
	if kept == nil || exhausted(next) || unroutable(kept) {
		return next
	}
	return kept
}
