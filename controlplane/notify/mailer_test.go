package notify

import (
	"context"
	"crypto/tls"
	"net"
	"net/mail"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hooklane/internal/certs"
	"hooklane/internal/testutil/dnstest"
	"hooklane/internal/testutil/mailtest"
)

// systemAuthority is one for the whole process, which reads the system's roots only once.
var systemAuthority = sync.OnceValues(certs.NewAuthority)

// trustAndResolve makes the system trust an authority, and lead every name under .example to loopback.
// The mailer takes both from the system, so the test cannot be parallel.
func trustAndResolve(t *testing.T) *certs.Authority {
	authority, err := systemAuthority()
	must(t, err)
	file := filepath.Join(t.TempDir(), "roots.pem")
	must(t, os.WriteFile(file, authority.PEM(), 0o600))
	t.Setenv("SSL_CERT_FILE", file)

	dns, err := dnstest.Start()
	must(t, err)
	t.Cleanup(dns.Close)
	dns.Set("mail.example", netip.MustParseAddr("127.0.0.1"))
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, dns.Addr().String())
	}}
	return authority
}

func TestMailOverTLSWithAPassword(t *testing.T) {
	trusted := trustAndResolve(t)
	stranger, err := certs.NewAuthority()
	must(t, err)
	certified := func(by *certs.Authority, name string) *tls.Config {
		certificate, err := by.Issue(name)
		must(t, err)
		return &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	const password = "p@ss/w?rd #1%é"
	good := certified(trusted, "mail.example")
	for _, scheme := range []string{"smtp", "smtps"} {
		for _, c := range []struct {
			name     string
			tls      *tls.Config
			password string
			failure  string
		}{
			{"all is right", good, password, ""},
			{"a wrong password", good, "hunter2", "535"},
			{"another name", certified(trusted, "other.example"), password, "certificate"},
			{"another authority", certified(stranger, "mail.example"), password, "certificate"},
			{"no TLS", nil, password, "TLS"},
		} {
			t.Run(scheme+", "+c.name, func(t *testing.T) {
				inbox := mailtest.StartWith(t, mailtest.Security{TLS: c.tls, Implicit: scheme == "smtps", User: "ops@shop", Password: password})
				server := url.URL{Scheme: scheme, User: url.UserPassword("ops@shop", c.password), Host: "mail.example:" + inbox.Port}
				mailer, err := NewMailer(server.String(), "hooks@platform.example", " out.platform.example. ")
				must(t, err)
				err = mailer.send(t.Context(), "ada@shop.example", "Subject", "Body")
				mails := inbox.Mails()
				switch {
				case c.failure == "" && (err != nil || len(mails) != 1 || !mails[0].TLS || mails[0].EHLO != "out.platform.example"):
					t.Errorf("got %+v, %v", mails, err)
				case c.failure != "" && (err == nil || len(mails) > 0 || !strings.Contains(err.Error(), c.failure)):
					t.Errorf("got %+v, %v; want an error that says %s", mails, err, c.failure)
				case err != nil && strings.Contains(err.Error(), c.password):
					t.Errorf("the error quotes the password: %v", err)
				case c.tls != good && inbox.Logins() > 0:
					t.Error("the password went to a server that was not verified")
				}
			})
		}
	}
}

func TestTheDefaultEHLONameIsFullyQualified(t *testing.T) {
	t.Parallel()
	inbox := mailtest.Start(t)
	mailer, err := NewMailer(inbox.URL, "Shop <hooks@platform.example>", "")
	must(t, err)
	must(t, mailer.send(t.Context(), "ada@shop.example", "Subject", "Body"))
	if name := inbox.Mails()[0].EHLO; !strings.Contains(name, ".") {
		t.Errorf("it said EHLO %s", name)
	}
	for machine, want := range map[string]string{
		"mx1.platform.example": "mx1.platform.example", "hooklane-7d9f-x2": "platform.example", "": "platform.example",
		"localhost.localdomain": "platform.example", "adas-laptop.local": "platform.example",
	} {
		if got := defaultEHLO(machine, &mail.Address{Address: "hooks@platform.example"}); got != want {
			t.Errorf("on %q it is %s, not %s", machine, got, want)
		}
	}
}

func TestEHLONamesAsTyped(t *testing.T) {
	for text, want := range map[string]string{
		"relay": "relay", "bücher.example": "xn--bcher-kva.example", "192.0.2.1": "[192.0.2.1]", "[192.0.2.1]": "[192.0.2.1]",
		"2001:db8::1": "[IPv6:2001:db8::1]", "[IPv6:2001:db8::1]": "[IPv6:2001:db8::1]",
		"a.example\r\nRSET": "", "a b": "", "a.example:25": "",
	} {
		if got, err := parseEHLO(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}
