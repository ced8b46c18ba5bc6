package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/task"
)

const (
	dialTimeout = 10 * time.Second
	// quietInterval is how long a broker may leave a request waiting before it is probed.
	// It is well above fetchWait, so a broker that is being read is never probed.
	quietInterval = time.Second
	probeTimeout  = 3 * time.Second
	probePause    = 100 * time.Millisecond
	// forgetAfter is far longer than the client keeps an idle connection.
	forgetAfter = 10 * time.Minute
)

var errBrokerSilent = errors.New("the broker has stopped answering")

// dialer makes the connections of all a Stream's clients, and closes those to a
// broker that has stopped answering.
//
// A broker that dies refuses connections, and the client moves on at once. One that
// is frozen or cut off refuses nothing. The client then waits out each request: 10 s
// for a fetch, 20 s for a write and 70 s for a join. It also keeps sending questions
// that any broker could answer to that one, even after the cluster has dropped it,
// if it is a seed. These waits add up to a minute. Shorter timeouts are no cure,
// since a healthy join or a large write may need the whole of them.
//
// So the dialer makes a silent broker look dead. A broker is silent if all of these hold:
//
//  1. A connection waits for it, and no connection has had a byte from it for quietInterval.
//  2. It does not answer a probe on a new connection either.
//  3. Another broker does answer. Otherwise the fault may be local, and there is nowhere else to go.
//
// Its connections are then closed, and dials fail at once until a probe is answered.
// A wrong verdict loses nothing: the client sends its requests again, and the
// brokers drop repeated writes.
type dialer struct {
	access access
	seeds  []string
	log    *slog.Logger
	silent *metrics.Gauge

	life     context.Context
	watchers sync.WaitGroup

	mu    sync.Mutex
	peers map[string]*peer // by address
}

// peer is what all the connections to one address share.
type peer struct {
	address string
	waiting atomic.Int32 // dials, reads and writes under way; the client reads only when it expects an answer
	heard   atomic.Int64 // reads that brought bytes

	// These are guarded by dialer.mu.
	dialed    time.Time
	answering context.Context // ends when the broker is found silent
	cut       context.CancelFunc
}

func newDialer(life context.Context, a access, seeds []string, log *slog.Logger, set *metrics.Set) *dialer {
	return &dialer{
		access: a, seeds: seeds, log: log, life: life, peers: map[string]*peer{},
		silent: set.GetOrCreateGauge("hooklane_stream_silent_brokers", nil),
	}
}

// wait returns when the watchers have seen that the Stream is closed.
func (d *dialer) wait() {
	d.mu.Lock()
	clear(d.peers) // under the lock, so that a watcher that is being started is counted
	d.mu.Unlock()
	d.watchers.Wait()
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	p, answering := d.peerAt(address)
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(answering, cancel)()

	var conn net.Conn
	err := answering.Err()
	if err == nil {
		conn, err = p.connect(ctx, answering, network)
	}
	if err == nil && d.access.tls != nil {
		conn, err = secure(ctx, conn, d.access.tls, address)
	}
	if err != nil && answering.Err() != nil {
		// The client knows a refused connection by this type and Op.
		return nil, &net.OpError{Op: "dial", Net: network, Err: errBrokerSilent}
	}
	return conn, err
}

// dialRetryably is dial for a member. The client retries a request after a dial that
// timed out, but not always after one that was refused. A heartbeat would then fail,
// and cost the member its partitions, because a dead broker was asked for the coordinator.
func (d *dialer) dialRetryably(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := d.dial(ctx, network, address)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return nil, &net.OpError{Op: op.Op, Net: op.Net, Addr: op.Addr, Err: retryableError{op.Err}}
	}
	return conn, err
}

// retryableError looks like a timeout to the client. It has no Unwrap, or the client would judge by the cause.
type retryableError struct{ error }

func (retryableError) Timeout() bool   { return true }
func (retryableError) Temporary() bool { return true }

