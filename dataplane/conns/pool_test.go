package conns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/internal/model"
	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"
)

// The tests of egress and queues cover TLS, proxies and source addresses, through the protocols that use the pool.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newPool returns a pool that reaches 127.0.0.1 only.
func newPool(t *testing.T, cfg Config) *Pool {
	dns := must(dnstest.Start())
	t.Cleanup(dns.Close)
	guard := resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, nil)
	cfg.Dial.Resolver = must(resolver.New(resolver.Config{Servers: []netip.AddrPort{dns.Addr()}, Guard: guard}))
	t.Cleanup(cfg.Dial.Resolver.Close)
	cfg.AllowHTTP, cfg.Dial.Timeout = true, time.Minute
	p := must(New(cfg))
	t.Cleanup(p.Close)
	return p
}

// listen returns the route to a port where the kernel accepts connections.
func listen(t *testing.T, p *Pool) *Route {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return new(p.Identity(model.Target{}).Route(must(p.ParseURL("http://"+listener.Addr().String())), ""))
}

func open(t *testing.T, p *Pool, route *Route) (*Conn, model.Result) {
	return p.Open(t.Context(), route, "tenant", &Clock{Started: time.Now(), Timeout: time.Minute})
}

func take(p *Pool, route *Route) *Conn { return p.Take(route, time.Now().Add(time.Minute)) }

func isClosed(c *Conn) bool { return errors.Is(c.SetDeadline(time.Time{}), net.ErrClosed) }

func TestAtTheLimitOpenEvictsOrFailsButNeverWaits(t *testing.T) {
	p := newPool(t, Config{MaxConns: 2})
	a, b := listen(t, p), listen(t, p)
	first, _ := open(t, p, a)
	second, _ := open(t, p, a)
	if c, failed := open(t, p, b); c != nil || !failed.LocalFault || p.exhausted.Get() != 1 {
		t.Fatalf("with every connection in use, got %+v", failed)
	}
	first.Release(time.Now())
	second.Release(time.Now())
	if c, failed := open(t, p, b); c == nil || !isClosed(first) || isClosed(second) {
		t.Fatalf("the oldest idle connection did not make room: %+v", failed)
	}
	if take(p, b) != nil || take(p, a) != second || take(p, a) != nil {
		t.Error("Take did not return just the route's idle connection")
	}
	second.Close()
	second.Close()
	second.Release(time.Now())
	if left := p.census(httpKind); take(p, a) != nil || left.open != 1 || left.idle != 0 {
		t.Errorf("a closed connection is still counted: %d open, %d idle", left.open, left.idle)
	}
}

func TestIdleQueuesOverTheirShareGiveWayFirst(t *testing.T) {
	p := newPool(t, Config{MaxConns: idleQueueShare})
	webhooks, queues := listen(t, p), listen(t, p)
	queues.identity = p.Identity(model.Target{Destination: &model.Destination{}})
	leaveIdle := func(route *Route) *Conn {
		c, _ := open(t, p, route)
		c.Release(time.Now())
		return c
	}
	warm := leaveIdle(webhooks)
	for range 2 * idleQueueShare {
		leaveIdle(queues)
	}
	if isClosed(warm) {
		t.Error("idle connections to queues displaced a webhook's")
	}
	for range 2 * idleQueueShare {
		leaveIdle(webhooks)
	}
	if idle := p.census(queueKind).idle; idle != 1 {
		t.Errorf("queues were left %d idle connections, and their share is 1", idle)
	}
}

func TestTheIdleTimeoutSparesAConnectionInUse(t *testing.T) {
	const timeout = 200 * time.Millisecond
	p := newPool(t, Config{IdleTimeout: timeout})
	route := listen(t, p)
	c, _ := open(t, p, route)
	c.Release(time.Now())
	if take(p, route) != c {
		t.Fatal("the connection was not kept")
	}
	time.Sleep(2 * timeout)
	if isClosed(c) {
		t.Fatal("the connection was closed while in use")
	}
	c.Release(time.Now())
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the idle connection was not closed: %v", err)
	}
}

func TestADeadlineEndsWithTheUseAndCannotBePutOff(t *testing.T) {
	const timeout = 200 * time.Millisecond
	p := newPool(t, Config{})
	route := listen(t, p)
	c, _ := open(t, p, route)
	c.CloseBy(time.Now().Add(timeout))
	c.Release(time.Now())
	time.Sleep(2 * timeout)
	if p.Take(route, time.Now().Add(timeout)) != c {
		t.Fatal("the deadline of an earlier use closed the idle connection")
	}
	c.CloseBy(time.Now().Add(time.Hour))
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) || !c.TimedOut.Load() {
		t.Errorf("the connection did not time out: %v", err)
	}
}

func TestTheWarmPathAllocatesNothing(t *testing.T) {
	p := newPool(t, Config{})
	route := listen(t, p)
	c, _ := open(t, p, route)
	c.Release(time.Now())
	if n := testing.AllocsPerRun(100, func() { take(p, route).Release(time.Now()) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestCloseEndsWorkAndRefusesMore(t *testing.T) {
	p := newPool(t, Config{})
	route := listen(t, p)
	inUse, _ := open(t, p, route)
	var ended int
	work := func(ctx context.Context) {
		<-ctx.Done()
		ended++
	}
	p.Go(context.Background(), work)
	p.Close()
	p.Go(context.Background(), work)
	if _, failed := open(t, p, route); ended != 2 || !isClosed(inUse) || failed != ShuttingDown() {
		t.Errorf("%d of 2 pieces of work ended, and Open gave %+v", ended, failed)
	}
}
