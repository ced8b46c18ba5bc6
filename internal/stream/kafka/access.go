package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"hooklane/internal/stream"
)

const (
	answerTimeout = 5 * time.Second // for one broker
	knockPause    = 500 * time.Millisecond
	remindEvery   = 10 * time.Second
)

// SASL holds a user's credentials. The zero value means none.
type SASL struct {
	Mechanism      string // PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in any letter case
	User, Password string
}

// access is what it takes to be let in by a broker.
type access struct {
	tls       *tls.Config
	mechanism sasl.Mechanism
	user      string
}

func newAccess(config *tls.Config, login SASL) (access, error) {
	mechanism, err := NewMechanism(login)
	return access{tls: config, mechanism: mechanism, user: login.User}, err
}

// NewMechanism returns what logs in with some credentials, or nil if they name no mechanism.
func NewMechanism(login SASL) (sasl.Mechanism, error) {
	switch strings.ToUpper(login.Mechanism) {
	case "":
		return nil, nil
	case "PLAIN":
		return plain.Auth{User: login.User, Pass: login.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: login.User, Pass: login.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: login.User, Pass: login.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("the SASL mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q", login.Mechanism)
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

// await returns once a broker has let us in. Even without wait it tries for a
// few seconds, since a broker may be starting beside us.
func (a access) await(ctx context.Context, brokers []string, wait bool, log *slog.Logger) error {
	where := strings.Join(brokers, ", ")
	var reminded time.Time
	for began := time.Now(); ; {
		var silence, refusal error
		for _, broker := range brokers {
			err := a.knock(ctx, broker)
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
		case wait && time.Since(reminded) >= remindEvery:
			log.Warn("waiting for a broker to answer", "brokers", where, "error", silence)
			reminded = time.Now()
		}
		if err := stream.Sleep(ctx, knockPause); err != nil {
			return err
		}
	}
}

func (a access) knock(ctx context.Context, broker string) error {
	return a.visit(ctx, broker, func(ctx context.Context, c *kgo.Client) error { return c.Ping(ctx) })
}

// visit lends ask a client that knows one broker, and that logs nothing.
func (a access) visit(ctx context.Context, broker string, ask func(context.Context, *kgo.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	client, err := kgo.NewClient(append(a.options(broker), kgo.WithContext(ctx))...)
	if err != nil {
		return fmt.Errorf("%w: %w", errAddress, err)
	}
	defer client.Close()
	if err = ask(ctx, client); err != nil && ctx.Err() != nil {
		return errSilent
	}
	return err
}
