package resolver

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"

	"hooklane/internal/hedge"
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

func newUpstreams(
	addrs []netip.AddrPort, dialer *net.Dialer, l limits, now func() time.Time, set *metrics.Set,
) (*upstreams, error) {
	u := &upstreams{limits: l, now: now}
	for _, addr := range addrs {
		if !addr.IsValid() || addr.Port() == 0 {
			return nil, fmt.Errorf("DNS server %s must be an address and a port, such as 10.0.0.2:53", addr)
		}
		u.servers = append(u.servers, &server{
			addr: addr.String(), dialer: dialer, resend: l.resend,
			queries: set.GetOrCreateCounter(fmt.Sprintf("hooklane_dns_server_queries_total{server=%q}", addr)),
			answers: set.GetOrCreateCounter(fmt.Sprintf("hooklane_dns_server_answers_total{server=%q}", addr)),
		})
	}
	return u, nil
}

// ask returns the first reply that is an answer, even a negative answer. It also asks
// the next server when a server fails or is slow, and keeps listening to the slow server.
// The error is errSilent, errFailing, or ErrUnavailable if none could be reached.
func (u *upstreams) ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	var first int
	if f := u.fallback.Load(); f != nil && u.now().Before(f.until) {
		first = f.server
	}
	try := func(ctx context.Context, i int) (*dns.Msg, error) { return u.servers[i].exchange(ctx, name, qtype) }
	reply, answered, errs := hedge.First(ctx, len(u.servers), first, u.limits.failover, try, func(*dns.Msg) {})
	if reply == nil {
		for _, err := range slices.Backward(errs) {
			if brokenZone(err) {
				return nil, err
			}
		}
		return nil, ErrUnavailable
	}
	u.down.Store(false)
	if answered != first {
		u.fallback.Store(&fallback{answered, u.now().Add(fallbackFor)})
	}
	return reply, nil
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
