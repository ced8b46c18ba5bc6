package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/stream"
)

// idleChecksPerTimeout is how many times in an idle timeout each link is looked at.
const idleChecksPerTimeout = 8

// session is a client and its destination, for a tunnel or one plain request.
type session struct {
	client, upstream net.Conn
	idleChecks       atomic.Int32 // since it last carried a byte
}

func (l *session) touch() { l.idleChecks.Store(0) }

func (l *session) close() {
	socketOf(l.client).Close()
	l.upstream.Close()
}

// socketOf returns what to close at once, since crypto/tls may wait to say goodbye.
func socketOf(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// sessionTable bounds the links, and cuts the idle ones. One sweep for all costs less than a timer or a deadline for each.
type sessionTable struct {
	limit               int
	idleTimeout         time.Duration
	idleCloses, evicted *metrics.Counter

	mu       sync.Mutex
	reserved int // those in open, and those being dialled
	open     map[*session]struct{}
	// lingering are those that may be of no more use: one end has finished, or the
	// destination takes no more. It decides how long they last, so they give way to new ones.
	lingering map[*session]struct{}
	stopped   bool
	emptied   sync.Cond
}

func (t *sessionTable) init(cfg Config) {
	t.limit, t.idleTimeout, t.open, t.emptied.L = cfg.MaxTunnels, cfg.IdleTimeout, map[*session]struct{}{}, &t.mu
	t.lingering, t.evicted = map[*session]struct{}{}, cfg.Metrics.NewCounter("hooklane_proxy_evictions_total")
	t.idleCloses = cfg.Metrics.NewCounter("hooklane_proxy_idle_closes_total")
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels_limit", nil).Set(float64(t.limit))
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels", func() float64 {
		t.mu.Lock()
		defer t.mu.Unlock()
		return float64(t.reserved)
	})
}

func (t *sessionTable) reserve() bool {
	var victim *session
	t.mu.Lock()
	full := t.reserved >= t.limit
	if full {
		for victim = range t.lingering {
			delete(t.lingering, victim)
			delete(t.open, victim)
			break
		}
	}
	if full = full && victim == nil; !full {
		t.reserved++
	}
	t.mu.Unlock()
	if victim != nil {
		victim.close()
		t.evicted.Inc()
	}
	return !full
}

func (t *sessionTable) setLingering(l *session, lingers bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, open := t.open[l]; open && lingers {
		t.lingering[l] = struct{}{}
	} else {
		delete(t.lingering, l)
	}
}

func (t *sessionTable) unreserve() { t.remove(nil) }

// add uses a reservation, which remove ends.
func (t *sessionTable) add(client, upstream net.Conn) *session {
	l := &session{client: client, upstream: upstream}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[l] = struct{}{}; t.stopped {
		l.close()
	}
	return l
}

func (t *sessionTable) remove(l *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, l)
	delete(t.lingering, l)
	if t.reserved--; t.reserved == 0 {
		t.emptied.Broadcast()
	}
}

// closeWhere closes outside the lock, which every new tunnel needs.
func (t *sessionTable) closeWhere(chosen func(*session) bool) (count int) {
	var victims []*session
	t.mu.Lock()
	for l := range t.open {
		if chosen(l) {
			victims = append(victims, l)
		}
	}
	t.mu.Unlock()
	for _, l := range victims {
		l.close()
	}
	return len(victims)
}

func (t *sessionTable) closeIdlePeriodically() (stop func()) {
	return stream.Every(context.Background(), max(t.idleTimeout/idleChecksPerTimeout, time.Millisecond), func(context.Context) {
		t.idleCloses.Add(t.closeWhere(func(l *session) bool { return l.idleChecks.Add(1) == idleChecksPerTimeout+1 }))
	})
}

// stop cuts every link, and each that is added later.
func (t *sessionTable) stop() {
	t.mu.Lock()
	t.stopped = true
	t.mu.Unlock()
	t.closeWhere(func(*session) bool { return true })
}

func (t *sessionTable) wait() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.reserved > 0 {
		t.emptied.Wait()
	}
}
