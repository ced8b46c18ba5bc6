package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"testing"
	"time"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// issue signs a certificate with parent, or with itself if parent is nil. A name
// with no dot is an authority's.
func issue(parent *tls.Certificate, name string, from, until time.Duration) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until),
		IsCA: !strings.Contains(name, "."), BasicConstraintsValid: true,
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: must(x509.ParseCertificate(der)), PrivateKey: key}
}

func TestTLSFailuresSayWhatToFix(t *testing.T) {
	const hour = time.Hour
	root, roots := issue(nil, "root", -hour, hour), x509.NewCertPool()
	roots.AddCert(root.Leaf)
	middle, good := issue(root, "middle", -hour, hour), issue(root, host, -hour, hour)
	serving := func(c *tls.Certificate, change func(*tls.Config)) *tls.Config {
		cfg := &tls.Config{Certificates: []tls.Certificate{*c}}
		if change != nil {
			change(cfg)
		}
		return cfg
	}
	r := newRig(t, conns.Config{Roots: roots})
	for says, cfg := range map[string]*tls.Config{
		`"middle" is unknown: serve the full chain`: serving(issue(middle, host, -hour, hour), nil),

		"expired at":       serving(issue(root, host, -2*hour, -hour), nil),
		"not valid until":  serving(issue(root, host, hour, 2*hour), nil),
		"other.example":    serving(issue(root, "other.example", -hour, hour), nil),
		"self-signed":      serving(issue(nil, host, -hour, hour), nil),
		"no certificate":   {},
		"enable TLS 1.2":   serving(good, func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS11 }),
		"demands a client": serving(good, func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert }),
	} {
		expectFault(t, r.post(r.serve(cfg, always(ok)).url), model.FaultTLS, says)
	}

	plain := r.serve(nil, func(p *peer) { p.say("HTTP/1.1 400 Bad Request\r\n\r\n"); p.hang() })
	expectFault(t, r.post(plain.https(host)), model.FaultTLS, "does not speak TLS")
	expectFault(t, r.post(r.serve(nil, func(*peer) {}).https(host)), model.FaultReset, "during the TLS handshake")
	silent := r.target(r.serve(nil, (*peer).hang).https("127.0.0.1"), 500*time.Millisecond)
	expectFault(t, r.start(silent, nil).next(t), model.FaultTimeout, "TLS handshake")

	// Go's own server lets an HTTP/1.1 client in, and then speaks HTTP/2 to it.
	onlyH2 := r.serve(serving(good, func(c *tls.Config) { c.NextProtos = []string{"h2"} }), func(p *peer) {
		p.say("\x00\x00\x00\x04\x00\x00\x00\x00\x00")
	})
	expectFault(t, r.try(r.withoutHTTP2(onlyH2.url)), model.FaultProtocol, "only HTTP/2")
}

func TestPoolsAndSessionsAreKeyedByName(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		r, names := newRig(t, conns.Config{}), []string{"a.example", "b.example"}
		cfg := &tls.Config{MaxVersion: version}
		for _, name := range names {
			cfg.Certificates = append(cfg.Certificates, must(r.authority.Issue(name)))
		}
		s := r.serve(cfg, func(p *peer) {
			for _, header := range []string{"", "Connection: close\r\n"} {
				p.asked()
				state := p.Conn.(*tls.Conn).ConnectionState()
				p.say(withBody("200 OK", header, fmt.Sprint(state.ServerName, " ", state.DidResume)))
			}
		})
		for _, resumed := range []bool{false, false, true, true} {
			for _, name := range names {
				if got, want := r.expect(s.https(name), 200).Snippet, fmt.Sprint(name, " ", resumed); got != want {
					t.Errorf("%s: got %q, want %q", tls.VersionName(version), got, want)
				}
			}
		}
		s.expectConns(t, 4)
	}
}

func TestHangingPeersHoldNoHandshakeSlot(t *testing.T) {
	const hanging = 300
	r, greeted := newRig(t, conns.Config{MaxHandshakes: 1}), make(chan struct{}, hanging)
	stuck := r.serve(nil, func(p *peer) {
		_, _ = p.in.Peek(1)
		if p.number%2 == 0 {
			p.say("\x16\x03\x03\x00\x40\x02") // the start of a ServerHello
		}
		greeted <- struct{}{}
		p.hang()
	})
	for range hanging {
		r.start(r.target(stuck.https(host), 2*testTimeout), nil)
	}
	eventually(t, "every handshake has begun", func() bool { return len(greeted) == hanging })
	r.expect(r.serve(r.secure(), always(ok)).url, 200)
}

func TestWaitingForAHandshakeSlotIsNotTheEndpointsTime(t *testing.T) {
	const timeout = time.Second
	r := newRig(t, conns.Config{MaxHandshakes: 1})
	s := r.serve(r.secure(), always(ok))
	r.pool.Handshakes.Force("another", 1)
	done := r.start(r.target(s.url, timeout), nil)
	eventually(t, "it has connected", func() bool { return s.accepted.Load() == 1 })
	time.Sleep(timeout + timeout/5)
	if len(done) != 0 {
		t.Error("the handshake did not wait for the slot")
	}
	r.pool.Handshakes.Release("another", 1)
	if got := done.next(t); !got.Delivered() || got.Duration > timeout {
		t.Errorf("%+v", got)
	}
}
