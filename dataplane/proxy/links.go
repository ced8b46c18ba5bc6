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

// idleLooks is how many times in an idle timeout each link is looked at.
const idleLooks = 8

// link is a client and its destination, for a tunnel or one plain request.
type link struct {
	client, upstream net.Conn
	idleLooks        atomic.Int32 // since it last carried a byte
}

func (l *link) touch() { l.idleLooks.Store(0) }

func (l *link) cut() {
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

// links bounds the links, and cuts the idle ones. One sweep for all costs less than a timer or a deadline for each.
type links struct {
	limit          int
	idleTimeout    time.Duration
	idled, evicted *metrics.Counter

	mu       sync.Mutex
	reserved int // those in open, and those being dialled
	open     map[*link]struct{}
	// lingering are those that may be of no more use: one end has finished, or the
	// destination takes no more. It decides how long they last, so they give way to new ones.
	lingering map[*link]struct{}
	stopped   bool
	emptied   sync.Cond
}

func (ls *links) init(cfg Config) {
	ls.limit, ls.idleTimeout, ls.open, ls.emptied.L = cfg.MaxTunnels, cfg.IdleTimeout, map[*link]struct{}{}, &ls.mu
	ls.lingering, ls.evicted = map[*link]struct{}{}, cfg.Metrics.NewCounter("hooklane_proxy_evictions_total")
	ls.idled = cfg.Metrics.NewCounter("hooklane_proxy_idle_closes_total")
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels_limit", nil).Set(float64(ls.limit))
	cfg.Metrics.NewGauge("hooklane_proxy_tunnels", func() float64 {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		return float64(ls.reserved)
	})
}

func (ls *links) reserve() bool {
	var victim *link
	ls.mu.Lock()
	full := ls.reserved >= ls.limit
	if full {
		for victim = range ls.lingering {
			delete(ls.lingering, victim)
			delete(ls.open, victim)
			break
		}
	}
	if full = full && victim == nil; !full {
		ls.reserved++
	}
	ls.mu.Unlock()
	if victim != nil {
		victim.cut()
		ls.evicted.Inc()
	}
	return !full
}

func (ls *links) setLingering(l *link, lingers bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if _, open := ls.open[l]; open && lingers {
		ls.lingering[l] = struct{}{}
	} else {
		delete(ls.lingering, l)
	}
}

func (ls *links) unreserve() { ls.remove(nil) }

// add uses a reservation, which remove ends.
func (ls *links) add(client, upstream net.Conn) *link {
	l := &link{client: client, upstream: upstream}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.open[l] = struct{}{}; ls.stopped {
		l.cut()
	}
	return l
}

func (ls *links) remove(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.open, l)
	delete(ls.lingering, l)
	if ls.reserved--; ls.reserved == 0 {
		ls.emptied.Broadcast()
	}
}

// cutWhere closes outside the lock, which every new tunnel needs.
func (ls *links) cutWhere(chosen func(*link) bool) (count int) {
	var victims []*link
	ls.mu.Lock()
	for l := range ls.open {
		if chosen(l) {
			victims = append(victims, l)
		}
	}
	ls.mu.Unlock()
	for _, l := range victims {
		l.cut()
	}
	return len(victims)
}

func (ls *links) watch() (stop func()) {
	return stream.Every(context.Background(), max(ls.idleTimeout/idleLooks, time.Millisecond), func(context.Context) {
		ls.idled.Add(ls.cutWhere(func(l *link) bool { return l.idleLooks.Add(1) == idleLooks+1 }))
	})
}

// stop cuts every link, and each that is added later.
func (ls *links) stop() {
	ls.mu.Lock()
	ls.stopped = true
	ls.mu.Unlock()
	ls.cutWhere(func(*link) bool { return true })
}

func (ls *links) wait() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for ls.reserved > 0 {
		ls.emptied.Wait()
	}
}
