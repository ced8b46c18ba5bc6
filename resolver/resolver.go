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

// ErrUnavailable marks a local fault, which says nothing about the name.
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
	// HighestDescriptor, if set, fails a query whose socket gets a higher descriptor, as if there were none left.
	HighestDescriptor int
}

// limits are fixed but for tests.
type limits struct {
	names   int // in the cache
	lookups int // at once; each holds up to two sockets for each server

	lookup   time.Duration // for a name, aliases and all
	check    time.Duration // for the question that shows whether the servers work
	resend   time.Duration // before a UDP query is sent again; it doubles
	failover time.Duration // before the next server is asked as well
	lateAAAA time.Duration // for IPv6, once the IPv4 answer is known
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
	metrics   lookupMetrics

	ctx     context.Context // of the lookups, which outlive their callers
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.RWMutex
	cache   cache
	flights map[string]*flight
}

// flight is a lookup under way, which every caller that wants the name waits for.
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
		limits: l, now: now, cache: newCache(l.names), flights: map[string]*flight{},
	}
	if err := r.hosts.refresh(); err != nil {
		return nil, err
	}
	set := cmp.Or(c.Metrics, metrics.NewSet())
	if r.upstreams, err = newUpstreams(c.Servers, newDialer(c.HighestDescriptor), l, now, set); err != nil {
		return nil, err
	}
	r.metrics = newLookupMetrics(set, r)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Resolve returns at least one address of a host, given as in URL.Host, with
// IPv4 first. The slice is shared and must not be changed. If ctx ends first,
// the error is ctx's, or ErrUnavailable while the servers are known to be down;
// the lookup goes on, for other callers and for the cache.
func (r *Resolver) Resolve(ctx context.Context, host string) ([]Approved, error) {
	host = canonical(host)
	r.mu.RLock()
	last := r.cache.get(host)
	r.mu.RUnlock()
	now := r.now()
	if last.freshAt(now) {
		r.metrics.hits.Inc()
		if !now.Before(last.refreshAt) {
			r.join(host)
		}
		return last.addrs, last.err
	}
	got := r.await(ctx, r.join(host), last.usableStaleAt(now))
	if errors.Is(got.err, ErrUnavailable) && last.usableStaleAt(now) {
		r.metrics.stale.Inc()
		return last.addrs, nil
	}
	return got.addrs, got.err
}

// await does not wait for servers that are known to be down, if there are stale addresses to use.
func (r *Resolver) await(ctx context.Context, f *flight, hasStale bool) entry {
	if hasStale && r.upstreams.down.Load() {
		return entry{err: ErrUnavailable}
	}
	select {
	case <-f.done:
		return f.entry
	case <-ctx.Done():
		if r.upstreams.down.Load() {
			return entry{err: ErrUnavailable}
		}
		return entry{err: ctx.Err()}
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
	last, now := r.cache.get(host), r.now()
	switch literal, err := netip.ParseAddr(host); {
	case now.Before(last.refreshAt) && last.freshAt(now):
		return finishedFlight(last)
	case now.Before(last.refreshAt): // the servers were down a moment ago
		return finishedFlight(entry{err: ErrUnavailable})
	case err == nil:
		return finishedFlight(r.store(host, answer{addrs: []netip.Addr{literal}, ttl: maxTTL}))
	case r.ctx.Err() != nil:
		return finishedFlight(entry{err: errClosed})
	case (brokenZone(last.err) || last.freshAt(now)) && len(r.flights) >= r.limits.lookups/2:
		// Broken names may hang, and a refresh can wait. Together they get only half of the lookups.
		r.metrics.shed.Inc()
		return finishedFlight(last)
	case len(r.flights) >= r.limits.lookups:
		r.metrics.shed.Inc()
		return finishedFlight(entry{err: errBusy})
	}
	f := &flight{done: make(chan struct{})}
	r.flights[host] = f
	r.running.Go(func() { r.runFlight(host, f) })
	return f
}

func finishedFlight(e entry) *flight {
	f := &flight{done: make(chan struct{}), entry: e}
	close(f.done)
	return f
}

func (r *Resolver) runFlight(host string, f *flight) {
	defer close(f.done)
	started := time.Now()
	a := r.lookUp(r.ctx, host)
	r.metrics.seconds.UpdateDuration(started)

	r.mu.Lock()
	defer r.mu.Unlock()
	f.entry = r.store(host, a)
	delete(r.flights, host)
}

// store shows an answer to the guard and caches the verdict. The caller holds mu.
func (r *Resolver) store(host string, a answer) entry {
	var addrs []Approved
	if a.err == nil {
		addrs, a.err = r.guard.approve(a.addrs)
	}
	r.metrics.count(a.err)
	now := r.now()
	e := newEntry(addrs, a.err, now, a.ttl)
	switch last := r.cache.get(host); {
	case a.unanswered() && last.freshAt(now): // a refresh that fails takes nothing away
		last.refreshAt = last.expires
		r.cache.put(host, last)
	case errors.Is(a.err, ErrUnavailable) && last.usableStaleAt(now):
		last.refreshAt = e.expires
		r.cache.put(host, last)
	case r.cache.put(host, e):
		r.metrics.evictions.Inc()
	}
	return e
}

// Close ends the lookups under way, with ErrUnavailable, and waits for them.
func (r *Resolver) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}
