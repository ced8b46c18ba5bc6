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
	// An answer that may well be about the event brings a new token less and less often, down to one in this time.
	maxDoubtInterval = 10 * time.Minute
	// doubtsThatRefuse, with no other answer between them, are taken for a refusal.
	doubtsThatRefuse = 5
)

// A tokenVerdict is what a response says of the token that its request had.
type tokenVerdict uint8

const (
	tokenAccepted tokenVerdict = iota
	// tokenDoubted is what some gateways answer to an expired token, and handlers to much else. The next attempt
	// has a new token, but this request may have reached the handler, and is not sent again.
	tokenDoubted
	tokenForbidden // is doubted likewise, but the request has not been handled
	tokenRefused
)

func verdictOf(status int) tokenVerdict {
	const pageExpired, loginTimeout, invalidToken = 419, 440, 498 // of Laravel, IIS and ArcGIS
	switch status {
	case http.StatusUnauthorized, pageExpired, loginTimeout, invalidToken:
		return tokenRefused
	case http.StatusForbidden:
		return tokenForbidden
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
	if o.token.failure.Fault != "" {
		o.token = o.attempt.Target.tokens.fallBack(o.token)
	}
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
	tokens, again := o.attempt.Target.tokens, false
	switch verdict := verdictOf(r.StatusCode); {
	case r.StatusCode == 0:
	case verdict == tokenAccepted:
		o.token.accepted.Store(true)
		o.token.doubts.Store(0)
		if o.resent {
			tokens.renewalHelped()
		}
	case verdict == tokenRefused:
		again = tokens.reject(o.token)
	default:
		again = tokens.doubt(o.token) && verdict == tokenForbidden
	}
	if again && !o.resent {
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
	doubts               atomic.Int32  // since it was last accepted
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

	doubted       *token // the last that was dropped on a doubt. It serves again if no other can be had
	doubtedAt     time.Time
	doubtInterval time.Duration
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
		s.latest, s.doubted = nil, nil
	}
	return s.latest != t
}

// doubt is reject for an answer that may have nothing to do with the token.
func (s *tokenSource) doubt(t *token) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waited := time.Since(s.doubtedAt)
	isDue := t.doubts.Add(1) == doubtsThatRefuse || waited >= s.doubtInterval
	if s.latest == t && isDue && (t.accepted.Load() || time.Since(t.requestedAt) > keepRejectedToken) && s.renewals.Allow() {
		if waited > 2*maxDoubtInterval {
			s.doubtInterval = 0
		}
		s.latest, s.doubted, s.doubtedAt = nil, t, time.Now()
		s.doubtInterval = min(max(renewalInterval, 2*s.doubtInterval), maxDoubtInterval)
	}
	return s.latest != t
}

// renewalHelped notes that a request was accepted with a new token, after it had failed with the old one.
func (s *tokenSource) renewalHelped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubted, s.doubtInterval = nil, 0
}

// fallBack returns the doubted token in place of a request that has failed, while its stated life lasts.
func (s *tokenSource) fallBack(failed *token) *token {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doubted == nil || !time.Now().Before(s.doubted.renewAt) {
		return failed
	}
	if s.latest == failed {
		s.latest = s.doubted
	}
	return s.doubted
}