func (d *dialer) peerAt(address string) (_ *peer, answering context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.peers[address]
	if p == nil {
		p = &peer{address: address}
		p.answering, p.cut = context.WithCancel(context.Background())
		if d.life.Err() == nil {
			d.peers[address] = p
			d.watchers.Go(func() { d.watch(p) })
		}
	}
	p.dialed = time.Now()
	return p, p.answering
}

func (p *peer) connect(ctx, answering context.Context, network string) (net.Conn, error) {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	conn, err := new(net.Dialer).DialContext(ctx, network, p.address)
	if err != nil {
		return nil, err
	}
	// The connection's next read or write reports the closing.
	release := context.AfterFunc(answering, func() { _ = conn.Close() })
	return &watchedConn{Conn: conn, peer: p, release: release}, nil
}

// secure closes conn if the handshake fails.
func secure(ctx context.Context, conn net.Conn, config *tls.Config, address string) (net.Conn, error) {
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialed
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

// watch runs until the Stream is closed, or its clients have long stopped using the address.
func (d *dialer) watch(p *peer) {
	heard, used := p.heard.Load(), time.Now()
	for task.Sleep(d.life, quietInterval) == nil {
		switch {
		case p.heard.Load() != heard:
			heard, used = p.heard.Load(), time.Now()
		case p.waiting.Load() > 0:
			if isSilence(d.probe(p.address)) && d.anotherAnswers(p.address) && p.heard.Load() == heard {
				d.cutOff(p)
			}
		case time.Since(used) > forgetAfter && d.forgetIfUnused(p):
			return
		}
	}
}

func (d *dialer) probe(address string) error {
	ctx, cancel := context.WithTimeout(d.life, probeTimeout)
	defer cancel()
	return d.access.ping(ctx, address)
}

// isSilence reports whether a probe's error leaves the open connections waiting. A router that reports an address as
// unreachable ends new connections, but not those that are open.
func isSilence(err error) bool {
	return errors.Is(err, errSilent) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// anotherAnswers probes the others side by side, since some of them may be silent too.
func (d *dialer) anotherAnswers(than string) bool {
	const maxProbes = 8
	d.mu.Lock()
	others := slices.AppendSeq(slices.Clone(d.seeds), maps.Keys(d.peers))
	d.mu.Unlock()
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(address string) bool { return address == than })
	others = others[:min(len(others), maxProbes)]

	answers := make(chan error, len(others))
	for _, address := range others {
		d.watchers.Go(func() { answers <- d.probe(address) })
	}
	for range others {
		if <-answers == nil {
			return true
		}
	}
	return false
}

// cutOff returns once the broker answers or refuses, or no client asks for it any more.
func (d *dialer) cutOff(p *peer) {
	d.log.Warn("a broker has stopped answering; closing its connections", "broker", p.address)
	d.silent.Inc()
	defer d.silent.Dec()
	d.mu.Lock()
	p.cut()
	d.mu.Unlock()

	// This probe has a longer timeout than the first, so that a slow broker is let back in.
	for task.Sleep(d.life, probePause) == nil && !d.unused(p) {
		if !isSilence(d.access.ping(d.life, p.address)) {
			d.log.Info("a broker is no longer silent", "broker", p.address)
			break
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	p.answering, p.cut = context.WithCancel(context.Background())
}

func (d *dialer) unused(p *peer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Since(p.dialed) > forgetAfter
}

func (d *dialer) forgetIfUnused(p *peer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(p.dialed) <= forgetAfter {
		return false
	}
	delete(d.peers, p.address)
	return true
}

// watchedConn tells its peer when it waits, and when it hears from the broker.
type watchedConn struct {
	net.Conn
	peer    *peer
	release func() bool
}

func (c *watchedConn) Read(b []byte) (int, error) {
	c.peer.waiting.Add(1)
	defer c.peer.waiting.Add(-1)
	n, err := c.Conn.Read(b)
	if n > 0 {
		c.peer.heard.Add(1)
	}
	return n, err
}

func (c *watchedConn) Write(b []byte) (int, error) {
	c.peer.waiting.Add(1)
	defer c.peer.waiting.Add(-1)
	return c.Conn.Write(b)
}

func (c *watchedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
