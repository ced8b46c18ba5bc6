package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"hooklane/cmd/hooklane/internal/unwrap"
	"hooklane/internal/stream/kafka"
)

const (
	noSASL    = "none"
	saslPlain = "plain"
	saslOAuth = "oauthbearer"
	saslMSK   = "aws-msk-iam"

	// tokenTimeout is under the time that a broker is given to answer, so that a failure is laid at the right door.
	tokenTimeout = 4 * time.Second
)

// loginFlags say how to log in to the brokers.
type loginFlags struct {
	BrokerSASL     string `name:"broker-sasl" default:"none" enum:"none,plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam" help:"How to log in to the brokers: none, plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam. The last turns TLS on, and finds credentials where AWS's own tools do."`
	BrokerUser     string `name:"broker-user" placeholder:"NAME" help:"The SASL user, or for oauthbearer the client id."`
	BrokerPassword string `name:"broker-password" placeholder:"TEXT" help:"The SASL password, or the client secret. Give it as a variable: other users of a machine can read a command line."`

	BrokerTokenURL       string   `name:"broker-token-url" placeholder:"URL" help:"For oauthbearer: where that client gets its tokens."`
	BrokerTokenParam     []string `placeholder:"NAME=VALUE" help:"A further parameter of the token request, such as scope=kafka. Repeatable."`
	BrokerTokenFile      string   `placeholder:"FILE" help:"In place of --broker-token-url: a file with a token that something else renews. It is read for each login."`
	BrokerOAuthExtension []string `name:"broker-oauth-extension" placeholder:"NAME=VALUE" help:"Sent to the brokers beside the token, such as logicalCluster=lkc-123. Repeatable."`
}

func (f loginFlags) usesSASL() bool { return f.BrokerSASL != "" && f.BrokerSASL != noSASL }

func (f loginFlags) check() error {
	hasUser := f.BrokerUser != "" || f.BrokerPassword != ""
	needsUser := f.usesSASL() && f.BrokerSASL != saslMSK && f.BrokerTokenFile == ""
	hasOAuth := f.BrokerTokenURL+f.BrokerTokenFile != "" || len(f.BrokerTokenParam)+len(f.BrokerOAuthExtension) > 0
	server, badURL := url.Parse(f.BrokerTokenURL)
	switch {
	case hasOAuth && f.BrokerSASL != saslOAuth:
		return errors.New("--broker-token-url, --broker-token-file and their like need --broker-sasl oauthbearer")
	case f.BrokerSASL == saslOAuth && (f.BrokerTokenURL == "") == (f.BrokerTokenFile == ""):
		return errors.New("--broker-sasl oauthbearer needs one of --broker-token-url and --broker-token-file")
	case f.BrokerTokenURL != "" && (badURL != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http"):
		return errors.New("--broker-token-url must be a URL such as https://login.example/oauth2/token")
	case needsUser && (f.BrokerUser == "" || f.BrokerPassword == ""):
		return errors.New("--broker-sasl needs --broker-user and --broker-password")
	case !needsUser && hasUser:
		return errors.New("--broker-user and --broker-password need --broker-sasl: plain, scram-sha-256 or scram-sha-512, " +
			"or oauthbearer with --broker-token-url")
	}
	_, badParam := namedValues("--broker-token-param", f.BrokerTokenParam)
	_, badExtension := namedValues("--broker-oauth-extension", f.BrokerOAuthExtension)
	return errors.Join(badParam, badExtension)
}

func namedValues(flag string, items []string) (map[string]string, error) {
	values := map[string]string{}
	for _, item := range items {
		name, value, found := strings.Cut(item, "=")
		if !found || strings.TrimSpace(name) == "" {
			return nil, errors.New(flag + " must be NAME=VALUE, with no comma in the value")
		}
		values[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return values, nil
}

// sasl must follow check.
func (f loginFlags) sasl(ctx context.Context) (login kafka.SASL, err error) {
	switch {
	case f.BrokerSASL == saslMSK:
		login.AWSKey, err = mskKeys(ctx)
	case f.BrokerSASL == saslOAuth:
		token := f.fileToken
		if f.BrokerTokenURL != "" {
			token = f.grantedTokens()
		}
		extensions, _ := namedValues("", f.BrokerOAuthExtension)
		login.Token = func(context.Context) (oauth.Auth, error) {
			text, err := token()
			return oauth.Auth{Token: text, Extensions: extensions}, err
		}
	case f.usesSASL():
		login = kafka.SASL{Mechanism: f.BrokerSASL, User: f.BrokerUser, Password: f.BrokerPassword}
	}
	return login, err
}

// fileToken's errors count as an outage, since what writes the file may start after Hooklane.
func (f loginFlags) fileToken() (string, error) {
	text, err := os.ReadFile(kong.ExpandPath(f.BrokerTokenFile))
	token := strings.Trim(string(text), "\ufeff \t\r\n")
	if err == nil && token == "" {
		err = errors.New(f.BrokerTokenFile + " is empty")
	}
	return token, err
}

// grantedTokens returns a function that keeps a token until it is about to expire.
func (f loginFlags) grantedTokens() func() (string, error) {
	grant := clientcredentials.Config{
		TokenURL: f.BrokerTokenURL, ClientID: f.BrokerUser, ClientSecret: f.BrokerPassword, EndpointParams: url.Values{},
	}
	params, _ := namedValues("", f.BrokerTokenParam)
	for name, value := range params {
		grant.EndpointParams.Set(name, value)
	}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout})
	tokens := oauth2.ReuseTokenSource(nil, boundedGrant(func() (*oauth2.Token, error) { return grant.Token(ctx) }))
	return func() (string, error) {
		token, err := tokens.Token()
		// The library's error would quote the whole answer.
		switch refusal, answered := errors.AsType[*oauth2.RetrieveError](err); {
		case err == nil:
			return token.AccessToken, nil
		case !answered:
			return "", err
		case refusal.Response.StatusCode >= http.StatusInternalServerError, refusal.Response.StatusCode == http.StatusTooManyRequests:
			return "", fmt.Errorf("--broker-token-url answered %d", refusal.Response.StatusCode)
		default:
			return "", fmt.Errorf("%w: --broker-token-url answered %d %.40q; check it, --broker-user and --broker-password",
				kafka.ErrLoginRefused, refusal.Response.StatusCode, refusal.ErrorCode)
		}
	}
}

// boundedGrant gives a token that states no life a short one. The library would keep it for ever.
type boundedGrant func() (*oauth2.Token, error)

func (get boundedGrant) Token() (*oauth2.Token, error) {
	token, err := get()
	if err == nil && token.Expiry.IsZero() {
		token.Expiry = time.Now().Add(time.Minute)
	}
	return token, err
}

// mskKeys returns a function that gives the SDK's current key, which it renews by itself.
func mskKeys(ctx context.Context) (func(context.Context) (aws.Auth, error), error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("--broker-sasl %s: cannot read the AWS configuration: %w", saslMSK, err)
	}
	return func(ctx context.Context) (aws.Auth, error) {
		key, err := unwrap.AWSCredentials(ctx, cfg)
		return aws.Auth{
			AccessKey: key.AccessKeyID, SecretKey: key.SecretAccessKey, SessionToken: key.SessionToken, UserAgent: "Hooklane",
		}, err
	}, nil
}
