package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"hooklane/internal/task"

	"github.com/VictoriaMetrics/metrics"
)

// idleChecksPerTimeout is how many times in an idle timeout each session is checked.
const idleChecksPerTimeout = 8

// session is a client and its destination, for a tunnel or one plain request.
type session struct {
	client, upstream net.Conn
	idleChecks       atomic.Int32 // since it last carried a byte
}

func (s *session) touch() { s.idleChecks.Store(0) }

func (s *session) close() {
	socketOf(s.client).Close()
	s.upstream.Close()
}

// socketOf returns what to close at once, since crypto/tls may block on sending close_notify.
func socketOf(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// sessionTable limits the sessions, and closes those that are idle.
// One sweep for all costs less than a timer or a deadline for each.
type sessionTable struct {
	limit               int
	idleTimeout         time.Duration
	idleCloses, evicted *metrics.Counter

	inUse sync.WaitGroup // counts what reserved does, for Serve to wait on

	mu       sync.Mutex
	reserved int // sessions that are open or being dialled
	open     map[*session]struct{}
	// lingering are the sessions that may be of no more use: one end has finished, or the
	// destination reads no more. A destination decides how long they last, so they give way to new sessions.
	lingering map[*session]struct{}
	stopped   bool
}

func (t *sessionTable) init(cfg Config) {
	t.limit, t.idleTimeout = cfg.MaxTunnels, cfg.IdleTimeout
	t.open, t.lingering = map[*session]struct{}{}, map[*session]struct{}{}
	t.evicted = cfg.Metrics.NewCounter("hooklane_proxy_evictions_total")
	t.idleCloses = cfg.Metrics.NewCounter("hooklane_proxy_idle_closes_total")
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels_limit", nil).Set(float64(t.limit))
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels", func() float64 {
		t.mu.Lock()
		defer t.mu.Unlock()
		return float64(t.reserved)
	})
}

// reserve takes a place for a new session. At the limit it closes a lingering session, or else returns false.
func (t *sessionTable) reserve() bool {
	t.mu.Lock()
	if t.reserved >= t.limit {
		var victim *session
		for victim = range t.lingering {
			break
		}
		if victim == nil {
			t.mu.Unlock()
			return false
		}
		delete(t.lingering, victim)
		delete(t.open, victim)
		t.evicted.Inc()
		defer victim.close() // after the unlock
	}
	t.reserved++
	t.inUse.Add(1)
	t.mu.Unlock()
	return true
}

func (t *sessionTable) setLingering(s *session, lingers bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, open := t.open[s]; open && lingers {
		t.lingering[s] = struct{}{}
	} else {
		delete(t.lingering, s)
	}
}

// add uses a reservation, which remove ends.
func (t *sessionTable) add(client, upstream net.Conn) *session {
	s := &session{client: client, upstream: upstream}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[s] = struct{}{}
	if t.stopped {
		s.close()
	}
	return s
}

// remove ends a reservation. s is nil if the reservation was not used.
func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, s)
	delete(t.lingering, s)
	t.reserved--
	t.inUse.Done()
}

// closeWhere closes outside the lock, which every new tunnel needs.
func (t *sessionTable) closeWhere(chosen func(*session) bool) (count int) {
	var victims []*session
	t.mu.Lock()
	for s := range t.open {
		if chosen(s) {
			victims = append(victims, s)
		}
	}
	t.mu.Unlock()
	for _, s := range victims {
		s.close()
	}
	return len(victims)
}

func (t *sessionTable) closeIdlePeriodically() (stop func()) {
	return task.Every(context.Background(), max(t.idleTimeout/idleChecksPerTimeout, time.Millisecond), func(context.Context) {
		t.idleCloses.Add(t.closeWhere(func(s *session) bool { return s.idleChecks.Add(1) == idleChecksPerTimeout+1 }))
	})
}

// stop closes every session, and each session that is added later.
func (t *sessionTable) stop() {
	t.mu.Lock()
	t.stopped = true
	t.mu.Unlock()
	t.closeWhere(func(*session) bool { return true })
}
