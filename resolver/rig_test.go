package resolver

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"hooklane/internal/testutil/dnstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testTimeout = 30 * time.Second
	never       = time.Hour // a limit that a passing test does not reach
	brief       = 50 * time.Millisecond
)

// rig is a Resolver with a server and a clock of its own. Its guard allows the
// documentation ranges. It waits for ever unless a test shortens a limit, so
// that a test shows which limit ended a wait without timing it.
type rig struct {
	*Resolver
	t       testing.TB
	dns     *dnstest.Server
	set     *metrics.Set
	elapsed atomic.Int64
}

func newRig(t testing.TB, changes ...func(*Config, *limits)) *rig {
	t.Helper()
	r := &rig{t: t, dns: startServer(t), set: metrics.NewSet()}
	c := Config{
		Servers: []netip.AddrPort{r.dns.Addr()}, Metrics: r.set,
		Guard: NewGuard(mustRanges("192.0.2.0/24", "2001:db8::/32"), nil),
	}
	l := limits{names: 1000, lookups: 1000, lookup: never, check: never, resend: never, failover: never, lateAAAA: never, lateA: never}
	for _, change := range changes {
		change(&c, &l)
	}
	var err error
	if r.Resolver, err = newResolver(c, l, func() time.Time { return time.Unix(0, r.elapsed.Load()) }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func startServer(t testing.TB) *dnstest.Server {
	t.Helper()
	s, err := dnstest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func addrs(list string) (all []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) add(lines ...string) {
	r.t.Helper()
	if err := r.dns.Add(lines...); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) resolve(host string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), testTimeout)
	defer cancel()
	approved, err := r.Resolve(ctx, host)
	var list []string
	for _, a := range approved {
		list = append(list, a.Addr().String())
	}
	return strings.Join(list, " "), err
}

func (r *rig) want(host, want string) {
	r.t.Helper()
	if got, err := r.resolve(host); got != want || err != nil {
		r.t.Errorf("%s gave %q, %v; want %s", host, got, err, want)
	}
}

func (r *rig) wantError(host string, want error) {
	r.t.Helper()
	if got, err := r.resolve(host); got != "" || !errors.Is(err, want) {
		r.t.Errorf("%s gave %q, %v; want %v", host, got, err, want)
	}
}

// wantCachedFor checks the life of a name's entry, and lets it expire.
func (r *rig) wantCachedFor(host string, ttl time.Duration) {
	r.t.Helper()
	cached := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.cache.get(host).freshAt(r.now())
	}
	r.advance(ttl - 1)
	before := cached()
	r.advance(1)
	if after := cached(); !before || after {
		r.t.Errorf("%s is cached just before %s: %t; at it: %t", host, ttl, before, after)
	}
}

func (r *rig) wantMetric(line string) {
	r.t.Helper()
	var page strings.Builder
	r.set.WritePrometheus(&page)
	if !strings.Contains(page.String(), line+"\n") {
		r.t.Errorf("no %s in\n%s", line, &page)
	}
}

// abandon starts a lookup and does not wait for it.
func (r *rig) abandon(host string) error {
	ctx, cancel := context.WithCancel(r.t.Context())
	cancel()
	_, err := r.Resolve(ctx, host)
	return err
}

// hold delays the replies for a name until release is called.
func (r *rig) hold(name string) (release func()) {
	gate := make(chan struct{})
	r.dns.Inject(name, func(e dnstest.Exchange) *dns.Msg {
		<-gate
		return e.Reply
	})
	release = sync.OnceFunc(func() { close(gate) })
	r.t.Cleanup(release)
	return release
}
