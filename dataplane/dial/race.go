package dial

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"hooklane/resolver"
)

const (
	// headStart is how long an address has before the next is tried beside it (RFC 8305).
	headStart     = 250 * time.Millisecond
	maxFavourites = 1 << 16
)

type hostPort struct {
	host string
	port uint16
}

// race tries the addresses in turn, and returns the first connection made.
func (d *Dialer) race(ctx context.Context, s hostPort, addrs []resolver.Approved, connect func(context.Context, resolver.Approved) (*Conn, error)) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	if len(addrs) == 1 {
		return connect(ctx, addrs[0])
	}

	type outcome struct {
		conn  *Conn
		index int
		err   error
	}
	var (
		outcomes       = make(chan outcome)
		start          = d.first.index(s, addrs)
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
	d.first.set(s, addrs[won.index])
	won.conn.Demote = func() { d.first.set(s, addrs[(won.index+1)%len(addrs)]) }
	return won.conn, nil
}

// favourites holds where to start, for services with several addresses.
type favourites struct {
	mu    sync.Mutex
	addrs map[hostPort]netip.Addr
}

func (f *favourites) index(s hostPort, addrs []resolver.Approved) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := f.addrs[s]
	return max(0, slices.IndexFunc(addrs, func(a resolver.Approved) bool { return a.Addr() == first }))
}

func (f *favourites) set(s hostPort, addr resolver.Approved) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.addrs == nil {
		f.addrs = map[hostPort]netip.Addr{}
	}
	if _, known := f.addrs[s]; !known && len(f.addrs) == maxFavourites {
		for victim := range f.addrs {
			delete(f.addrs, victim)
			break
		}
	}
	f.addrs[s] = addr.Addr()
}

func (f *favourites) size() float64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return float64(len(f.addrs))
}
