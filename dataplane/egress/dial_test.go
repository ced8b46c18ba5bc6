package egress

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/internal/testutil/dnstest"

	"hooklane/dataplane/conns"
)

// hangs stands, among a network's errors, for an address that never answers.
const hangs = syscall.EINPROGRESS

// network records each dial, and fails those to the given addresses before a
// packet is sent. It returns a function that takes the record.
func (r *rig) network(faults map[string]syscall.Errno) (dialled func() []string) {
	var mu sync.Mutex
	var record []string
	r.intercept.Store(new(func(ctx context.Context, to netip.AddrPort) error {
		addr := to.Addr().String()
		mu.Lock()
		record = append(record, addr)
		mu.Unlock()
		switch errno := faults[addr]; errno {
		case 0:
			return nil
		case hangs:
			<-ctx.Done()
			return ctx.Err()
		default:
			return errno
		}
	}))
	return func() (taken []string) {
		mu.Lock()
		defer mu.Unlock()
		taken, record = record, nil
		return taken
	}
}

func (r *rig) point(name string, addrs ...string) {
	var parsed []netip.Addr
	for _, a := range addrs {
		parsed = append(parsed, netip.MustParseAddr(a))
	}
	r.dns.Set(name, parsed...)
}

func TestFallingBackAcrossAddresses(t *testing.T) {
	r := newRig(t, conns.Config{})
	dialled := r.network(map[string]syscall.Errno{"127.0.0.3": syscall.ECONNREFUSED, "127.0.0.4": hangs, "::1": syscall.ENETUNREACH})
	r.point(host, "127.0.0.3", "127.0.0.4", "127.0.0.1", "::1")
	s := r.serve(r.secure(), always(withBody("200 OK", "Connection: close\r\n", "")))
	r.expect(s.url, 200)
	if got := dialled(); !slices.Contains(got, "127.0.0.3") || !slices.Contains(got, "127.0.0.4") {
		t.Errorf("the first attempt dialled %v", got)
	}
	r.expect(s.url, 200)
	if got := dialled(); got[0] != "127.0.0.1" {
		t.Errorf("the second attempt dialled %v", got)
	}
}

func TestAnAddressThatFailsTLSLosesItsTurn(t *testing.T) {
	r := newRig(t, conns.Config{})
	dialled := r.network(map[string]syscall.Errno{"127.0.0.3": syscall.ECONNREFUSED})
	r.point(host, "127.0.0.1", "127.0.0.3")
	s := r.serve(nil, func(*peer) {})
	for _, want := range []string{"127.0.0.1", "127.0.0.3"} {
		r.post(s.https(host))
		if got := dialled(); got[0] != want {
			t.Errorf("dialled %v, want %s first", got, want)
		}
	}
}

func TestDialFailures(t *testing.T) {
	for _, c := range []struct {
		v4, v6 syscall.Errno
		fault  model.Fault
		says   string
		local  bool
	}{
		{syscall.ECONNRESET, syscall.ENETUNREACH, model.FaultReset, "closed the connection", false},
		{syscall.ECONNREFUSED, syscall.ENETUNREACH, model.FaultRefused, "refused the connection", false},
		{syscall.ECONNREFUSED, syscall.EADDRNOTAVAIL, model.FaultRefused, "refused the connection", false},
		{hangs, syscall.ENETUNREACH, model.FaultTimeout, "firewall", false},
		{syscall.EHOSTUNREACH, syscall.ENETUNREACH, model.FaultRefused, "no route", false},
		{syscall.EADDRNOTAVAIL, syscall.ENETUNREACH, model.FaultRefused, "out of sockets", true},
		{syscall.EMFILE, syscall.EMFILE, model.FaultRefused, "out of sockets", true},
	} {
		r := newRig(t, conns.Config{Dial: dial.Config{Timeout: 300 * time.Millisecond}})
		r.network(map[string]syscall.Errno{"127.0.0.1": c.v4, "::1": c.v6})
		r.point(host, "127.0.0.1", "::1")
		if got := r.post("https://" + host); got.Fault != c.fault || !strings.Contains(got.Message, c.says) || got.LocalFault != c.local || got.EgressIP.IsValid() {
			t.Errorf("%v and %v: %+v", c.v4, c.v6, got)
		}
	}
}

