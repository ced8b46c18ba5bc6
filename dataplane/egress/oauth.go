package egress

// The first attempt that needs a new token makes the request, in place of its own, and the other attempts wait with no
// connection. The request ends if that attempt is aborted, and then a waiting attempt takes over. So each connection
// to a token server belongs to an attempt in flight, and counts toward its tenant's share.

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
	var mustRequest bool
	o.token, mustRequest = o.attempt.Target.tokens.get()
	if o.token.isDone() {
		o.sendWithToken()
		return
	}
	o.client.pool.Go(o.attempt.Abort, func(ctx context.Context) { o.awaitToken(ctx, mustRequest) })
}

// awaitToken has no deadline of its own. The token request has the endpoint's timeout,
// and only its end tells whose fault a timeout is.
func (o *oauthAttempt) awaitToken(ctx context.Context, mustRequest bool) {
	a, asked := &o.attempt, time.Now()
	if mustRequest {
		(&tokenRequest{oauthAttempt: o}).run(ctx)
	}
	select {
	case <-o.token.done:
	case <-ctx.Done():
	}
	switch {
	case o.client.pool.Closed():
		a.report(conns.ShuttingDown(), time.Now())
	case ctx.Err() != nil:
		a.report(conns.LocalFailure(model.FaultTimeout, "the sender did not wait for a token"), time.Now())
	default:
		a.clock.Started = a.clock.Started.Add(min(o.token.handshakeWait, time.Since(asked)))
		o.sendWithToken()
	}
}

func (o *oauthAttempt) sendWithToken() {
	switch a := o.attempt; {
	case o.token.failure.Fault != "":
		a.report(o.token.failure, time.Now())
	case o.token.header == "": // the attempt that made the request was aborted
		o.send()
	default:
		a.authorization, a.reporter = o.token.header, o
		o.client.send(a)
	}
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
	failure              model.Result // has a Fault if the request failed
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
	route conns.Route
	grant clientcredentials.Config // learns whether the server wants the credentials in a header or in the body

	mu     sync.Mutex
	latest *token // nil before the first request, and after a rejection
}

func (c *Client) newTokenSource(auth model.Auth, id *conns.Identity) (*tokenSource, error) {
	server, err := c.pool.ParseURL(auth.TokenURL)
	if err != nil {
		return nil, err
	}
	s := &tokenSource{route: id.Route(server, alpnHTTP1), grant: clientcredentials.Config{
		TokenURL: server.String(), ClientID: auth.ClientID, ClientSecret: auth.ClientSecret,
		Scopes: strings.Fields(auth.Scope),
	}}
	if auth.Audience != "" {
		s.grant.EndpointParams = url.Values{"audience": {auth.Audience}}
	}
	return s, nil
}

// get returns the latest token, which may still be on its way. If a new token is due, the caller must request it.
func (s *tokenSource) get() (_ *token, mustRequest bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || s.latest.isDone() && !time.Now().Before(s.latest.renewAt) {
		s.latest, mustRequest = &token{done: make(chan struct{})}, true
	}
	return s.latest, mustRequest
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
