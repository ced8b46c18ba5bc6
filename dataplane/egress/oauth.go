package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

const (
	maxTokenBytes = 12 << 10
	// maxTokenLife also stands for the life of a token that states none.
	maxTokenLife = time.Hour
	// renewEarly leaves a token time to reach the receiver, and allows for its clock.
	renewEarly = time.Minute
)

// errorCodePattern admits the codes of RFC 6749 and their like, but no prose that might repeat a secret.
var errorCodePattern = regexp.MustCompile(`^(?:invalid|unauthorized|unsupported|access)_[a-z_]{1,24}$`)

func (c *Client) newTokens(auth model.Auth, target *Target) (*tokens, error) {
	server, err := c.ParseURL(auth.TokenURL)
	if err != nil {
		return nil, err
	}
	// It learns whether the server wants the credentials in a header or in the form.
	grant := &clientcredentials.Config{
		TokenURL: server.String(), ClientID: auth.ClientID, ClientSecret: auth.ClientSecret, Scopes: strings.Fields(auth.Scope),
	}
	if auth.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {auth.Audience}}
	}
	return &tokens{client: c, request: func() (*token, model.Result) {
		ctx, cancel := context.WithTimeout(c.ctx, target.timeout)
		defer cancel()
		c.count.tokens.Inc()
		r := &tokenRequest{ctx: ctx, client: c, identity: target.identity, server: origin{host: server.Host, port: server.Port, tls: server.TLS}}
		t, failed := r.run(grant)
		return t, tokenFailure(failed)
	}}, nil
}

func tokenFailure(r model.Result) model.Result {
	if r.Fault != "" && r.Fault != model.FaultBlocked && !r.LocalFault {
		r.Message = Text("no token from auth.token_url: " + r.Message)
	}
	return r
}

// tokenRequest asks a token server once, with the same dialer and limits as a webhook.
type tokenRequest struct {
	ctx      context.Context
	client   *Client
	identity *identity
	server   origin

	via    dial.Via
	failed model.Result // to connect
}

func (r *tokenRequest) run(grant *clientcredentials.Config) (*token, model.Result) {
	asked := time.Now()
	got, err := grant.Token(context.WithValue(r.ctx, oauth2.HTTPClient, &http.Client{
		Transport:     r,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	if err != nil {
		return nil, r.explain(err)
	}
	if len(got.AccessToken) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(got.AccessToken) {
		return nil, failure(model.FaultProtocol, "its server gave one that does not fit in a header")
	}
	life := maxTokenLife
	if !got.Expiry.IsZero() {
		life = max(time.Second, min(life, got.Expiry.Sub(asked)))
	}
	line := "Authorization: Bearer " + got.AccessToken + "\r\n"
	return &token{line: line, fetched: asked, renewAt: asked.Add(life - min(renewEarly, life/5))}, model.Result{}
}

// explain quotes no error, which would hold the URL or the response.
func (r *tokenRequest) explain(err error) model.Result {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	transport, unanswered := errors.AsType[*url.Error](err)
	switch {
	case answered:
		what := fmt.Sprint(refusal.Response.StatusCode)
		if errorCodePattern.MatchString(refusal.ErrorCode) {
			what += " (" + refusal.ErrorCode + ")"
		}
		return failure(model.FaultProtocol, "its server answered %s: check token_url, client_id, client_secret and scope", what)
	case r.via.Failed(r.client.ctx):
		return ours(model.FaultReset, dial.ErrProxy.Error())
	case r.failed.Fault != "":
		return r.failed
	case dial.TimedOut(r.ctx.Err()):
		return failure(model.FaultTimeout, "its server did not answer in time")
	case unanswered:
		return responseFailure(r.server, transport.Err)
	default:
		return failure(model.FaultProtocol, "its server's answer holds no access_token: check token_url")
	}
}

// RoundTrip implements http.RoundTripper, on a connection that is used once. It does not leave
// the dial to net/http, which would give up on it before it had told whose fault a silence is.
func (r *tokenRequest) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := r.ctx.Err(); err != nil { // the library tries again after any failure, and the first is the one to report
		return nil, err
	}
	var conn net.Conn
	if conn, r.via, r.failed = r.establish(); conn == nil {
		return nil, errors.New(r.failed.Message)
	}
	req = req.Clone(r.ctx)
	req.Header.Set("User-Agent", r.client.cfg.UserAgent)
	req.Header.Set("Accept", "application/json")
	ready := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	transport := http.Transport{DialContext: ready, DialTLSContext: ready, DisableKeepAlives: true, DisableCompression: true}
	return transport.RoundTrip(req)
}

func (r *tokenRequest) establish() (net.Conn, dial.Via, model.Result) {
	dialled, err := r.client.dialer.Dial(r.ctx, r.server.host, r.server.port)
	if err != nil {
		return nil, dial.Via{}, r.client.dialFailure(r.server, err)
	}
	context.AfterFunc(r.ctx, func() { dialled.TCP.Close() })
	conn := limitedConn{dialled, io.LimitReader(dialled, maxWireBytes)}
	if !r.server.tls {
		return conn, dialled.Via, model.Result{}
	}
	config, err := r.identity.config(r.server.host)
	if err != nil {
		return nil, dial.Via{}, failure(model.FaultTLS, "%v", err)
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(r.ctx); err != nil {
		dialled.Demote()
		return nil, dialled.Via, handshakeFailure(r.server, err)
	}
	return secured, dialled.Via, model.Result{}
}

type limitedConn struct {
	net.Conn
	limited io.Reader
}

func (c limitedConn) Read(p []byte) (int, error) { return c.limited.Read(p) }
