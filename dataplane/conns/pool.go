package conns

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/dataplane/dial"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// Idle connections to queues are evicted first while they are more than one in idleQueueShare of MaxConns. A Kafka
// cluster names its own brokers, so one endpoint can leave a connection idle for each message, and not just for each
// attempt that it has in flight at once.
const idleQueueShare = 16

// Pool opens, counts and keeps a node's outgoing connections. It is safe for concurrent use.
type Pool struct {
	// Handshakes has a slot for each TLS handshake that may compute, shared between tenants.
	Handshakes *fair.Pool
	// Overruns counts the peers that were cut off for sending too much. The pool's users add theirs.
	Overruns *metrics.Counter

	cfg      Config
	dialer   *dial.Dialer
	sessions tls.ClientSessionCache
	roots    *lru.Cache[string, *x509.CertPool] // by ca_certificate

	exhausted, fullHandshakes, resumedHandshakes *metrics.Counter
	evictions                                    [kindCount]*metrics.Counter
	handshakeWait                                *metrics.FloatCounter

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup // the goroutines of Go, and adopted sockets

	shards [shardCount]shard

	// admitting is held to add a connection or a goroutine, and is taken before any shard's lock.
	admitting sync.Mutex
	open      atomic.Int64 // the connections that count toward MaxConns
}

// New returns a Pool.
func New(cfg Config) (*Pool, error) {
	cfg.setDefaults()
	dialer, err := dial.New(cfg.Dial)
	if err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	p := &Pool{
		Handshakes: fair.NewPool(int64(cfg.MaxHandshakes)),
		cfg:        cfg,
		dialer:     dialer,
		sessions:   tls.NewLRUClientSessionCache(maxSessions),
	}
	p.roots, _ = lru.New[string, *x509.CertPool](maxRootPools) // fails only for a size that is not positive
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for i := range p.shards {
		p.shards[i].init()
	}
	p.registerMetrics(cfg.Metrics)
	cfg.Logger.Debug("egress ready", "max_connections", cfg.MaxConns, "max_handshakes", cfg.MaxHandshakes)
	return p, nil
}

func (p *Pool) registerMetrics(set *metrics.Set) {
	p.Overruns = set.GetOrCreateCounter("hooklane_egress_overruns_total")
	p.exhausted = set.GetOrCreateCounter("hooklane_egress_exhausted_total")
	p.fullHandshakes = set.GetOrCreateCounter(`hooklane_egress_handshakes_total{kind="full"}`)
	p.resumedHandshakes = set.GetOrCreateCounter(`hooklane_egress_handshakes_total{kind="resumed"}`)
	p.handshakeWait = set.GetOrCreateFloatCounter("hooklane_egress_handshake_wait_seconds_total")
	p.evictions[httpKind] = set.GetOrCreateCounter("hooklane_egress_evictions_total")
	p.evictions[queueKind] = set.GetOrCreateCounter("hooklane_queue_evictions_total")
	gauge := func(name string, read func() int) {
		set.GetOrCreateGauge(name, func() float64 { return float64(read()) })
	}
	gauge(`hooklane_egress_connections{state="busy"}`, func() int {
		http := p.census(httpKind)
		return http.open - http.idle
	})
	gauge(`hooklane_egress_connections{state="idle"}`, func() int { return p.census(httpKind).idle })
	gauge(`hooklane_egress_connections{state="queue"}`, func() int { return p.census(queueKind).open })
	gauge("hooklane_queue_idle_connections", func() int { return p.census(queueKind).idle })
	gauge("hooklane_egress_connections_limit", p.MaxConns)
	gauge("hooklane_egress_root_pools", p.roots.Len)
}

// MaxConns returns how many connections can be in use at once.
func (p *Pool) MaxConns() int { return p.cfg.MaxConns }

// OpenConns returns how many connections count toward MaxConns.
func (p *Pool) OpenConns() int { return int(p.open.Load()) }

// Take returns the route's most recently used idle connection, or nil. The caller must Release or Close it.
// The connection is closed at the deadline, if the caller still has it.
func (p *Pool) Take(route *Route, deadline time.Time) *Conn {
	s := &p.shards[route.shard]
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := s.origins[route.origin]
	if conns == nil || conns.newestIdle == nil {
		return nil
	}
	c := conns.newestIdle
	s.removeIdle(c)
	c.setDeadline(deadline)
	return c
}

