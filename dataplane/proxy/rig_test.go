package proxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/dataplane/dial"
	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"
)

const testTimeout = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parse[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](texts ...string) []T {
	all := make([]T, len(texts))
	for i, text := range texts {
		must(0, P(&all[i]).UnmarshalText([]byte(text)))
	}
	return all
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rig is a proxy that may reach 127.0.0.1, where *.example points. It connects only to ports that the test has opened.
type rig struct {
	*Server
	t       *testing.T
	address string
	dns     *dnstest.Server
	stop    func() // returns once it has drained

	mu      sync.Mutex
	log     bytes.Buffer
	ports   map[uint16]bool
	dialled int
}

func newRig(t *testing.T, cfg Config) *rig {
	r := &rig{t: t, dns: must(dnstest.Start()), ports: map[uint16]bool{}}
	t.Cleanup(r.dns.Close)
	r.dns.Set("*.example", netip.MustParseAddr("127.0.0.1"))
	names := must(resolver.New(resolver.Config{
		Servers: []netip.AddrPort{r.dns.Addr()}, Guard: resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, nil),
	}))
	t.Cleanup(names.Close)
	cfg.Dialer = must(dial.New(dial.Config{Resolver: names, Timeout: testTimeout, Intercept: func(_ context.Context, to netip.AddrPort) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.dialled++; !r.ports[to.Port()] {
			return syscall.ECONNREFUSED
		}
		return nil
	}}))
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.Server = must(New(cfg))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { must(0, r.Serve(ctx, listener)) })
	r.stop = func() { cancel(); serving.Wait() }
	t.Cleanup(r.stop)
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Split(strings.TrimSpace(r.log.String()), "\n")
}

func (r *rig) awaitTunnels(n int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(n, " tunnels are open"), func() bool {
		r.sessions.mu.Lock()
		defer r.sessions.mu.Unlock()
		return r.sessions.reserved == n
	})
}

// destination runs script on each connection, and returns its HOST:PORT.
func (r *rig) destination(script func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	r.mu.Lock()
	r.ports[port] = true
	r.mu.Unlock()
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(r.t.Context(), func() { conn.Close() })()
				script(conn)
			})
		}
	})
	r.t.Cleanup(func() { listener.Close(); running.Wait() })
	return fmt.Sprint("shop.example:", port)
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

type client struct {
	*net.TCPConn
	in     *bufio.Reader
	status int
	header http.Header
}

// ask sends text as it is, and reads the head of the answer.
func (r *rig) ask(text string) client {
	c := client{TCPConn: must(net.Dial("tcp", r.address)).(*net.TCPConn)}
	r.t.Cleanup(func() { c.Close() })
	must(0, c.SetDeadline(time.Now().Add(testTimeout)))
	must(io.WriteString(c, text))
	c.in = bufio.NewReader(c.TCPConn)
	response := must(http.ReadResponse(c.in, nil)) //nolint:bodyclose // the body may be a tunnel
	c.status, c.header = response.StatusCode, response.Header
	return c
}

func connectTo(target string, headers ...string) string {
	return "CONNECT " + target + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: "+target), "\r\n") + "\r\n\r\n"
}

func (r *rig) open(target string) client {
	r.t.Helper()
	c := r.ask(connectTo(target))
	if c.status != http.StatusOK {
		r.t.Fatalf("%d %v", c.status, c.header)
	}
	return c
}

func (c client) echoes() bool {
	_, _ = c.Write([]byte("x"))
	got, err := c.in.ReadByte()
	return err == nil && got == 'x'
}
