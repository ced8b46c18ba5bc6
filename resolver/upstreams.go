package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"
)

// fallbackFor is how long a server that answered in place of the first server is asked before it.
const fallbackFor = 30 * time.Second

// upstreams are the recursive servers that we ask.
type upstreams struct {
	servers []*server
	limits  limits
	now     func() time.Time

	fallback atomic.Pointer[fallback]
	checks   singleflight.Group
	down     atomic.Bool // a check failed, and no server has answered since
}

type fallback struct {
	server int
	until  time.Time
}

func newUpstreams(addrs []netip.AddrPort, l limits, now func() time.Time, set *metrics.Set) (*upstreams, error) {
	u := &upstreams{limits: l, now: now}
	for _, addr := range addrs {
		if !addr.IsValid() || addr.Port() == 0 {
			return nil, fmt.Errorf("DNS server %s must be an address and a port, such as 10.0.0.2:53", addr)
		}
		u.servers = append(u.servers, newServer(addr, l.resend, set))
	}
	u.fallback.Store(&fallback{})
	return u, nil
}

// ask returns the first reply that is an answer, even a negative answer. It also asks
// the next server when a server fails or is slow, and keeps listening to the slow server.
// The error is errSilent, errFailing, or ErrUnavailable if none could be reached.
func (u *upstreams) ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	type result struct {
		server int
		reply  *dns.Msg
		err    error
	}
	var exchanges sync.WaitGroup
	defer exchanges.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results := make(chan result, len(u.servers))
	first, verdict := u.first(), ErrUnavailable
	for asked, failed := 0, 0; failed < len(u.servers); {
		var slow <-chan time.Time
		if asked < len(u.servers) {
			i := (first + asked) % len(u.servers)
			exchanges.Go(func() {
				reply, err := u.servers[i].exchange(ctx, name, qtype)
				results <- result{i, reply, err}
			})
			asked++
			slow = time.After(u.limits.failover)
		}
		select {
		case <-slow:
		case r := <-results:
			if r.err == nil {
				u.answered(r.server, first)
				return r.reply, nil
			}
			failed++
			if !errors.Is(r.err, ErrUnavailable) {
				verdict = r.err
			}
		}
	}
	return nil, verdict
}

func (u *upstreams) first() int {
	if d := u.fallback.Load(); u.now().Before(d.until) {
		return d.server
	}
	return 0
}

func (u *upstreams) answered(server, askedFirst int) {
	u.down.Store(false)
	if server != askedFirst {
		u.fallback.Store(&fallback{server, u.now().Add(fallbackFor)})
	}
}

// working reports whether any server can answer a question that no tenant can
// influence. Concurrent callers share one query.
func (u *upstreams) working(ctx context.Context) bool {
	_, err, _ := u.checks.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, u.limits.check)
		defer cancel()
		_, err := u.ask(ctx, ".", dns.TypeNS)
		u.down.Store(err != nil)
		return nil, err
	})
	return err == nil
}
