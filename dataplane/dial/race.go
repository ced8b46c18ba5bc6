package dial

import (
	"context"
	"slices"
	"time"

	"hooklane/resolver"
)

const (
	// headStart is how long an address has before the next is tried beside it (RFC 8305).
	headStart = 250 * time.Millisecond
	// maxPreferred limits the servers whose working address is remembered.
	maxPreferred = 1 << 16
)

type hostPort struct {
	host string
	port uint16
}

type connectFunc func(context.Context, resolver.Approved) (*Conn, error)

// race tries the addresses in turn, and returns the first connection made.
func (d *Dialer) race(ctx context.Context, s hostPort, addrs []resolver.Approved, connect connectFunc) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	if len(addrs) == 1 {
		return connect(ctx, addrs[0])
	}

	preferred, _ := d.preferred.Get(s)
	start := max(0, slices.Index(addrs, preferred))

	type outcome struct {
		conn  *Conn
		index int
		err   error
	}
	var (
		outcomes       = make(chan outcome)
		tried, pending int
		won            outcome
		failed         error
	)
	for {
		var tryNext <-chan time.Time
		if tried == 0 || tried < len(addrs) && ctx.Err() == nil {
			i := (start + tried) % len(addrs)
			tried, pending = tried+1, pending+1
			tryNext = time.After(min(headStart, d.cfg.Timeout/4))
			go func() {
				conn, err := connect(ctx, addrs[i])
				outcomes <- outcome{conn, i, err}
			}()
		}
		if pending == 0 {
			break
		}
		select {
		case <-tryNext:
		case out := <-outcomes:
			pending--
			switch {
			case out.err != nil:
				failed = moreInformative(failed, out.err)
			case won.conn == nil:
				won = out
				cancel()
			default:
				out.conn.Close()
			}
		}
	}
	if won.conn == nil {
		return nil, failed
	}
	d.preferred.Add(s, addrs[won.index])
	won.conn.Demote = func() { d.preferred.Add(s, addrs[(won.index+1)%len(addrs)]) }
	return won.conn, nil
}
