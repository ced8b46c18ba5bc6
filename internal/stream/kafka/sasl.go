package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// SASL holds a user's credentials. The zero value means none.
type SASL struct {
	Mechanism      string // PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in any letter case
	User, Password string

	// Either of these stands in place of the fields above, for OAUTHBEARER or AWS_MSK_IAM. It is called for each
	// login. Its errors count as an outage, except that ErrLoginRefused stops a process from starting.
	Token  func(context.Context) (oauth.Auth, error)
	AWSKey func(context.Context) (aws.Auth, error)
}

// ErrLoginRefused marks a failure to get a token or a key that waiting would not mend.
var ErrLoginRefused = errors.New("the login is set up wrongly")

var errNoCredentials = errors.New("cannot get credentials for the brokers")

// credentialsError is temporary to the client, which then tries again as it would for a broker that is down.
type credentialsError struct{ error }

func (e credentialsError) Unwrap() error { return e.error }
func (credentialsError) Temporary() bool { return true }

// asOutage keeps the cause only as text. It may be an error of another server's connection or certificate,
// which must not be taken for the broker's.
func asOutage[Auth any](get func(context.Context) (Auth, error)) func(context.Context) (Auth, error) {
	return func(ctx context.Context) (Auth, error) {
		auth, err := get(ctx)
		switch {
		case errors.Is(err, ErrLoginRefused):
			return auth, credentialsError{err}
		case err != nil:
			return auth, credentialsError{fmt.Errorf("%w: %s", errNoCredentials, err.Error())}
		}
		return auth, nil
	}
}

// NewMechanism returns what logs in with some credentials, or nil if they name no mechanism.
func NewMechanism(login SASL) (sasl.Mechanism, error) {
	switch {
	case login.Token != nil:
		return oauth.Oauth(asOutage(login.Token)), nil
	case login.AWSKey != nil:
		return aws.ManagedStreamingIAM(asOutage(login.AWSKey)), nil
	}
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