func TestHangingConnectsDelayNoOne(t *testing.T) {
	const hanging = 300
	r := newRig(t, conns.Config{MaxHandshakes: 1, Dial: dial.Config{Timeout: 2 * testTimeout}})
	r.network(map[string]syscall.Errno{"127.0.0.4": hangs})
	for range hanging {
		r.start(r.target("https://127.0.0.4", 2*testTimeout), nil)
	}
	eventually(t, "every connect has begun", func() bool { return r.dials() == hanging })
	r.expect(r.serve(r.secure(), always(ok)).url, 200)
}

func TestForbiddenAddressesAreNeverDialled(t *testing.T) {
	r := newRig(t, conns.Config{})
	dialled := r.network(map[string]syscall.Errno{"127.0.0.2": syscall.ECONNREFUSED})
	s := r.serve(nil, always(withBody("200 OK", "Connection: close\r\n", "")))
	at := func(name string) string { return fmt.Sprintf("http://%s:%d", name, s.port) }
	if err := r.dns.Add("moved.example. 0 A 127.0.0.1"); err != nil {
		t.Fatal(err)
	}
	r.expect(at("moved.example"), 200)
	r.point("moved.example", "127.0.0.2")
	eventually(t, "the name has moved", func() bool {
		_, err := r.resolver.Resolve(t.Context(), "moved.example")
		return err != nil
	})
	dialled()

	r.point("mixed.example", "127.0.0.1", "127.0.0.2")
	for _, name := range []string{"moved.example", "mixed.example", "127.0.0.2"} {
		got := r.post(at(name))
		if want := (model.Result{StartedAt: got.StartedAt, Duration: got.Duration, Fault: model.FaultBlocked, Message: "destination not allowed"}); got != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if got := dialled(); len(got) != 0 {
		t.Errorf("dialled %v", got)
	}
}

func TestOurDNSServersBeingDownIsALocalFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, conns.Config{})
	r.dns.Close()
	if got := r.post("https://" + host); got.Fault != model.FaultDNS || !got.LocalFault {
		t.Errorf("%+v", got)
	}
}

func TestATokenIsInNoMessageLogOrMetric(t *testing.T) {
	var seen bytes.Buffer
	set := metrics.NewSet()
	r := newRig(t, conns.Config{Metrics: set, Logger: slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	r.network(map[string]syscall.Errno{"127.0.0.2": syscall.ECONNREFUSED, "127.0.0.3": syscall.EMFILE, "127.0.0.4": syscall.ECONNREFUSED})
	r.dns.Inject("gone.example", dnstest.Rcode(3))
	echo := r.serve(nil, func(p *peer) {
		p.say(must(p.in.ReadString('\n')))
		p.hang()
	})
	for url, want := range map[string]model.Fault{
		"https://gone.example": model.FaultDNS,
		"https://127.0.0.2":    model.FaultBlocked,
		"https://127.0.0.3":    model.FaultRefused,
		"https://127.0.0.4":    model.FaultRefused,
		echo.url:               model.FaultProtocol,

		r.serve(r.secure(), always(ok)).https("other.example"): model.FaultTLS,
		r.serve(nil, (*peer).reset).url:                        model.FaultReset,
	} {
		got := r.post(url + "/s3cr3t?token=s3cr3t")
		if got.Fault != want || got.Message == "" {
			t.Errorf("%s: got %+v, want %s", url, got, want)
		}
		fmt.Fprintln(&seen, got)
	}
	set.WritePrometheus(&seen)
	if strings.Contains(seen.String(), "s3cr3t") {
		t.Error(seen.String())
	}
}

func TestAClosedPortRefuses(t *testing.T) {
	r, l := newRig(t, conns.Config{}), must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	// The client's end of a connection: a port that is ours, with nothing listening.
	conn := must(net.Dial("tcp", l.Addr().String()))
	defer conn.Close()
	expectFault(t, r.post("http://"+conn.LocalAddr().String()), model.FaultRefused, "refused the connection")
}
