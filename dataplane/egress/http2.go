package egress

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

// A request that the server has not processed is sent again within its attempt, up to these limits. A server that
// allows few requests on each connection can turn one away several times.
const (
	maxStreamResends = 16
	maxOpened        = 3 // connections, by one attempt
	refusedWait      = 5 * time.Millisecond
)

var errNotHTTP2 = errors.New("an answer that is not HTTP/2")

// A resend says whether a request that got no response may be sent again at once.
type resend uint8

const (
	noResend resend = iota
	// resendOnce is for a connection that broke after it had worked. As with HTTP/1.1, the server may have been
	// closing it while the request was on its way.
	resendOnce
	resendUnprocessed // the server has said that it did not look at the request
)

func (c *Client) sendHTTP2(a webhookAttempt) {
	c.pool.Go(a.Abort, func(ctx context.Context) {
		r := a.Target.http2.send(ctx, &a)
		a.report(r, time.Now())
	})
}

func (h *http2Conns) send(ctx context.Context, a *webhookAttempt) model.Result {
	var opens int
	var brokeOnce bool
	for resends := 0; ; resends++ {
		c, opened, failed := h.acquire(ctx, a)
		if c == nil {
			return failed
		}
		if opened {
			opens++
		}
		r, again := h.exchange(ctx, c, a)
		spent := resends == maxStreamResends || opens == maxOpened || again == resendOnce && brokeOnce
		if again == noResend || spent || task.Sleep(ctx, time.Duration(resends)*refusedWait) != nil {
			return c.Complete(r)
		}
		brokeOnce = brokeOnce || again == resendOnce
		h.client.resends.Inc()
	}
}

// exchange makes one request on a reserved stream, and releases the connection.
func (h *http2Conns) exchange(ctx context.Context, c *http2Conn, a *webhookAttempt) (r model.Result, again resend) {
	retire := false
	defer func() { h.release(c, retire) }()
	ctx, cancel := context.WithDeadline(ctx, a.clock.Deadline())
	defer cancel()
	req, err := a.forHTTP2(ctx, time.Now())
	if err != nil {
		c.session.Release()
		return conns.Failure(model.FaultProtocol, "the URL or a header cannot be sent with HTTP/2"), noResend
	}
	h.client.http2Requests.Inc()
	received, reused := c.received.Load(), c.answered.Load()
	resp, err := c.session.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		defer time.AfterFunc(h.client.cfg.BodyTimeout, cancel).Stop()
		c.answered.Store(true)
		return readHTTP2(resp), noResend
	}
	reset, isReset := errors.AsType[http2.StreamError](err)
	switch {
	case ctx.Err() != nil:
		// One handler that hangs is no reason to leave a connection, but a peer that has sent nothing may be gone.
		retire = c.received.Load() == received
		return noResponseWithin(a.Target.timeout), noResend
	case isReset && reset.Code == http2.ErrCodeHTTP11Required:
		return c.Route.VersionRefused(), noResend
	case isReset && reset.Code == http2.ErrCodeRefusedStream:
		again = resendUnprocessed
		fallthrough
	case isReset:
		return conns.Failure(model.FaultReset,
			"the server reset the request with %v: check its logs and its limits", reset.Code), again
	}
	retire = true
	switch r = c.failure(err); {
	// The library exports neither error. They are for a stream past a GOAWAY's last, and for one that was not begun.
	case strings.Contains(err.Error(), "graceful shutdown GOAWAY"), strings.Contains(err.Error(), "conn not usable"):
		return r, resendUnprocessed
	case r.CutOff:
		h.client.pool.Overruns.Inc()
	case reused && r.Fault == model.FaultReset:
		again = resendOnce
	}
	return r, again
}

// forHTTP2 reads back the head that HTTP/1.1 would send, so that the two cannot differ.
func (r *Request) forHTTP2(ctx context.Context, now time.Time) (*http.Request, error) {
	buf := writeBuffers.Get().(*[2 * recordBytes]byte)
	defer writeBuffers.Put(buf)
	const lineBytes = 256 // a longer line is read in parts
	req, err := http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(r.appendHead(buf[:0], now)), lineBytes))
	if err != nil {
		return nil, err
	}
	// The library would escape the path anew, and "/a%2Fb|c" would become "/a/b%7Cc".
	req.URL.Opaque, _, _ = strings.Cut(req.RequestURI, "?")
	if strings.HasPrefix(req.URL.Opaque, "//") {
		req.URL.Opaque = "//" + req.Host + req.URL.Opaque
	}
	req.RequestURI, req.URL.Host, req.URL.Scheme = "", req.Host, "http"
	if r.Target.route.TLS {
		req.URL.Scheme = "https"
	}
	if len(r.Body) > 0 { // else the library would take the length for unknown
		req.Body = io.NopCloser(bytes.NewReader(r.Body))
	}
	return req.WithContext(ctx), nil
}

// readHTTP2 reads the body to its end if that is near, since servers count resets against a client.
func readHTTP2(resp *http.Response) model.Result {
	r := model.Result{StatusCode: resp.StatusCode}
	var start []byte
	if resp.ContentLength != 0 {
		start, _ = io.ReadAll(io.LimitReader(resp.Body, conns.MaxTextBytes)) // the status stands, whatever follows it
		_, _ = io.CopyN(io.Discard, resp.Body, maxBodyBytes)
	}
	addDetails(&r, resp.Header, start)
	return r
}

// failure explains a connection that has broken.
func (c *http2Conn) failure(err error) model.Result {
	cause := err
	if readErr := c.readErr.Load(); readErr != nil {
		cause = *readErr
	}
	op, _ := errors.AsType[*net.OpError](cause)
	switch {
	case errors.Is(cause, errNotHTTP2):
		return c.Route.VersionRefused()
	case errors.Is(cause, conns.ErrOverrun):
		r := responseFailure(&c.Route, cause)
		r.CutOff = true
		return r
	case op != nil && op.Op == "remote error":
		return c.Route.TLSFailure(cause)
	case conns.HungUp(cause), conns.HungUp(err), strings.Contains(err.Error(), "GOAWAY"):
		return conns.Failure(model.FaultReset, conns.NoResponse)
	}
	return conns.Failure(model.FaultProtocol, "the response is not valid HTTP/2: check the server's logs")
}
