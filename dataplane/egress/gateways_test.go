package egress

// What receivers' firewalls, token servers and certificates are really like.

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// serveEach answers every request with what a function makes of it.
func (r *rig) serveEach(answer func(req *http.Request, body []byte) string) *server {
	return r.serve(nil, func(p *peer) {
		for req, body := p.request(); req != nil; req, body = p.request() {
			p.say(answer(req, body))
		}
	})
}

func (r *rig) echoing(header string) *server {
	return r.serveEach(func(req *http.Request, _ []byte) string {
		return withBody("200 OK", "", fmt.Sprint(req.Header.Values(header)))
	})
}

func TestAcceptAndTheEventsTypeAreSent(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.echoing("Accept")
	r.expectAnswer(r.prepare(model.Target{URL: s.url}), 200, "[*/*]")
	r.expectAnswer(r.prepare(model.Target{URL: s.url, Headers: map[string]string{"ACCEPT": "text/xml"}}), 200, "[text/xml]")
	done := make(results, 1)
	r.Send(Request{Target: r.prepare(model.Target{URL: r.echoing("Webhook-Event-Type").url}), EventID: "e", EventType: "order.paid"}, done)
	if got := done.next(t).Snippet; got != "[order.paid]" {
		t.Errorf("got %s", got)
	}
}

func TestTokenServersThatTakeCredentialsInOneWay(t *testing.T) {
	const clientSecret = "q8Zr+Lm/0w=="
	for name, c := range map[string]struct {
		takes func(password string, form url.Values) bool
		tries int32
	}{
		"encoded":  {func(password string, _ url.Values) bool { return password == url.QueryEscape(clientSecret) }, 1},
		"the form": {func(_ string, form url.Values) bool { return form.Get("client_secret") == clientSecret }, 2},
		"as typed": {func(password string, _ url.Values) bool { return password == clientSecret }, 3},
	} {
		r := newRig(t, conns.Config{})
		var asked atomic.Int32
		issuer := r.serveEach(func(req *http.Request, body []byte) string {
			asked.Add(1)
			_, password, _ := req.BasicAuth()
			if form := must(url.ParseQuery(string(body))); !c.takes(password, form) || form.Get("resource") != "api://orders.shop.example" {
				return withBody("401 No", "", `{"error":"invalid_client"}`)
			}
			return withBody("200 OK", "", `{"access_token":"t"}`)
		})
		given := oauthTarget(r.echoing("Authorization").url, issuer.url)
		given.Auth.ClientSecret, given.Auth.Params = clientSecret, "resource=api%3A%2F%2Forders.shop.example"
		target := r.prepare(given)
		r.expectAnswer(target, 200, "[Bearer t]")
		target.tokens.latest.renewAt = time.Time{}
		r.expectAnswer(target, 200, "[Bearer t]")
		if got := asked.Load(); got != c.tries+1 {
			t.Errorf("%s: %d requests for two tokens, want %d", name, got, c.tries+1)
		}
	}
}

func TestATokenIsUsedHoweverItIsWritten(t *testing.T) {
	r := newRig(t, conns.Config{})
	receiver := r.echoing("Authorization")
	for _, c := range []struct {
		contentType, body string
		life              time.Duration
	}{
		{"text/plain", `{"access_token":"t","expires_in":600}`, 10 * time.Minute},
		{"application/json", `{"access_token":"t","expires_in":3599.0}`, 3599 * time.Second},
		{"text/html", "\ufeff {\"access_token\":\"t\\n\",\"expires_in\":\"600\",\"token_type\":7}\r\n", 10 * time.Minute},
		{"application/x-www-form-urlencoded", `{"accessToken":"t","expiresIn":6e2}`, 10 * time.Minute},
		{"application/json", `access_token=t&expires_in=600`, 10 * time.Minute},
		{"application/json", `{"access_token":"t","expires_in":null}`, time.Hour},
		{"application/json", `{"access_token":"t","expires_in":1e30}`, time.Hour},
	} {
		issuer := r.serve(nil, always(withBody("200 OK", "Content-Type: "+c.contentType+"\r\n", c.body)))
		target := r.prepare(oauthTarget(receiver.url, issuer.url))
		r.expectAnswer(target, 200, "[Bearer t]")
		if token := target.tokens.latest; token.renewAt.Sub(token.requestedAt) != c.life-renewEarly {
			t.Errorf("%s is renewed after %v", c.body, token.renewAt.Sub(token.requestedAt))
		}
	}
}

