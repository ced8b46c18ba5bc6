package resolver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// ErrUnavailable marks a fault on our side, which says nothing about the name.
var ErrUnavailable = errors.New("the sender's DNS servers are unavailable")

var (
	errBusy   = fmt.Errorf("%w: too many names are being looked up", ErrUnavailable)
	errClosed = fmt.Errorf("%w: the sender is shutting down", ErrUnavailable)
)

// Config configures a Resolver.
type Config struct {
	Servers   []netip.AddrPort // in order of preference; nil means those of /etc/resolv.conf
	HostsFile string           // empty means none; a missing file counts as an empty one
	Guard     *Guard           // nil permits the public internet only
	Metrics   *metrics.Set
}

// limits are fixed but for tests.
type limits struct {
	names   int // in the cache
	lookups int // at once; each holds up to two sockets for each server

	lookup   time.Duration // for a name, aliases and all
	check    time.Duration // for the question that shows whether the servers work
	resend   time.Duration // before a UDP query is sent again; it doubles
	failover time.Duration // before the next server is asked as well
	lateAAAA time.Duration // for IPv6, once IPv4 has settled the matter
	lateA    time.Duration // the reverse; it outlasts one resend, as IPv6 alone is often of no use
}

func defaultLimits() limits {
	return limits{
		names: 1 << 17, lookups: 4096,
		lookup: 4 * time.Second, check: 1500 * time.Millisecond,
		resend: 400 * time.Millisecond, failover: 300 * time.Millisecond,
		lateAAAA: 250 * time.Millisecond, lateA: 700 * time.Millisecond,
	}
}

// Resolver finds the approved addresses of hosts. It is safe for concurrent use,
// and runs goroutines only while it looks names up.
type Resolver struct {
	guard     *Guard
	hosts     *hostsFile
	upstreams *upstreams
	limits    limits
	now       func() time.Time
	meters    meters

	ctx     context.Context // of the lookups, which outlive those who asked
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.RWMutex
	cache   cache
	flights map[string]*flight
}

// flight is a lookup under way, which all who want its name wait for.
type flight struct {
	done chan struct{}
	entry
}

// New returns a Resolver. It sends no query.
func New(c Config) (*Resolver, error) { return newResolver(c, defaultLimits(), time.Now) }

func newResolver(c Config, l limits, now func() time.Time) (_ *Resolver, err error) {
	if len(c.Servers) == 0 {
		if c.Servers, err = readServers("/etc/resolv.conf"); err != nil {
			return nil, err
		}
	}
	r := &Resolver{
		guard: cmp.Or(c.Guard, NewGuard(nil, nil)), hosts: &hostsFile{path: c.HostsFile},
		limits: l, now: now, cache: cache{}, flights: map[string]*flight{},
	}
	if err := r.hosts.refresh(); err != nil {
		return nil, err
	}
	set := cmp.Or(c.Metrics, metrics.NewSet())
	if r.upstreams, err = newUpstreams(c.Servers, l, now, set); err != nil {
		return nil, err
	}
	r.meters = newMeters(set, r)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Cached returns what Resolve would, if the answer is at hand. It never waits
// and never allocates.
func (r *Resolver) Cached(host string) (addrs []Approved, ok bool, err error) {
	r.mu.RLock()
	e := r.cache[host]
	r.mu.RUnlock()
	if !e.freshAt(r.now()) {
		return nil, false, nil
	}
	r.meters.hits.Inc()
	return e.addrs, true, e.err
}

// Resolve returns at least one address of a host, given as in URL.Host, with
// IPv4 first. The slice is shared and must not be changed. If ctx ends first,
// the error is ctx's, or ErrUnavailable while the servers are known to be down;
// the lookup goes on, for other callers and for the cache.
func (r *Resolver) Resolve(ctx context.Context, host string) ([]Approved, error) {
	host = canonical(host)
	if addrs, ok, err := r.Cached(host); ok {
		return addrs, err
	}
	f := r.join(host)
	select {
	case <-f.done:
		return f.addrs, f.err
	case <-ctx.Done():
		if r.upstreams.down.Load() {
			return nil, ErrUnavailable
		}
		return nil, ctx.Err()
	}
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// join returns the flight for a host, and starts it if there is none.
func (r *Resolver) join(host string) *flight {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.flights[host]; f != nil {
		return f
	}
	last := r.cache[host]
	switch literal, err := netip.ParseAddr(host); {
	case last.freshAt(r.now()):
		return landed(last)
	case err == nil:
		return landed(r.store(host, answer{addrs: []netip.Addr{literal}, ttl: maxTTL}))
	case r.ctx.Err() != nil:
		return landed(entry{err: errClosed})
	case brokenZone(last.err) && len(r.flights) >= r.limits.lookups/2:
		// Broken names may hang. They get half of the lookups, so they cannot crowd out the rest.
		r.meters.shed.Inc()
		return landed(last)
	case len(r.flights) >= r.limits.lookups:
		r.meters.shed.Inc()
		return landed(entry{err: errBusy})
	}
	f := &flight{done: make(chan struct{})}
	r.flights[host] = f
	r.running.Go(func() { r.fly(host, f) })
	return f
}

func landed(e entry) *flight {
	f := &flight{done: make(chan struct{}), entry: e}
	close(f.done)
	return f
}

func (r *Resolver) fly(host string, f *flight) {
	defer close(f.done)
	started := time.Now()
	a := r.lookUp(r.ctx, host)
	r.meters.seconds.UpdateDuration(started)

	r.mu.Lock()
	defer r.mu.Unlock()
	f.entry = r.store(host, a)
	delete(r.flights, host)
}

// store shows an answer to the guard and caches the verdict. The caller holds mu.
func (r *Resolver) store(host string, a answer) entry {
	e := entry{err: a.err, expires: r.now().Add(a.ttl)}
	if a.err == nil {
		e.addrs, e.err = r.guard.approve(a.addrs)
	}
	if r.cache.put(host, e, r.limits.names) {
		r.meters.evictions.Inc()
	}
	r.meters.count(e.err)
	return e
}

// Close ends the lookups under way, with ErrUnavailable, and waits for them.
func (r *Resolver) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}
