package egress

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

type received struct {
	*http.Request
	body       []byte
	serverName string
}

func record(to chan<- received) func(*peer) {
	return func(p *peer) {
		for req, body := p.request(); req != nil; req, body = p.request() {
			got := received{Request: req, body: body}
			if secure, isTLS := p.Conn.(*tls.Conn); isTLS {
				got.serverName = secure.ConnectionState().ServerName
			}
			to <- got
			p.say(ok)
		}
	}
}

func TestRequestsArriveSignedAndUnchanged(t *testing.T) {
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		r.Client = must(New(r.pool, Config{UserAgent: "Hooklane/7"}))
		requests, done := make(chan received, 1), make(results, 1)
		s := r.serve(secure, record(requests))
		target := r.target(s.url, 2*testTimeout)
		for i, size := range []int{0, 1, 2048, recordBytes - 1, recordBytes, recordBytes + 1, 2 * recordBytes, 10 << 20, 2} {
			body := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			contentType, wantType := "", "application/json"
			if i%2 == 1 {
				contentType, wantType = "text/csv", "text/csv"
			}
			before := time.Now()
			r.Send(Request{Target: target, EventID: "evt_1", Attempt: i + 1, ContentType: contentType, Body: body}, done)
			result := done.next(t)
			if !result.Delivered() || result.Snippet != "ok" || result.EgressIP != loopback || result.Message != "" ||
				result.StartedAt.Before(before) || result.Duration <= 0 || result.Duration > time.Since(result.StartedAt) {
				t.Fatalf("%d bytes: %+v", size, result)
			}
			got := <-requests
			if err := must(standardwebhooks.NewWebhook(secret)).Verify(got.body, got.Header); err != nil || !bytes.Equal(got.body, body) {
				t.Errorf("%d bytes arrived as %d: %v", size, len(got.body), err)
			}
			delete(got.Header, "Webhook-Signature")
			delete(got.Header, "Webhook-Timestamp")
			want := http.Header{
				"Content-Type": {wantType}, "Content-Length": {fmt.Sprint(size)}, "User-Agent": {"Hooklane/7"},
				"Accept": {"*/*"}, "Webhook-Id": {"evt_1"}, "Webhook-Attempt": {fmt.Sprint(i + 1)},
			}
			if got.Method != http.MethodPost || !maps.EqualFunc(got.Header, want, slices.Equal) {
				t.Errorf("got %s with %v, want %v", got.Method, got.Header, want)
			}
		}
	})
}

func TestURLsOnTheWire(t *testing.T) {
	r, requests := newRig(t, conns.Config{}), make(chan received, 1)
	s := r.serve(r.secure(), record(requests))
	port := fmt.Sprint(":", s.port)
	for _, c := range []struct{ url, name, host, target string }{
		{"https://hooks.example:443/a%2Fb//Run!?v=1&sp=%2Fx&sig=Ab-_%2B%3D&v=2", host, host, "/a%2Fb//Run!?v=1&sp=%2Fx&sig=Ab-_%2B%3D&v=2"},
		{"https://hooks.example:8443?x=1#part", host, host + ":8443", "/?x=1"},
		{" HTTPS://Bücher.Example/In?Token=AbC ", "xn--bcher-kva.example", "xn--bcher-kva.example", "/In?Token=AbC"},
		{"https://shop_eu.hooks.example/in", "shop_eu." + host, "shop_eu." + host, "/in"},
		{"https://127.0.0.1" + port, "", "127.0.0.1" + port, "/"},
	} {
		target := r.target(c.url, 2*testTimeout)
		target.route.Port = uint16(s.port) // a test cannot listen on 443
		if result := r.start(target, nil).next(t); !result.Delivered() {
			t.Fatalf("%s: %+v", c.url, result)
		}
		if got := <-requests; got.serverName != c.name || got.Host != c.host || got.RequestURI != c.target {
			t.Errorf("%s: got SNI %q, Host %q, target %q", c.url, got.serverName, got.Host, got.RequestURI)
		}
		if c.name != "" && r.dns.Queries(c.name) == 0 {
			t.Errorf("%s was not looked up", c.name)
		}
	}
}

func TestPrepareRefuses(t *testing.T) {
	r := newStrictRig(t, conns.Config{})
	for url, says := range map[string]string{
		"https://svc:s3cr3t@hooks.example/":      "auth",
		"http://hooks.example/s3cr3t":            "https",
		`https://hooks.example\s3cr3t`:           "url must",
		"https://hooks.example/s3cr3t x":         "url must",
		"https://hooks.example/s3cr3t\r\nA: b":   "url must",
		"https://2130706433/s3cr3t":              "url must",
		"https://0177.0.0.1/s3cr3t":              "url must",
		"https://0x7f.1/s3cr3t":                  "url must",
		"https://[fe80::1%25eth0]/?token=s3cr3t": "url must",
	} {
		_, err := r.Prepare(model.Target{URL: url, Signing: model.Signing{Secret: secret}}, 0)
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: %v", url, err)
		}
	}
	if _, err := r.Prepare(model.Target{URL: "https://" + host, Signing: model.Signing{Secret: "whsec_"}}, 0); err == nil {
		t.Error("an empty secret was accepted")
	}
}

func TestNothingCanAddAHeader(t *testing.T) {
	r, done := newRig(t, conns.Config{}), make(results, 1)
	s := r.serve(nil, always(ok))
	target := r.target(s.url, 0)
	for _, req := range []Request{{Target: target, EventID: "e\r\nA: b"}, {Target: target, EventID: "e", ContentType: "a/b\nA: b"}} {
		r.Send(req, done)
		expectFault(t, done.next(t), model.FaultProtocol, "control character")
	}
	s.expectConns(t, 0)
	if _, err := New(r.pool, Config{UserAgent: "x\r\nA: b"}); err == nil {
		t.Error("the user agent was accepted")
	}
}

func expectFault(t *testing.T, got model.Result, fault model.Fault, says string) {
	t.Helper()
	if got.Fault != fault || !strings.Contains(got.Message, says) || got.StatusCode != 0 || got.LocalFault {
		t.Errorf("got %+v, want %s and %q", got, fault, says)
	}
}
