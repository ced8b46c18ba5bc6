package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"hooklane/internal/model"
)

// Reporter receives the result of a Send: exactly once, on any goroutine, and
// perhaps before Send returns. It must not block, nor call Close.
type Reporter interface {
	Report(model.Result)
}

// Client sends webhooks. It is safe for concurrent use.
type Client struct {
	cfg      Config
	dialer   *dialer
	sessions tls.ClientSessionCache
	cpu      chan struct{} // holds a token for each handshake that is computing
	count    counters

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup // connections, and the goroutines that open and feed them

	mu     sync.Mutex // never held across I/O or a Report
	closed bool
	busy   int // attempts in progress; each holds a connection or the right to open one
	idle   pool
	conns  map[*conn]struct{}
}

// attempt is a Request in progress.
type attempt struct {
	Request
	reporter Reporter
	started  time.Time // moved forward by time spent waiting on our own limits
}

func (a *attempt) deadline() time.Time { return a.started.Add(a.Target.timeout) }

func (a *attempt) report(r model.Result, now time.Time) {
	r.StartedAt, r.Duration = a.started, now.Sub(a.started)
	a.reporter.Report(r)
}

// New returns a Client.
func New(cfg Config) (*Client, error) {
	if err := cfg.complete(); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	if err := startNetpoll(); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	c := &Client{
		cfg:      cfg,
		dialer:   newDialer(cfg.ConnectTimeout),
		sessions: tls.NewLRUClientSessionCache(maxOrigins),
		cpu:      make(chan struct{}, cfg.MaxHandshakes),
		idle:     pool{top: map[origin]*conn{}},
		conns:    map[*conn]struct{}{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.registerMetrics(cfg.Metrics)
	cfg.Logger.Debug("egress ready", "max_connections", cfg.MaxConns, "max_handshakes", cfg.MaxHandshakes)
	return c, nil
}

// MaxConns returns how many attempts can be in progress at once. A Send past
// that is reported at once, with Ours set.
func (c *Client) MaxConns() int { return c.cfg.MaxConns }

// Send makes one attempt, and never blocks.
func (c *Client) Send(req Request, reporter Reporter) {
	a := attempt{req, reporter, time.Now()}
	if !req.fitsHeaders() {
		a.report(failure(model.FaultProtocol, "the event's id or content type holds a control character"), a.started)
		return
	}
	c.mu.Lock()
	switch {
	case c.closed:
		c.mu.Unlock()
		a.report(shuttingDown(), a.started)
		return
	case c.busy == c.cfg.MaxConns:
		c.mu.Unlock()
		c.count.refusals.Inc()
		a.report(ours(model.FaultRefused, "the sender has no free connection"), a.started)
		return
	}
	c.busy++
	warm := c.idle.takeNewest(req.Target.origin)
	if warm == nil {
		c.startDial(a)
		c.mu.Unlock()
		return
	}
	warm.begin(a)
	c.mu.Unlock()
	warm.send(req, a.started)
}

// startDial opens a connection for an attempt that is counted as busy. The
// caller holds mu.
func (c *Client) startDial(a attempt) {
	var evicted *conn
	if c.busy+c.idle.len > c.cfg.MaxConns {
		evicted = c.idle.takeOldest()
		c.count.evictions.Inc()
	}
	c.running.Go(func() {
		if evicted != nil {
			evicted.close()
		}
		c.open(a)
	})
}

// Close ends the attempts in progress, and reports them before it returns: with
// Ours set, unless their status line had arrived.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	conns := slices.Collect(maps.Keys(c.conns))
	c.mu.Unlock()

	c.cancel()
	for _, conn := range conns {
		conn.close()
	}
	c.running.Wait()
	return nil
}
