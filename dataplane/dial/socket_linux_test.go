package dial

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"
)

// The rest of this package is tested through dataplane/egress and dataplane/proxy.

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestPortsAreChosenAtTheConnect(t *testing.T) {
	dns, listener := must(dnstest.Start()), must(net.Listen("tcp", "127.0.0.1:0"))
	defer dns.Close()
	defer listener.Close()
	names := must(resolver.New(resolver.Config{
		Servers: []netip.AddrPort{dns.Addr()}, Guard: resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, nil),
	}))
	defer names.Close()
	for text, want := range map[string]string{"": "127.0.0.1", "127.0.0.11": "127.0.0.11", "0.0.0.0 = 203.0.113.7": "203.0.113.7"} {
		cfg := Config{Resolver: names}
		if source := new(Source); source.UnmarshalText([]byte(text)) == nil {
			cfg.Sources = []Source{*source}
		}
		conn := must(must(New(cfg)).Dial(t.Context(), "127.0.0.1", listener.Addr().(*net.TCPAddr).AddrPort().Port()))
		var late int
		err := must(conn.TCP.SyscallConn()).Control(func(fd uintptr) {
			late = must(unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT))
		})
		if err := errors.Join(err, conn.Close()); err != nil || late != 1 || conn.EgressIP.String() != want {
			t.Errorf("%q: the option is %d, from %s, %v", text, late, conn.EgressIP, err)
		}
	}
}
