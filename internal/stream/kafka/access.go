package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"hooklane/internal/task"
)

const (
	answerTimeout  = 5 * time.Second // for one broker
	reconnectPause = 500 * time.Millisecond
	warnInterval   = 10 * time.Second
)

// access is the TLS and SASL settings for the brokers.
type access struct {
	tls       *tls.Config
	mechanism sasl.Mechanism
	user      string
}

func (a access) options(brokers ...string) []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID("hooklane"), kgo.DisableClientMetrics()}
	if a.tls != nil {
		options = append(options, kgo.DialTLSConfig(a.tls))
	}
	if a.mechanism != nil {
		options = append(options, kgo.SASL(a.mechanism))
	}
	return options
}

// await returns once a broker has accepted a connection and its login. Even without wait it tries for a
// few seconds, since a broker may be starting at the same time.
func (a access) await(ctx context.Context, brokers []string, wait bool, log *slog.Logger) error {
	where := strings.Join(brokers, ", ")
	var lastWarning time.Time
	for began := time.Now(); ; {
		var silence, refusal error
		for _, broker := range brokers {
			err := a.ping(ctx, broker)
			if err == nil || ctx.Err() != nil {
				return ctx.Err()
			}
			if cause := a.diagnose(ctx, broker, err); cause != nil {
				refusal = cmp.Or(refusal, fmt.Errorf("broker %s: %w", broker, cause))
			}
			silence = cmp.Or(silence, err)
		}
		switch {
		case refusal != nil:
			return refusal
		case !wait && time.Since(began) >= answerTimeout:
			return fmt.Errorf("no Kafka broker answered at %s within %v: %w", where, answerTimeout, silence)
		case wait && time.Since(lastWarning) >= warnInterval:
			log.Warn("waiting for a broker to answer", "brokers", where, "error", silence)
			lastWarning = time.Now()
		}
		if err := task.Sleep(ctx, reconnectPause); err != nil {
			return err
		}
	}
}

func (a access) ping(ctx context.Context, broker string) error {
	return a.withClient(ctx, broker, func(ctx context.Context, c *kgo.Client) error { return c.Ping(ctx) })
}

// withClient gives ask a client that knows one broker, and that logs nothing.
func (a access) withClient(ctx context.Context, broker string, ask func(context.Context, *kgo.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	client, err := kgo.NewClient(append(a.options(broker), kgo.WithContext(ctx))...)
	if err != nil {
		return fmt.Errorf("%w: %w", errAddress, err)
	}
	defer client.Close()
	err = ask(ctx, client)
	// A dial may reach the deadline a moment before ctx does.
	if deadline, _ := ctx.Deadline(); err != nil && (ctx.Err() != nil || !time.Now().Before(deadline)) {
		return errSilent
	}
	return err
}

var (
	errAddress = errors.New("it is not host:port")
	errSilent  = errors.New("timed out")
)

// diagnose returns the fault of TLS or credentials behind err, or nil if the broker may just be down. Brokers hang up
// on most such faults, but so does a proxy with nothing behind it. So diagnose reports a fault only if the broker
// answers a request, which carries no password.
func (a access) diagnose(ctx context.Context, broker string, err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errAddress):
		return err
	case errors.Is(err, ErrLoginRefused):
		return err
	case errors.Is(err, errNoCredentials), errors.Is(err, errSilent), op != nil && op.Op == "dial":
		return nil
	case errors.Is(err, kerr.SaslAuthenticationFailed) && a.user == "":
		return fmt.Errorf("it refused the login with %s; its log may say why (%w)", a.mechanism.Name(), err)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("it refused user %q: the user name or the password is wrong, or is not set up for %s",
			a.user, a.mechanism.Name())
	case errors.Is(err, kerr.IllegalSaslState):
		return errors.New("this port takes no SASL, but a mechanism is set")
	}
	if cause := a.tlsFault(err); cause != nil {
		return cause
	}

	offered, err := access{tls: a.tls}.mechanisms(ctx, broker)
	switch {
	case err != nil:
		return a.wrongPort(ctx, broker)
	case len(offered) == 0:
	case a.mechanism == nil:
		return fmt.Errorf("it requires SASL (%s), but no user is set", strings.Join(offered, ", "))
	case !slices.Contains(offered, a.mechanism.Name()):
		return fmt.Errorf("it does not offer %s, only %s", a.mechanism.Name(), strings.Join(offered, ", "))
	}
	return nil
}

// tlsFault explains a handshake that one side refused.
func (a access) tlsFault(err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("its certificate is signed by an unknown authority; give that authority's certificate as the CA file")
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("its certificate is not valid: %w", invalid.Err)
	}
	// crypto/tls has no type for the peer's alerts.
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case alert == nil || alert.Op != "remote error":
		return nil
	case strings.Contains(alert.Error(), "internal error"), strings.Contains(alert.Error(), "user canceled"):
		return nil
	case !strings.Contains(alert.Error(), "certificate"):
		return fmt.Errorf("it refused the TLS handshake; check its TLS versions, "+
			"and whether it requires a client certificate (%w)", alert.Err)
	case len(a.tls.Certificates) == 0 && a.tls.GetClientCertificate == nil:
		return fmt.Errorf("it requires a client certificate, but none is set (%w)", alert.Err)
	}
	return fmt.Errorf("it refused the client certificate, "+
		"which has expired or is not from an authority that it trusts (%w)", alert.Err)
}

// wrongPort tries a broker with TLS if that is off, and without if it is on.
func (a access) wrongPort(ctx context.Context, broker string) error {
	if a.tls != nil {
		if _, err := (access{}).mechanisms(ctx, broker); err == nil {
			return errors.New("this port speaks plain text, but TLS is on")
		}
		return nil
	}
	secured := access{tls: &tls.Config{}}
	if _, err := secured.mechanisms(ctx, broker); err == nil || secured.tlsFault(err) != nil {
		return errors.New("this port speaks TLS, but TLS is off")
	}
	return nil
}

// mechanisms returns the SASL mechanisms that a broker offers. It asks for a mechanism that does not exist, and the
// refusal lists them.
func (a access) mechanisms(ctx context.Context, broker string) (offered []string, err error) {
	err = a.withClient(ctx, broker, func(ctx context.Context, c *kgo.Client) error {
		ask := kmsg.SASLHandshakeRequest{Mechanism: "NONE"}
		answer, err := ask.RequestWith(ctx, c.SeedBrokers()[0])
		if err == nil && answer.ErrorCode == kerr.UnsupportedSaslMechanism.Code {
			offered = slices.Sorted(slices.Values(answer.SupportedMechanisms))
		}
		return err
	})
	return offered, err
}
