package history

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"hooklane/controlplane/internal/serverurl"
	"hooklane/internal/certs"
	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/dnstest"
)

// serveTLS hands each connection whose handshake succeeds to a function, and returns its address.
func serveTLS(t *testing.T, config *tls.Config, serve func(net.Conn)) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				if conn.(*tls.Conn).HandshakeContext(t.Context()) == nil {
					serve(conn)
				}
			})
		}
	})
	t.Cleanup(func() {
		must(t, listener.Close())
		serving.Wait()
	})
	return listener.Addr().String()
}

func pemFile(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	must(t, os.WriteFile(path, text, 0o600))
	return path
}

func TestCassandraOverTLSWithACertificateThatHoldsOnlyAName(t *testing.T) {
	t.Parallel()
	plain, err := url.Parse(cqltest.URL(t))
	must(t, err)
	authority, err := certs.NewAuthority()
	must(t, err)
	node, err := authority.Issue("localhost")
	must(t, err)
	client, err := authority.IssueClient("hooklane")
	must(t, err)
	chain, key, err := certs.EncodePEM(client)
	must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{node}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool()}
	front := serveTLS(t, config, func(conn net.Conn) {
		behind, err := net.Dial("tcp", plain.Host)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(behind, conn)
			_ = behind.Close()
		}()
		_, _ = io.Copy(conn, behind)
	})
	_, port, _ := net.SplitHostPort(front)
	files := "ca=" + pemFile(t, authority.PEM()) + "&cert=" + pemFile(t, chain) + "&key=" + pemFile(t, key)

	for _, c := range []struct {
		url   string
		works bool
	}{
		{"localhost:" + port + "?" + files, true},
		{front + "?server_name=localhost&" + files, true},
		{front + "?" + files, false},
		{"localhost:" + port + "?tls=true", false},
	} {
		parsed, err := parseCassandraURL("cassandra://" + c.url)
		must(t, err)
		parsed.cluster.Port = int(netip.MustParseAddrPort(front).Port()) // of the nodes that it discovers
		session, err := parsed.connect("")
		if err == nil {
			err = session.Query(`SELECT release_version FROM system.local`).Scan(new(string))
			session.Close()
		}
		if (err == nil) != c.works {
			t.Errorf("%s: %v", c.url, err)
		}
	}
}

func TestWhichCertificatesADiscoveredNodeMayHave(t *testing.T) {
	t.Parallel()
	dns, err := dnstest.Start()
	must(t, err)
	t.Cleanup(dns.Close)
	dns.Set("peer.db.example", netip.MustParseAddr("127.0.0.1"))
	dns.Set("peer.other.example", netip.MustParseAddr("127.0.0.1"))
	dns.Set("elsewhere.db.example", netip.MustParseAddr("127.0.0.2"))
	ours, err := certs.NewAuthority()
	must(t, err)
	stranger, err := certs.NewAuthority()
	must(t, err)
	d, err := newCassandraDialer(serverurl.TLS{CAFile: pemFile(t, ours.PEM())}, []string{"seed.db.example:9042"})
	must(t, err)
	d.resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, dns.Addr().String())
	}}

	for name, accepted := range map[string]bool{
		"127.0.0.1": true, "seed.db.example": true, "*.db.example": true, "peer.db.example": true,
		"127.0.0.2": false, "elsewhere.db.example": false, "unknown.db.example": false, "peer.other.example": false,
	} {
		for _, authority := range []*certs.Authority{ours, stranger} {
			certificate, err := authority.Issue(name)
			must(t, err)
			address := serveTLS(t, &tls.Config{Certificates: []tls.Certificate{certificate}}, func(net.Conn) {})
			conn, err := d.dial(t.Context(), address, "127.0.0.1")
			if err == nil {
				_ = conn.Close()
			}
			if (err == nil) != (accepted && authority == ours) {
				t.Errorf("%s, from our authority (%t): %v", name, authority == ours, err)
			}
		}
	}

	d.config.RootCAs = nil // the system's
	sibling, err := ours.Issue("peer.db.example")
	must(t, err)
	if name, ok := d.acceptedName(t.Context(), sibling.Leaf, "127.0.0.1:9042"); ok {
		t.Errorf("under public authorities, %s is accepted though the URL does not name it", name)
	}
}
