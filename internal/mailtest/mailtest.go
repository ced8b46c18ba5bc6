// Package mailtest gives a test an SMTP server on loopback.
package mailtest

import (
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"
)

// Unknown is an address that the server refuses for good.
const Unknown = "nobody@shop.example"

// Mail is a message as it arrived.
type Mail struct {
	To     string
	Header mail.Header
	Body   string
}

// Inbox is a running server.
type Inbox struct {
	URL string

	mu    sync.Mutex
	mails []Mail
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Inbox {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	in := &Inbox{URL: "smtp://" + listener.Addr().String()}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{inbox: in}, nil }))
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

// Holds reports whether an address has had a mail with some words.
func (in *Inbox) Holds(to, words string) bool {
	return slices.ContainsFunc(in.Mails(), func(m Mail) bool { return m.To == to && strings.Contains(m.Body, words) })
}

type session struct {
	inbox *Inbox
	to    string
}

func (*session) Reset()                               {}
func (*session) Logout() error                        { return nil }
func (*session) Mail(string, *smtp.MailOptions) error { return nil }

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	if s.to = to; to == Unknown {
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
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.mails = append(s.inbox.mails, Mail{s.to, message.Header, string(body)})
	return err
}
