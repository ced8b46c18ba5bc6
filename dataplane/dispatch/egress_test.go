package dispatch

import (
	"net/netip"
	"testing"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/dataplane/dial"
	"hooklane/dataplane/egress"
	"hooklane/internal/testutil/dnstest"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

// newClient returns a client that reaches 127.0.0.1 only, and asks a DNS server of the test's own.
func newClient(t *testing.T) (client *egress.Client, closeClient func()) {
	dns, err := dnstest.Start()
	catalogtest.Must(t, err)
	t.Cleanup(dns.Close)
	guard := resolver.NewGuard([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, nil)
	names, err := resolver.New(resolver.Config{Servers: []netip.AddrPort{dns.Addr()}, Guard: guard})
	catalogtest.Must(t, err)
	t.Cleanup(names.Close)
	pool, err := conns.New(conns.Config{Dial: dial.Config{Resolver: names, Timeout: never}, AllowHTTP: true})
	catalogtest.Must(t, err)
	client, err = egress.New(pool, egress.Config{})
	catalogtest.Must(t, err)
	return client, pool.Close
}
