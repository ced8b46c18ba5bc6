package egress

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hooklane/internal/certs"
	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

func (r *rig) prepare(t model.Target) *Target {
	t.Secret = secret
	return must(r.Prepare(t, 2*testTimeout))
}

func (r *rig) try(t *Target) model.Result { return r.start(t, nil).next(r.t) }

func TestMethodHeadersAndBasicAuth(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.serve(nil, func(p *peer) {
		req, _ := p.request()
		user, password, _ := req.BasicAuth()
		p.say(withBody("200 OK", "", fmt.Sprintln(req.Method, req.Header.Get("X-Shop"), user, password)))
	})
	target := model.Target{URL: s.url, Method: "PUT", Headers: map[string]string{"X-Shop": "7"}, Auth: model.Auth{Type: model.AuthBasic, Username: "é", Password: "a:b"}}
	if got := r.try(r.prepare(target)); got.Snippet != "PUT 7 é a:b\n" {
		t.Errorf("%+v", got)
	}
	target.Secret, target.Headers["X-Shop"] = secret, "7\r\nHost: other"
	if _, err := r.Prepare(target, 0); err == nil {
		t.Error("a line break in a header was taken")
	}
}

func TestNoEndpointRidesOnAnothersCertificateOrAuthority(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		r, private := newRig(t, conns.Config{}), must(certs.NewAuthority())
		s := r.serve(&tls.Config{
			MaxVersion: version, Certificates: []tls.Certificate{must(private.Issue(host))}, ClientCAs: private.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
		}, func(p *peer) {
			for p.asked() {
				p.say(withBody("200 OK", "", p.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName))
			}
		})
		signedBy := func(authority *certs.Authority, name string) *Target {
			chain, key, err := certs.EncodePEM(must(authority.IssueClient(name)))
			if err != nil {
				t.Fatal(err)
			}
			return r.prepare(model.Target{URL: s.url, CA: string(private.PEM()), Auth: model.Auth{Certificate: string(chain), Key: string(key)}})
		}
		a, b := signedBy(private, "a"), signedBy(private, "b")
		if got := r.try(a).Snippet + r.try(b).Snippet + r.try(a).Snippet; got != "aba" {
			t.Errorf("the server saw %q", got)
		}
		s.expectConns(t, 2)
		expectFault(t, r.post(s.url), model.FaultTLS, "ca_certificate")
		expectFault(t, r.try(r.prepare(model.Target{URL: s.url, CA: string(private.PEM())})), model.FaultTLS, "client certificate")
		expectFault(t, r.try(signedBy(r.authority, "c")), model.FaultTLS, "client certificate")
	}
}

func oauthTarget(url, tokenURL string) model.Target {
	return model.Target{URL: url, Auth: model.Auth{
		Type: model.AuthOAuth2, TokenURL: tokenURL + "/s3cr3t", ClientID: "me", ClientSecret: "s3cr3t", Scope: "a b", Audience: "shop",
	}}
}

// oauthPair is a token server that numbers its tokens, and a receiver that takes those from a number on.
type oauthPair struct {
	*Target
	issued, oldest, requests atomic.Int32
}

func (r *rig) oauthPair(lifeSeconds string) *oauthPair {
	o := new(oauthPair)
	issuer := r.serve(r.secure(), func(p *peer) {
		req, body := p.request()
		if req == nil {
			return
		}
		if user, password, _ := req.BasicAuth(); user != "me" || password != "s3cr3t" ||
			must(url.ParseQuery(string(body))).Encode() != "audience=shop&grant_type=client_credentials&scope=a+b" {
			r.t.Errorf("asked for a token with %v %s", req.Header, body)
		}
		p.say(withBody("200 OK", "Content-Type: application/json\r\n", fmt.Sprintf(`{"access_token":"%d","expires_in":%s}`, o.issued.Add(1), lifeSeconds)))
	})
	receiver := r.serve(r.secure(), func(p *peer) {
		for req, _ := p.request(); req != nil; req, _ = p.request() {
			var number int32
			o.requests.Add(1)
			if _, err := fmt.Sscanf(req.Header.Get("Authorization"), "Bearer %d", &number); err != nil || number < o.oldest.Load() {
				p.say(withBody("401 Unauthorized", "", ""))
			} else {
				p.say(ok)
			}
		}
	})
	o.Target = r.prepare(oauthTarget(receiver.url, issuer.url))
	return o
}

func (o *oauthPair) burst(r *rig, status int, issued int32) {
	r.t.Helper()
	var all []results
	for range 20 {
		all = append(all, r.start(o.Target, nil))
	}
	for _, done := range all {
		if got := done.next(r.t); got.StatusCode != status {
			r.t.Fatalf("%+v", got)
		}
	}
	if got := o.issued.Load(); got != issued {
		r.t.Errorf("%d tokens were issued, want %d", got, issued)
	}
}

