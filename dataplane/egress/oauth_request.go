package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"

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

// tokenRequest asks a token server for one token, on connections from the pool.
type tokenRequest struct {
	*oauthAttempt
	clock conns.Clock

	// What the latest exchange got from the pool.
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
	got, err := r.ask(ctx, target.tokens)
	r.closeConn()
	t.handshakeWait = r.clock.Started.Sub(t.requestedAt)

	var failed model.Result
	switch {
	case err != nil && ctx.Err() != nil:
		return
	case err != nil:
		failed = r.explain(ctx, err)
	case len(got.token) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(got.token):
		failed = conns.Failure(model.FaultProtocol, "its server gave one that does not fit in a header")
	default:
		life := maxTokenLife
		if got.seconds != 0 {
			life = time.Duration(max(1, min(got.seconds, life.Seconds())) * float64(time.Second))
		}
		t.header = "Authorization: Bearer " + got.token + "\r\n"
		t.renewAt = t.requestedAt.Add(life - min(renewEarly, life/5))
		return
	}
	if failed.WrongHTTPVersion {
		failed.Message = "its server must take HTTP/1.1"
	}
	if failed.Fault != model.FaultBlocked && !failed.LocalFault {
		failed.Message = conns.Text(model.TokenFailurePrefix + failed.Message)
	}
	// The rest of the result describes the token server's connection, and not the receiver's.
	t.failure = model.Result{Fault: failed.Fault, Message: failed.Message, LocalFault: failed.LocalFault}
	t.renewAt = time.Now().Add(keepTokenFailure)
}

// ask tries each way to send the client's credentials, first the one that worked last. Its error is the last try's.
func (r *tokenRequest) ask(ctx context.Context, source *tokenSource) (got grant, err error) {
	for _, style := range stylesFor(&source.auth, authStyle(source.style.Load())) {
		got, err = r.exchange(ctx, source, style)
		if err == nil {
			source.style.Store(int32(style))
		}
		refusal, answered := errors.AsType[*grantRefusal](err)
		if !answered || refusal.status == http.StatusTooManyRequests {
			break
		}
	}
	return got, err
}

// explain quotes no error, which would hold the URL or the response.
func (r *tokenRequest) explain(ctx context.Context, err error) model.Result {
	refusal, answered := errors.AsType[*grantRefusal](err)
	switch timedOut := r.clock.Expired(); {
	case answered:
		return conns.Failure(model.FaultProtocol, "%v", refusal)
	case r.openFailed.Fault != "":
		return r.openFailed
	case r.conn != nil && r.conn.Dialed.ProxyFailed(ctx):
		return conns.LocalFailure(model.FaultReset, dial.ErrProxy.Error())
	case timedOut:
		return conns.Failure(model.FaultTimeout, "its server did not answer in time")
	}
	return responseFailure(&r.attempt.Target.tokens.route, err)
}

// exchange makes one request, on a connection that is used once.
func (r *tokenRequest) exchange(ctx context.Context, source *tokenSource, style authStyle) (none grant, _ error) {
	req, err := grantRequest(source.url, &source.auth, style)
	if err != nil {
		return none, err
	}
	req.Header.Set("User-Agent", r.client.cfg.UserAgent)
	r.closeConn()
	r.conn, r.openFailed = r.client.pool.Open(ctx, &source.route, r.attempt.Tenant, &r.clock)
	if r.conn == nil {
		return none, errors.New(r.openFailed.Message)
	}
	conn := r.conn
	conn.CloseBy(r.clock.Deadline())
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	resp, err := RoundTrip(conn, bufio.NewReader(io.LimitReader(conn, maxWireBytes)), req) //nolint:bodyclose // closeConn does
	if err != nil {
		return none, err
	}
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil && (r.clock.Expired() || ctx.Err() != nil):
		return none, err
	case err != nil: // a part of a body may hold a part of a token
		body = nil
	}
	return parseGrant(resp.StatusCode, body)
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
