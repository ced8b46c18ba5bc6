package egress

// The first attempt that needs a new token makes the request, in place of its own, and the other attempts wait with no
// connection. The request ends if that attempt is aborted, and then a waiting attempt takes over. So each connection
// to a token server belongs to an attempt in flight, and counts toward its tenant's share.

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// These keep a wrong setting, or a receiver that refuses some events, from sending every attempt to the token server.
const (
	keepRejectedToken = 10 * time.Second // a token that the receiver has never accepted
	keepTokenFailure  = time.Second
	// Refusals of tokens that used to work bring this many new ones at once, and then one in each interval.
	renewalBurst, renewalInterval = 10, 10 * time.Second
)

// A tokenVerdict is what a response says of the token that its request had.
type tokenVerdict uint8

const (
	tokenAccepted tokenVerdict = iota
	// tokenDoubted is what some gateways answer to an expired token, and handlers to much else. The next attempt
	// has a new token, but this request may have reached the handler, and is not sent again.
	tokenDoubted
	tokenRefused
)

func verdictOf(status int) tokenVerdict {
	const pageExpired, loginTimeout, invalidToken = 419, 440, 498 // of Laravel, IIS and ArcGIS
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, pageExpired, loginTimeout, invalidToken:
		return tokenRefused
	case http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, // to a login page
		http.StatusBadRequest, http.StatusProxyAuthRequired, http.StatusInternalServerError:
		return tokenDoubted
	default:
		return tokenAccepted
	}
}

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
	tokens := o.attempt.Target.tokens
	switch verdict := verdictOf(r.StatusCode); {
	case r.StatusCode == 0:
	case verdict == tokenAccepted:
		o.token.accepted.Store(true)
	case verdict == tokenDoubted:
		tokens.doubt(o.token)
	case tokens.reject(o.token) && !o.resent:
		o.resent = true
		o.send()
		return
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
	url   string
	auth  model.Auth
	style atomic.Int32 // the authStyle that worked last

	mu       sync.Mutex
	latest   *token // nil before the first request, and after a rejection
	renewals *rate.Limiter
}

func (c *Client) newTokenSource(auth model.Auth, id *conns.Identity) (*tokenSource, error) {
	server, err := c.pool.ParseURL(auth.TokenURL)
	if err != nil {
		return nil, err
	}
	return &tokenSource{
		route: id.Route(server, conns.HTTP1), url: server.String(), auth: auth,
		renewals: rate.NewLimiter(rate.Every(renewalInterval), renewalBurst),
	}, nil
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

// reject takes note of a refusal, and reports whether another token is worth a try.
func (s *tokenSource) reject(t *token) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == t && (time.Since(t.requestedAt) > keepRejectedToken || t.accepted.Load() && s.renewals.Allow()) {
		s.latest = nil
	}
	return s.latest != t
}

// doubt drops a token that used to work. It does so only if there has been no renewal lately.
func (s *tokenSource) doubt(t *token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == t && t.accepted.Load() && s.renewals.Tokens() >= renewalBurst && s.renewals.Allow() {
		s.latest = nil
	}
}
