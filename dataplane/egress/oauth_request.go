package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

const (
	maxTokenBytes = 12 << 10
	// maxTokenLife is also the life of a token that states none.
	maxTokenLife = time.Hour
	// renewEarly leaves a token time to reach the receiver, and allows for the receiver's clock.
	renewEarly = time.Minute
)

// errorCodePattern admits the codes of RFC 6749 and their like, but no prose that might repeat a secret.
var errorCodePattern = regexp.MustCompile(`^(?:invalid|unauthorized|unsupported|access)_[a-z_]{1,24}$`)

// tokenRequest asks a token server for one token, on connections from the pool.
type tokenRequest struct {
	*oauthAttempt
	clock conns.Clock

	// What the latest RoundTrip got from the pool.
	conn       *conns.Conn
	openFailed model.Result
}

// run fills in the attempt's token with a header or a failure, or with neither if ctx ends first.
func (r *tokenRequest) run(ctx context.Context) {
	t, target := r.token, r.attempt.Target
	defer close(t.done)
	r.client.tokenRequests.Inc()
	t.requestedAt = time.Now()
	r.clock = conns.Clock{Started: t.requestedAt, Timeout: target.timeout}
	got, err := target.tokens.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     r,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	r.closeConn()
	t.handshakeWait = r.clock.Started.Sub(t.requestedAt)

	var failed model.Result
	switch {
	case err != nil && ctx.Err() != nil:
		return
	case err != nil:
		failed = r.explain(ctx, err)
	case len(got.AccessToken) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(got.AccessToken):
		failed = conns.Failure(model.FaultProtocol, "its server gave one that does not fit in a header")
	default:
		life := maxTokenLife
		if !got.Expiry.IsZero() {
			life = max(time.Second, min(life, got.Expiry.Sub(t.requestedAt)))
		}
		t.header = "Authorization: Bearer " + got.AccessToken + "\r\n"
		t.renewAt = t.requestedAt.Add(life - min(renewEarly, life/5))
		return
	}
	if failed.Fault != model.FaultBlocked && !failed.LocalFault {
		failed.Message = conns.Text(model.TokenFailurePrefix + failed.Message)
	}
	// The rest of the result describes the token server's connection, and not the receiver's.
	t.failure = model.Result{Fault: failed.Fault, Message: failed.Message, LocalFault: failed.LocalFault}
	t.renewAt = time.Now().Add(keepTokenFailure)
}

// explain quotes no error, which would hold the URL or the response.
func (r *tokenRequest) explain(ctx context.Context, err error) model.Result {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	transport, unanswered := errors.AsType[*url.Error](err)
	switch timedOut := r.clock.Expired(); {
	case answered:
		status := fmt.Sprint(refusal.Response.StatusCode)
		if errorCodePattern.MatchString(refusal.ErrorCode) {
			status += " (" + refusal.ErrorCode + ")"
		}
		return conns.Failure(model.FaultProtocol,
			"its server answered %s: check token_url, client_id, client_secret and scope", status)
	case r.openFailed.Fault != "":
		return r.openFailed
	case r.conn != nil && r.conn.Dialed.ProxyFailed(ctx):
		return conns.LocalFailure(model.FaultReset, dial.ErrProxy.Error())
	case timedOut:
		return conns.Failure(model.FaultTimeout, "its server did not answer in time")
	case unanswered:
		return responseFailure(&r.attempt.Target.tokens.route, transport.Err)
	}
	return conns.Failure(model.FaultProtocol, "its server's answer holds no access_token: check token_url")
}

// RoundTrip implements http.RoundTripper, on a connection that is used once. It opens the connection itself,
// because net/http would give up on a slow dial before the pool had found out whose fault that is.
func (r *tokenRequest) RoundTrip(req *http.Request) (*http.Response, error) {
	// oauth2 tries again after any failure, with the credentials in another place. That cannot help in these cases.
	if r.clock.Expired() || r.openFailed.LocalFault || req.Context().Err() != nil {
		return nil, errors.New("not tried again")
	}
	r.closeConn()
	r.conn, r.openFailed = r.client.pool.Open(req.Context(), &r.attempt.Target.tokens.route, r.attempt.Tenant, &r.clock)
	if r.conn == nil {
		return nil, errors.New(r.openFailed.Message)
	}
	conn := r.conn
	conn.CloseBy(r.clock.Deadline())
	context.AfterFunc(req.Context(), func() { conn.Close() })

	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", r.client.cfg.UserAgent)
	req.Header.Set("Accept", "application/json")
	req.Close = true
	return RoundTrip(conn, bufio.NewReader(io.LimitReader(conn, maxWireBytes)), req)
}

// closeConn frees the connection's place in the pool, before the next connection needs it.
func (r *tokenRequest) closeConn() {
	if r.conn != nil {
		r.conn.Close()
	}
}

// RoundTrip makes an HTTP/1.1 request on a connection that blocks, and returns the final response. Unlike net/http's
// client, it leaves no goroutine on the connection. The response has Close set if the request was not written in full.
func RoundTrip(to io.Writer, from *bufio.Reader, req *http.Request) (resp *http.Response, err error) {
	writeErr := req.Write(to) // a server may answer and close before it has read all
	for resp == nil || resp.StatusCode < http.StatusOK {
		if resp, err = http.ReadResponse(from, req); err != nil {
			return nil, err
		}
	}
	resp.Close = resp.Close || writeErr != nil
	return resp, nil
}
