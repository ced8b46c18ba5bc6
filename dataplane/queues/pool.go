package queues

import (
	"container/list"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// pool holds the idle links. It reuses a route's newest, and at its limit closes the oldest of all.
type pool struct {
	limit     int
	evictions *metrics.Counter

	mu     sync.Mutex
	all    list.List // of *link, newest first, like each of routes
	routes map[route]*list.List
}

func newPool(limit int, set *metrics.Set) *pool {
	p := &pool{limit: limit, routes: map[route]*list.List{}, evictions: set.NewCounter("hooklane_queue_evictions_total")}
	set.NewGauge("hooklane_queue_idle_connections", func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(p.all.Len())
	})
	return p
}

func (p *pool) put(l *queueConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all.Len() == p.limit {
		p.evictions.Inc()
		p.remove(p.all.Back()).Close()
	}
	if p.routes[l.route] == nil {
		p.routes[l.route] = list.New()
	}
	place := p.all.PushFront(l)
	l.inAll, l.inRoute = place, p.routes[l.route].PushFront(l)
	l.timer = time.AfterFunc(l.KeepFor(), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if l.inAll == place {
			p.remove(place).Close()
		}
	})
}

// take returns nil if the route has no link that may be used.
func (p *pool) take(r route) *queueConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.routes[r] != nil {
		l := p.remove(p.routes[r].Front())
		if l.KeepFor() > 0 && l.readErr.Load() == nil {
			return l
		}
		l.Close()
	}
	return nil
}

// remove takes an element of either list. The caller holds mu.
func (p *pool) remove(e *list.Element) *queueConn {
	l := e.Value.(*queueConn)
	l.timer.Stop()
	p.all.Remove(l.inAll)
	if p.routes[l.route].Remove(l.inRoute); p.routes[l.route].Len() == 0 {
		delete(p.routes, l.route)
	}
	l.inAll, l.inRoute = nil, nil
	return l
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.all.Len() > 0 {
		p.remove(p.all.Front()).Close()
	}
}
