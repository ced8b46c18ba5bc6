package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	netmail "net/mail"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail"
	"golang.org/x/net/idna"
)

// Mailer sends through one SMTP server.
type Mailer struct {
	client *mail.Client
	from   string
}

// NewMailer takes smtp://[USER:PASSWORD@]HOST[:PORT][?tls=off], which insists on
// STARTTLS but on loopback, or smtps://…. Its errors quote no part of the URL.
// ehlo is the name that it greets the server with, or empty for the default.
func NewMailer(server, from, ehlo string) (*Mailer, error) {
	sample := mail.NewMsg()
	if sample.From(from) != nil {
		return nil, errors.New(`the sender must be an address, such as "Shop <webhooks@shop.example>"`)
	}
	machine, _ := os.Hostname() // if this fails, the sender's domain is used
	ehlo, err := parseEHLO(cmp.Or(ehlo, defaultEHLO(machine, sample.GetFrom()[0])))
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(strings.TrimSpace(server))
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || len(u.Path) > 1 || u.Fragment != "" {
		return nil, errors.New("the server must be a URL such as smtp://USER:PASSWORD@HOST:587; " +
			"in the password, write / as %2F, ? as %3F, # as %23 and % as %25")
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	port, security, auth := "587", mail.WithTLSPolicy(mail.TLSMandatory), mail.SMTPAuthAutoDiscover
	switch query := strings.ToLower(u.RawQuery); {
	case query != "" && (query != "tls=off" || u.Scheme == "smtps"):
		return nil, errors.New("the server's URL takes only ?tls=off, and only with smtp://")
	case u.Scheme == "smtps":
		port, security = "465", mail.WithSSL()
	case query != "" || addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost"):
		security, auth = mail.WithTLSPolicy(mail.NoTLS), mail.SMTPAuthPlainNoEnc
	}
	number, _ := strconv.Atoi(cmp.Or(u.Port(), port)) // zero is refused below
	options := []mail.Option{security, mail.WithPort(number), mail.WithTimeout(sendTimeout), mail.WithHELO(ehlo)}
	if password, _ := u.User.Password(); u.User != nil {
		options = append(options, mail.WithSMTPAuth(auth), mail.WithUsername(u.User.Username()), mail.WithPassword(password))
	}
	client, err := mail.NewClient(u.Hostname(), options...)
	return &Mailer{client: client, from: from}, err
}

func (n notifier) mail(ctx context.Context, notices []notice) (sent bool, err error) {
	if n.Mailer == nil {
		return false, nil
	}
	tenant, err := n.Registry.Tenant(ctx, notices[0].Tenant)
	if err != nil {
		return false, err
	}
	subject, body := compose(notices)
	// Each address has a mail of its own, so that a refused address does not affect the others.
	var refusals, transient error
	for _, to := range tenant.Emails {
		switch err := n.Mailer.send(ctx, to, subject, body); {
		case err == nil:
			sent = true
		case errors.Is(err, errRefused):
			refusals = errors.Join(refusals, err)
		default:
			transient = errors.Join(transient, err)
		}
	}
	switch {
	case transient == nil:
		return sent, refusals
	case sent: // those who have it must not get it every two minutes
		return true, errors.Join(errRefused, transient, refusals)
	}
	return false, transient
}

func (m *Mailer) send(ctx context.Context, to, subject, body string) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(m.from), message.To(to)); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	message.Subject(subject)
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, body)
	err := m.client.DialAndSendWithContext(ctx, message)
	failure, ok := errors.AsType[*mail.SendError](err)
	if ok && failure.Reason == mail.ErrSMTPRcptTo && failure.ErrorCode() >= 500 {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	if message.IsDelivered() { // whatever came of saying goodbye
		return nil
	}
	return err
}

var hostNamePattern = regexp.MustCompile(`^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$`)

// parseEHLO returns a host name or an address as SMTP writes it.
func parseEHLO(text string) (string, error) {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(strings.TrimPrefix(strings.Trim(text, "[]"), "IPv6:"))
	switch {
	case err == nil && addr.Is4():
		return "[" + addr.String() + "]", nil
	case err == nil:
		return "[IPv6:" + addr.WithZone("").String() + "]", nil
	}
	name, err := idna.ToASCII(strings.TrimSuffix(text, "."))
	if err != nil || !hostNamePattern.MatchString(name) {
		return "", errors.New("the EHLO name must be a host name, such as hooks.shop.example, or an address")
	}
	return name, nil
}

// defaultEHLO returns the machine's name if that is fully qualified. Many servers refuse
// any other, such as a container's, so then it returns the domain of the sender's address.
func defaultEHLO(machine string, from *netmail.Address) string {
	name, err := parseEHLO(machine)
	local := strings.HasSuffix(name, ".local") || strings.HasSuffix(name, ".localdomain")
	if err == nil && strings.Contains(name, ".") && !local {
		return name
	}
	return from.Address[strings.LastIndexByte(from.Address, '@')+1:]
}