func TestATokenThatStopsWorkingIsReplacedAtABoundedRate(t *testing.T) {
	for status, atOnce := range map[int]bool{401: true, 403: true, 419: true, 498: true, 400: false, 302: false, 500: false} {
		r := newRig(t, conns.Config{})
		var issued, oldest atomic.Int32
		issuer := r.serveEach(func(*http.Request, []byte) string {
			return withBody("200 OK", "", fmt.Sprintf(`{"access_token":"%d"}`, issued.Add(1)))
		})
		receiver := r.serveEach(func(req *http.Request, body []byte) string {
			var number int32
			if _, err := fmt.Sscanf(req.Header.Get("Authorization"), "Bearer %d", &number); err != nil || number < oldest.Load() || len(body) > 0 {
				return withBody(fmt.Sprint(status, " No"), "", "")
			}
			return ok
		})
		target := r.prepare(oauthTarget(receiver.url, issuer.url))
		r.try(target)
		oldest.Store(2)
		if first, second := r.try(target), r.try(target); first.Delivered() != atOnce || !second.Delivered() || issued.Load() != 2 {
			t.Errorf("%d: got %d and %d, with %d tokens", status, first.StatusCode, second.StatusCode, issued.Load())
		}

		began := time.Now()
		for range 50 { // the receiver refuses every other event, whatever the token
			r.start(target, []byte("x")).next(t)
			r.try(target)
		}
		if most := 1 + renewalBurst + 2*int32(time.Since(began)/renewalInterval); issued.Load() > most {
			t.Errorf("%d: %d tokens, want at most %d", status, issued.Load(), most)
		}
	}
}

func TestAHandlersErrorDoesNotCostAGoodToken(t *testing.T) {
	for _, status := range []int{400, 403, 500} {
		r := newRig(t, conns.Config{})
		var asked atomic.Int32
		issuer := r.serveEach(func(*http.Request, []byte) string {
			if asked.Add(1) > 1 {
				return withBody("429 Quota", "", "")
			}
			return withBody("200 OK", "", `{"access_token":"t"}`)
		})
		receiver := r.serveEach(func(_ *http.Request, body []byte) string {
			if len(body) > 0 {
				return withBody(fmt.Sprint(status, " No"), "", "")
			}
			return ok
		})
		target, began := r.prepare(oauthTarget(receiver.url, issuer.url)), time.Now()
		for range 20 {
			if good, bad := r.try(target), r.start(target, []byte("x")).next(t); !good.Delivered() || bad.StatusCode != status {
				t.Fatalf("%d: got %+v and %+v", status, good, bad)
			}
		}
		if most := 2 + int32(time.Since(began)/renewalInterval); asked.Load() > most {
			t.Errorf("%d: %d token requests", status, asked.Load())
		}
	}
}

func TestEachCertificateThatIsRefusedGetsItsOwnAdvice(t *testing.T) {
	sign := func(parent *tls.Certificate, name string, change func(*x509.Certificate)) *tls.Certificate {
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true, IsCA: name != host}
		if name == host {
			template.DNSNames = []string{host}
		}
		if change(template); parent == nil {
			parent = &tls.Certificate{Leaf: template, PrivateKey: key}
		}
		der := must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))
		leaf, _ := x509.ParseCertificate(der) // one of them is malformed
		return &tls.Certificate{Certificate: append([][]byte{der}, parent.Certificate...), Leaf: leaf, PrivateKey: key}
	}
	asItIs := func(*x509.Certificate) {}
	root, roots := sign(nil, "root", asItIs), x509.NewCertPool()
	roots.AddCert(root.Leaf)
	leaf := func(change func(*x509.Certificate)) *tls.Certificate { return sign(root, host, change) }
	under := func(change func(*x509.Certificate)) *tls.Certificate {
		return sign(sign(root, "middle", change), host, asItIs)
	}
	good := leaf(asItIs)
	malformed := leaf(func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: []int{2, 5, 29, 15}, Value: []byte{5, 0}}}
	})
	malformed.Leaf = good.Leaf
	r := newRig(t, conns.Config{Roots: roots})
	for says, certificate := range map[string]*tls.Certificate{
		"subjectAltName DNS:" + host:      leaf(func(c *x509.Certificate) { c.DNSNames = nil }),
		"extendedKeyUsage serverAuth":     leaf(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }),
		"signed with SHA-1":               leaf(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }),
		"marked critical":                 leaf(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{{Id: []int{1, 2, 3}, Critical: true}} }),
		"malformed (invalid key usage)":   malformed,
		"basicConstraints CA:TRUE":        under(func(c *x509.Certificate) { c.IsCA = false }),
		`of the issuer "middle" expired`:  under(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }),
		"name constraints rule out":       under(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"other.test"} }),
		"longer than an issuer's pathlen": sign(sign(sign(root, "a", func(c *x509.Certificate) { c.MaxPathLenZero = true }), "b", asItIs), host, asItIs),
	} {
		expectFault(t, r.post(r.serve(&tls.Config{Certificates: []tls.Certificate{*certificate}}, always(ok)).https(host)), model.FaultTLS, says)
	}
	byAddress := r.serve(&tls.Config{Certificates: []tls.Certificate{*good}}, always(ok)).https("127.0.0.1")
	expectFault(t, r.post(byAddress), model.FaultTLS, "subjectAltName IP:127.0.0.1")
}
