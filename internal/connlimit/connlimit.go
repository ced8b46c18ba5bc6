// Package connlimit bounds a server's connections without letting anyone hold them all.
//
// A listener that stopped accepting at its limit could be shut by whoever opens connections and says nothing.
// This one always accepts, and closes another connection in exchange: the oldest of those that have shown no
// credentials, or the longest idle of the party with the most idle ones. A call with credentials is never cut off.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"sync"

	"github.com/VictoriaMetrics/metrics"
)

// Listen returns a listener with at most limit connections open. name labels its metrics.
func Listen(inner net.Listener, limit int, set *metrics.Set, name string) net.Listener {
	label := `{listener="` + name + `"}`
	l := &listener{
		Listener: inner, limit: limit, owners: map[string]*owner{},
		closed: set.GetOrCreateCounter("hooklane_listener_evictions_total" + label),
	}
	set.GetOrCreateGauge("hooklane_listener_connections_limit"+label, func() float64 { return float64(limit) })
	set.GetOrCreateGauge("hooklane_listener_connections"+label, func() float64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		return float64(l.open)
	})
	return l
}

type listener struct {
	net.Listener
	limit  int
	closed *metrics.Counter

	mu        sync.Mutex
	open      int
	strangers owner
	owners    map[string]*owner
}

// owner is a party and its connections.
type owner struct {
	name  string
	conns int
	idle  list.List // of *conn, longest idle first
}

type conn struct {
	*net.TCPConn
	listener *listener

	// Guarded by the listener's lock.
	owner *owner // nil once it is closed
	calls int
	place *list.Element // among its owner's idle ones
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	tcp, ok := accepted.(*net.TCPConn)
	if !ok {
		return accepted, err
	}
	c := &conn{TCPConn: tcp, listener: l}
	// If all others are in calls, the one to go is the new one, and its server finds it closed.
	if evicted := l.add(c); evicted != nil {
		l.closed.Inc()
		_ = evicted.Close() // its server sees that, and ends its work
	}
	return c, nil
}

// add returns a connection to close, if there are too many.
func (l *listener) add(c *conn) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open++
	c.moveTo(&l.strangers)
	if l.open <= l.limit {
		return nil
	}
	from := &l.strangers
	// Every connection begins as a stranger's, so those keep a part for themselves.
	if l.strangers.conns <= max(1, l.limit/8) {
		most := 0
		for _, o := range l.owners {
			if o.idle.Len() > most {
				from, most = o, o.idle.Len()
			}
		}
	}
	return from.idle.Front().Value.(*conn)
}

// moveTo also puts an idle connection last among its owner's. The owner may be the same, or nil.
func (c *conn) moveTo(to *owner) {
	if to != nil {
		to.conns++
	}
	if from := c.owner; from != nil {
		if c.place != nil {
			from.idle.Remove(c.place)
		}
		from.conns--
		if from.conns == 0 && from != &c.listener.strangers {
			delete(c.listener.owners, from.name)
		}
	}
	c.owner, c.place = to, nil
	if to != nil && c.calls == 0 {
		c.place = to.idle.PushBack(c)
	}
}

func (c *conn) Close() error {
	l := c.listener
	l.mu.Lock()
	if c.owner != nil {
		l.open--
		c.moveTo(nil)
	}
	l.mu.Unlock()
	return c.TCPConn.Close()
}

type connKey struct{}

// ConnContext is for http.Server. It looks through wrappers that have a NetConn method, as a tls.Conn has.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	for {
		wrapper, wraps := c.(interface{ NetConn() net.Conn })
		if !wraps {
			return context.WithValue(ctx, connKey{}, c)
		}
		c = wrapper.NetConn()
	}
}

// Claim says that a party whose credentials are good has begun a call on the context's connection.
func Claim(ctx context.Context, party string) (done func()) {
	c, limited := ctx.Value(connKey{}).(*conn)
	if !limited {
		return func() {}
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	c.calls++
	if c.owner != nil {
		if l.owners[party] == nil {
			l.owners[party] = &owner{name: party}
		}
		c.moveTo(l.owners[party])
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		c.calls--
		c.moveTo(c.owner)
	}
}
