package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// Reporter receives the result of a Send: exactly once, on any goroutine, and
// perhaps before Send returns. It must not block, nor call Close.
type Reporter interface {
	Report(model.Result)
}

// Client sends webhooks. It is safe for concurrent use.
type Client struct {
	cfg       Config
	dialer    *dial.Dialer
	sessions  tls.ClientSessionCache
	anonymous *identity
	roots     rootPools
	cpu       *fair.Pool // a token for each handshake that is computing, by tenant
	count     counters

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup // connections, and the goroutines that open and feed them

	mu     sync.Mutex // never held across I/O or a Report
	closed bool
	busy   int // attempts in progress; each holds a connection or the right to open one
	lent   int // open Loans
	idle   pool
	conns  map[*conn]struct{}
}

// webhookAttempt is a Request in progress.
type webhookAttempt struct {
	Request
	reporter Reporter
	started  time.Time // moved forward by time spent waiting on our own limits
}

func (a *webhookAttempt) deadline() time.Time { return a.started.Add(a.Target.timeout) }

func (a *webhookAttempt) report(r model.Result, now time.Time) {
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
	dialer, err := dial.New(cfg.Dial)
	if err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	c := &Client{
		cfg:      cfg,
		dialer:   dialer,
		roots:    rootPools{base: cfg.Roots},
		sessions: tls.NewLRUClientSessionCache(maxOrigins),
		cpu:      fair.NewPool(int64(cfg.MaxHandshakes)),
		idle:     pool{top: map[origin]*conn{}},
		conns:    map[*conn]struct{}{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.anonymous = &identity{sessions: c.sessions, load: func() (credentials, error) { return credentials{roots: cfg.Roots}, nil }}
	c.registerMetrics(cfg.Metrics)
	cfg.Logger.Debug("egress ready", "max_connections", cfg.MaxConns, "max_handshakes", cfg.MaxHandshakes)
	return c, nil
}

// MaxConns returns how many attempts can be in progress at once. A Send past
// that is reported at once, with LocalFault set.
func (c *Client) MaxConns() int { return c.cfg.MaxConns }

// Publish holds sending to the operator's list, on the connections that are open
// too. It reports whether that leaves an address to send from.
func (c *Client) Publish(list model.EgressIPs) bool {
	c.dialer.Publish(list)
	var unlisted []*conn
	c.mu.Lock()
	for conn := range c.conns {
		if !c.dialer.MayReuse(conn.egressIP) {
			if conn.retireAt = (time.Time{}); conn.pooled {
				c.idle.remove(conn)
				unlisted = append(unlisted, conn)
			}
		}
	}
	c.mu.Unlock()
	for _, conn := range unlisted {
		conn.close()
	}
	return c.dialer.CanSend()
}

// Send makes one attempt, and never blocks.
func (c *Client) Send(req Request, reporter Reporter) {
	switch a := (webhookAttempt{req, reporter, time.Now()}); {
	case !req.fitsHeaders():
		a.report(failure(model.FaultProtocol, "the event's id or content type holds a control character"), a.started)
	case req.Target.tokens != nil:
		(&oauthAttempt{client: c, attempt: a}).send()
	default:
		c.send(a)
	}
}

func (c *Client) send(a webhookAttempt) {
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
	warm := c.idle.takeNewest(a.Target.origin)
	if warm == nil {
		c.startDial(a)
		c.mu.Unlock()
		return
	}
	warm.begin(a)
	c.mu.Unlock()
	c.count.reused.Inc()
	warm.send(a.Request, a.started)
}

// spawn runs work that Close waits for. It returns false if the client is closed.
func (c *Client) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.running.Go(work)
	}
	return !c.closed
}

// reportThrough reports an attempt that had a connection, once it is clear
// that a break or a silence was not the doing of a proxy on the way.
func (c *Client) reportThrough(via dial.Via, a webhookAttempt, r model.Result, now time.Time) {
	if !via.IsProxy() || r.LocalFault || r.Fault != model.FaultReset && r.Fault != model.FaultTimeout {
		a.report(r, now)
		return
	}
	c.blame(via, a, r, now)
}

func (c *Client) blame(via dial.Via, a webhookAttempt, r model.Result, now time.Time) {
	asked := c.spawn(func() {
		if via.Failed(c.ctx) {
			r = ours(r.Fault, dial.ErrProxy.Error())
		}
		a.report(r, now)
	})
	if !asked {
		a.report(shuttingDown(), now)
	}
}

// startDial opens a connection for an attempt that is counted as busy. The
// caller holds mu.
func (c *Client) startDial(a webhookAttempt) {
	evicted := c.makeRoom()
	c.running.Go(func() {
		if evicted != nil {
			evicted.close()
		}
		c.open(a)
	})
}

// makeRoom returns an idle connection to close, if there are too many. The caller holds mu.
func (c *Client) makeRoom() *conn {
	if c.idle.len == 0 || c.busy+c.lent+c.idle.len <= c.cfg.MaxConns {
		return nil
	}
	c.count.evictions.Inc()
	return c.idle.takeOldest()
}

// Close ends the attempts in progress, and reports them before it returns: with
// LocalFault set, unless their status line had arrived.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	conns := slices.Collect(maps.Keys(c.conns))
	c.mu.Unlock()

	c.cancel()
	for _, conn := range conns {
		conn.close()
	}
	c.dialer.Close()
	c.running.Wait()
	return nil
}
