// Package mailtest gives a test an SMTP server on loopback.
package mailtest

import (
	"crypto/tls"
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// Unknown is an address that the server refuses for good.
const Unknown = "nobody@shop.example"

// Mail is a message as it arrived.
type Mail struct {
	To     string
	Header mail.Header
	Body   string
	EHLO   string // the name that the client gave
	TLS    bool
}

// Security is what a server offers and demands.
type Security struct {
	TLS            *tls.Config // nil for none
	Implicit       bool        // TLS from the start, in place of STARTTLS
	User, Password string      // required, unless they are empty
}

// Inbox is a running server.
type Inbox struct {
	URL, Port string

	security Security
	logins   atomic.Int64

	mu    sync.Mutex
	mails []Mail
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Inbox {
	t.Helper()
	return StartWith(t, Security{})
}

// StartWith is Start for a server with TLS or a password.
func StartWith(t testing.TB, security Security) *Inbox {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	in := &Inbox{URL: "smtp://" + listener.Addr().String(), security: security}
	_, in.Port, _ = net.SplitHostPort(listener.Addr().String())
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		return &session{inbox: in, conn: c}, nil
	}))
	server.TLSConfig = security.TLS
	server.AllowInsecureAuth = true // so that Logins counts a password that is sent in the clear
	if security.Implicit && security.TLS != nil {
		listener = tls.NewListener(listener, security.TLS)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it fails once the listener is closed
	t.Cleanup(func() {
		_, _ = server.Close(), listener.Close() // Serve may not have begun
		serving.Wait()
	})
	return in
}

// Mails returns all that has arrived.
func (in *Inbox) Mails() []Mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.mails)
}

// Logins returns how many times a password has arrived, right or wrong.
func (in *Inbox) Logins() int64 { return in.logins.Load() }

// Holds reports whether an address has had a mail with some words.
func (in *Inbox) Holds(to, words string) bool {
	return slices.ContainsFunc(in.Mails(), func(m Mail) bool { return m.To == to && strings.Contains(m.Body, words) })
}

type session struct {
	inbox    *Inbox
	conn     *smtp.Conn
	loggedIn bool
	to       string
}

func (*session) Reset()                   {}
func (*session) Logout() error            { return nil }
func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		s.inbox.logins.Add(1)
		if user != s.inbox.security.User || password != s.inbox.security.Password {
			return smtp.ErrAuthFailed
		}
		s.loggedIn = true
		return nil
	}), nil
}

func (s *session) Mail(string, *smtp.MailOptions) error {
	if s.inbox.security.User != "" && !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = to
	if to == Unknown {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (s *session) Data(r io.Reader) error {
	message, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	_, secure := s.conn.TLSConnectionState()
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.mails = append(s.inbox.mails, Mail{
		To: s.to, Header: message.Header, Body: string(body), EHLO: s.conn.Hostname(), TLS: secure,
	})
	return err
}