func TestATokenIsSharedAndRenewedOnA401(t *testing.T) {
	r := newRig(t, conns.Config{})
	o := r.oauthPair(`"3600"`)
	o.burst(r, 200, 1)
	o.burst(r, 200, 1)
	o.oldest.Store(2)
	o.burst(r, 200, 2)

	o.oldest.Store(1000)
	o.burst(r, 401, 3)
	before := o.requests.Load()
	o.burst(r, 401, 3)
	if sent := o.requests.Load() - before; sent != 20 {
		t.Errorf("20 attempts with a token that never worked made %d requests", sent)
	}
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	r := newRig(t, conns.Config{})
	o := r.oauthPair("1")
	r.try(o.Target)
	time.Sleep(800 * time.Millisecond)
	if got := r.try(o.Target); !got.Delivered() || o.issued.Load() != 2 || o.requests.Load() != 2 {
		t.Errorf("%+v, with token %d", got, o.issued.Load())
	}
}

func TestTokenFailures(t *testing.T) {
	r := newRig(t, conns.Config{})
	receiver, elsewhere := r.serve(nil, always(ok)), r.serve(nil, always(ok))
	dialled := r.network(map[string]syscall.Errno{"127.0.0.2": syscall.ECONNREFUSED})
	answering := func(status, body string) string {
		return r.serve(nil, always(withBody(status, "Content-Type: application/json\r\nLocation: "+elsewhere.url+"\r\n", body))).url
	}
	for tokenURL, want := range map[string]struct {
		fault model.Fault
		says  string
	}{
		answering("401 No", `{"error":"invalid_client","error_description":"s3cr3t"}`): {model.FaultProtocol, "answered 401 (invalid_client)"},
		answering("410 Gone", `{"error":"s3cr3t"}`):                                    {model.FaultProtocol, "answered 410:"},
		answering("307 Moved", ``):                                                     {model.FaultProtocol, "answered 307"},
		answering("200 OK", `<html>s3cr3t`):                                            {model.FaultProtocol, "no access_token"},
		answering("200 OK", `{"access_token":"a\r\nHost: b"}`):                         {model.FaultProtocol, "does not fit"},
		answering("200 OK", strings.Repeat(" ", 1<<20)+`{"access_token":"a"}`):         {model.FaultProtocol, "no access_token"},
		r.serve(r.secure(), always(ok)).https("other.example"):                         {model.FaultTLS, "auth.token_url: the certificate is not for"},
	} {
		got := r.try(r.prepare(oauthTarget(receiver.url, tokenURL)))
		if expectFault(t, got, want.fault, want.says); strings.Contains(fmt.Sprint(got), "s3cr3t") {
			t.Errorf("%+v", got)
		}
	}
	silent := oauthTarget(receiver.url, r.serve(nil, (*peer).hang).url)
	silent.Secret = secret
	expectFault(t, r.try(must(r.Prepare(silent, 100*time.Millisecond))), model.FaultTimeout, "auth.token_url: its server did not answer in time")

	dialled()
	r.point("inside.example", "127.0.0.2")
	if got := r.try(r.prepare(oauthTarget(receiver.url, "http://inside.example"))); got.Fault != model.FaultBlocked || got.Message != "destination not allowed" {
		t.Errorf("%+v", got)
	}
	if got := dialled(); len(got) > 0 {
		t.Errorf("dialled %v", got)
	}
	receiver.expectConns(t, 0)
	elsewhere.expectConns(t, 0)
}

func TestATokenRequestCountsTowardMaxConns(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 1})
	hanging, issuer := r.serve(nil, (*peer).hang), r.serve(nil, always(ok))
	r.start(r.target(hanging.url, 2*testTimeout), nil)
	eventually(t, "the one connection is in use", func() bool { return hanging.accepted.Load() == 1 })
	got := r.try(r.prepare(oauthTarget(hanging.url, issuer.url)))
	if !got.LocalFault || !strings.Contains(got.Message, "no free connection") {
		t.Errorf("%+v", got)
	}
	issuer.expectConns(t, 0)
}

func TestOneConnectionIsEnoughToGetAndRenewAToken(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 1, MaxHandshakes: 1})
	o := r.oauthPair("3600")
	for number := int32(1); number <= 10; number++ {
		o.oldest.Store(number) // so the receiver answers 401 first, and its connection is evicted
		if got := r.try(o.Target); !got.Delivered() || o.issued.Load() != number {
			t.Fatalf("%+v, with token %d", got, o.issued.Load())
		}
	}
}

func TestATokenRequestWaitsForItsTenantsHandshakeTurnOffTheClock(t *testing.T) {
	const timeout = time.Second
	r := newRig(t, conns.Config{MaxHandshakes: 1})
	issuer := r.serve(r.secure(), always(withBody("200 OK", "Content-Type: application/json\r\n", `{"access_token":"a"}`)))
	target := oauthTarget(r.serve(nil, always(ok)).url, issuer.url)
	target.Secret = secret
	r.pool.Handshakes.Force("another", 1)
	done := make(results, 1)
	r.Send(Request{Target: must(r.Prepare(target, timeout)), Tenant: "shop", EventID: "evt_1", Attempt: 1}, done)
	eventually(t, "the tenant waits", func() bool { return r.pool.Handshakes.Waiters("shop") == 1 })
	time.Sleep(timeout + timeout/5)
	r.pool.Handshakes.Release("another", 1)
	if got := done.next(t); !got.Delivered() || got.Duration > timeout || r.handshakes("full") != 1 {
		t.Errorf("%+v, after %d handshakes", got, r.handshakes("full"))
	}
}