// Go runs work that may block, such as Open, in a goroutine that Close waits for. The context of the work ends when
// abort does, or at Close. If the pool is closed already, Go calls work itself, with a context that has ended.
func (p *Pool) Go(abort context.Context, work func(context.Context)) {
	p.admitting.Lock()
	if p.Closed() {
		p.admitting.Unlock()
		work(p.ctx)
		return
	}
	defer p.admitting.Unlock()
	p.running.Go(func() {
		ctx, cancel := context.WithCancel(p.ctx)
		defer cancel()
		defer context.AfterFunc(abort, cancel)()
		work(ctx)
	})
}

// Open returns a new connection, or else why there is none. The caller must Release or Close the connection.
// Open blocks until ctx ends or the clock runs out, and stops the clock while the tenant waits for a handshake slot.
// The new connection has no deadline until the caller calls CloseBy.
func (p *Pool) Open(ctx context.Context, route *Route, tenant string, clock *Clock) (*Conn, model.Result) {
	c := &Conn{Route: *route, pool: p, shard: &p.shards[route.shard], kind: route.identity.kind}
	evicted, failed := p.admit(c)
	if evicted != nil {
		evicted.Close()
	}
	if failed.Fault == "" {
		failed = c.connect(ctx, tenant, clock)
	}
	if failed.Fault != "" {
		c.Close()
		return nil, c.Complete(failed)
	}
	return c, model.Result{}
}

// admit counts a new connection toward the limit. If that takes the place of an idle one, the caller must close it.
func (p *Pool) admit(c *Conn) (evicted *Conn, failed model.Result) {
	p.admitting.Lock()
	defer p.admitting.Unlock()
	if p.Closed() {
		return nil, ShuttingDown()
	}
	for evicted == nil && p.open.Load() >= int64(p.cfg.MaxConns) {
		oldest := p.nextToEvict()
		if oldest == nil {
			p.exhausted.Inc()
			return nil, LocalFailure(model.FaultRefused, "the sender has no free connection")
		}
		oldest.shard.mu.Lock()
		if oldest.isIdle() { // else it has just been taken or closed
			oldest.shard.remove(oldest)
			p.evictions[oldest.kind].Inc()
			evicted = oldest
		}
		oldest.shard.mu.Unlock()
	}
	p.open.Add(1)
	c.reuseUntil = time.Now().Add(p.cfg.MaxAge - rand.N(p.cfg.MaxAge/5+1))
	c.shard.mu.Lock()
	defer c.shard.mu.Unlock()
	c.shard.add(c)
	return evicted, model.Result{}
}

// nextToEvict returns nil if no connection is idle.
func (p *Pool) nextToEvict() *Conn {
	http, queues := p.census(httpKind), p.census(queueKind)
	if http.idle == 0 || queues.idle > p.cfg.MaxConns/idleQueueShare {
		return queues.oldest
	}
	return http.oldest
}

// Publish restricts connections to the source addresses on the operator's list, and reports whether that leaves
// an address to send from. A connection from another address is closed, at once or when its user is done.
func (p *Pool) Publish(list model.EgressIPs) bool {
	p.dialer.Publish(list)
	p.closeWhere(func(c *Conn) bool {
		if c.Dialed == nil || p.dialer.MayReuse(c.Dialed.EgressIP) {
			return false
		}
		c.reuseUntil = time.Time{}
		return c.isIdle()
	})
	return p.dialer.CanSend()
}

// closeWhere chooses connections under the locks, and closes them outside.
func (p *Pool) closeWhere(choose func(*Conn) bool) {
	var chosen []*Conn
	p.admitting.Lock()
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		for c := range s.conns {
			if choose(c) {
				s.remove(c)
				chosen = append(chosen, c)
			}
		}
		s.mu.Unlock()
	}
	p.admitting.Unlock()
	for _, c := range chosen {
		c.Close()
	}
}

// Closed reports whether Close has been called.
func (p *Pool) Closed() bool { return p.ctx.Err() != nil }

// Close closes every connection and waits for the pool's users, who report their attempts before it returns.
// An attempt that had no response yet is reported as a local fault.
func (p *Pool) Close() {
	p.cancel()
	p.closeWhere(func(*Conn) bool { return true })
	p.dialer.Close()
	p.running.Wait()
}
