package egress

// An attempt that waits for a token holds no connection, and a token request closes its connection before it wakes
// the attempts. So a token request needs no more room in the pool than the first of those attempts would have.

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// These keep a wrong setting from sending every attempt to the token server.
const (
	keepRejectedToken = 10 * time.Second // a token that the receiver has never accepted
	keepTokenFailure  = time.Second
)

// oauthAttempt is an attempt that needs an OAuth 2 token. If the receiver no longer
// accepts the token, the request is sent once more with a new token.
type oauthAttempt struct {
	client  *Client
	attempt webhookAttempt
	token   *token
	resent  bool
}

func (o *oauthAttempt) send() {
	o.token = o.attempt.Target.tokens.get(o.attempt.Tenant)
	if o.token.isDone() {
		o.sendWithToken()
	} else {
		o.client.pool.Go(o.attempt.Abort, o.awaitToken)
	}
}

// awaitToken has no deadline of its own. The token request has the endpoint's timeout,
// and only its end tells whose fault a timeout is.
func (o *oauthAttempt) awaitToken(ctx context.Context) {
	asked := time.Now()
	select {
	case <-o.token.done:
		clock := &o.attempt.clock
		clock.Started = clock.Started.Add(min(o.token.handshakeWait, time.Since(asked)))
		o.sendWithToken()
	case <-ctx.Done():
		failed := conns.LocalFailure(model.FaultTimeout, "the sender did not wait for a token")
		if o.client.pool.Closed() {
			failed = conns.ShuttingDown()
		}
		o.attempt.report(failed, time.Now())
	}
}

func (o *oauthAttempt) sendWithToken() {
	a := o.attempt
	if o.token.failure.Fault != "" {
		a.report(o.token.failure, time.Now())
		return
	}
	a.authorization, a.reporter = o.token.header, o
	o.client.send(a)
}

// Report implements Reporter.
func (o *oauthAttempt) Report(r model.Result) {
	switch {
	case r.StatusCode == http.StatusUnauthorized:
		if o.attempt.Target.tokens.reject(o.token) && !o.resent {
			o.resent = true
			o.send()
			return
		}
	case r.StatusCode != 0:
		o.token.accepted.Store(true)
	}
	o.attempt.reporter.Report(r)
}

// token is the outcome of a token request. The fields after done may be read once done is closed.
type token struct {
	done chan struct{}

	header               string       // the whole Authorization line
	failure              model.Result // has a Fault if there is no header
	requestedAt, renewAt time.Time
	handshakeWait        time.Duration // which does not count toward the timeouts of the attempts that waited
	accepted             atomic.Bool   // by the receiver, at least once
}

func (t *token) isDone() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// tokenSource holds one endpoint's access token. Attempts that want a new token share one request.
type tokenSource struct {
	client  *Client
	route   conns.Route
	timeout time.Duration
	grant   clientcredentials.Config // learns whether the server wants the credentials in a header or in the body

	mu     sync.Mutex
	latest *token // nil before the first request, and after a rejection
}

func (c *Client) newTokenSource(auth model.Auth, id *conns.Identity, timeout time.Duration) (*tokenSource, error) {
	server, err := c.pool.ParseURL(auth.TokenURL)
	if err != nil {
		return nil, err
	}
	s := &tokenSource{client: c, route: id.Route(server, alpnHTTP1), timeout: timeout, grant: clientcredentials.Config{
		TokenURL: server.String(), ClientID: auth.ClientID, ClientSecret: auth.ClientSecret,
		Scopes: strings.Fields(auth.Scope),
	}}
	if auth.Audience != "" {
		s.grant.EndpointParams = url.Values{"audience": {auth.Audience}}
	}
	return s, nil
}

// get returns the latest token, which may still be on its way. It starts a request if a new token is due.
func (s *tokenSource) get(tenant string) *token {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.latest; t != nil && (!t.isDone() || time.Now().Before(t.renewAt)) {
		return t
	}
	t := &token{done: make(chan struct{})}
	s.latest = t
	s.client.pool.Go(context.Background(), func(ctx context.Context) {
		defer close(t.done)
		(&tokenRequest{tokenSource: s, tenant: tenant}).run(ctx, t)
	})
	return t
}

// reject takes note of a 401, and reports whether another token is worth a try.
func (s *tokenSource) reject(t *token) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == t && (t.accepted.Load() || time.Since(t.requestedAt) > keepRejectedToken) {
		s.latest = nil
	}
	return s.latest != t
}
