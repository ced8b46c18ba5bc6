package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/net/http/httpguts"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/dial"
	"hooklane/internal/model"
)

// Config configures a Client. Every field is optional.
type Config struct {
	UserAgent string // default "Hooklane"
	// SvixHeaders repeats the three headers of Standard Webhooks under Svix's names.
	SvixHeaders bool
	// BodyTimeout is how long the rest of a response may take after its status
	// line. Past it the status stands, and the connection closes. Default 1 s.
	BodyTimeout time.Duration
	Metrics     *metrics.Set
}

// Reporter receives the result of a Send: exactly once, on any goroutine, and
// perhaps before Send returns. It must not block, nor close the pool.
type Reporter interface {
	Report(model.Result)
}

// Client sends webhooks. It is safe for concurrent use. Closing its pool ends and reports the attempts in progress.
type Client struct {
	cfg  Config
	pool *conns.Pool

	reused, resends, tokenRequests, http2Requests *metrics.Counter
}

// New returns a Client that gets its connections from pool.
func New(pool *conns.Pool, cfg Config) (*Client, error) {
	if !httpguts.ValidHeaderFieldValue(cfg.UserAgent) {
		return nil, errors.New("egress: the user agent holds a control character")
	}
	if err := startNetpoll(); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	cfg.UserAgent = cmp.Or(cfg.UserAgent, "Hooklane")
	cfg.BodyTimeout = cmp.Or(cfg.BodyTimeout, time.Second)
	set := cmp.Or(cfg.Metrics, metrics.NewSet())
	return &Client{
		cfg: cfg, pool: pool,
		reused:        set.GetOrCreateCounter("hooklane_egress_reused_total"),
		resends:       set.GetOrCreateCounter("hooklane_egress_resends_total"),
		tokenRequests: set.GetOrCreateCounter("hooklane_egress_token_requests_total"),
		http2Requests: set.GetOrCreateCounter("hooklane_egress_http2_requests_total"),
	}, nil
}

// OpenShare returns how much of its limit on connections the pool has open, from 0 to 1.
func (c *Client) OpenShare() float64 { return float64(c.pool.OpenConns()) / float64(c.pool.MaxConns()) }

// webhookAttempt is a Request in progress.
type webhookAttempt struct {
	Request
	reporter Reporter
	clock    conns.Clock

	onHTTP2      bool
	firstRefusal *model.Result // what the other version of HTTP got, if that was tried first
}

// report ends the attempt, unless it can go on with the other version of HTTP.
func (a *webhookAttempt) report(r model.Result, now time.Time) {
	if a.onHTTP2 || a.firstRefusal != nil || a.Target.http2 != nil && refusesVersion(&r) {
		if a.tryOtherVersion(&r) {
			return
		}
		r = a.settleVersion(r)
	}
	a.clock.Stamp(&r, now)
	a.reporter.Report(r)
}

// tryOtherVersion reports whether it has sent the request again.
func (a *webhookAttempt) tryOtherVersion(r *model.Result) bool {
	if !refusesVersion(r) || a.firstRefusal != nil || a.clock.Expired() {
		return false
	}
	again := *a
	again.firstRefusal = new(*r)
	a.Target.http2.client.sendWith(again, !a.onHTTP2)
	return true
}

// settleVersion chooses the version of HTTP for the endpoint's next attempts, and returns the result to report.
func (a *webhookAttempt) settleVersion(last model.Result) model.Result {
	if last.LocalFault {
		return last
	}
	// The endpoint keeps to HTTP/2 only while that gets answers. One odd refusal of HTTP/1.1 must not strand it there.
	refused := refusesVersion(&last)
	a.Target.http2.preferred.Store(a.onHTTP2 && last.StatusCode != 0 && !refused)

	first := a.firstRefusal
	if first == nil || last.StatusCode != 0 {
		return last
	}
	// The first try has more to say if it got a status, or if the server hung up on both for a reason of its own.
	if first.StatusCode != 0 && last.Fault != model.FaultTimeout || refused && first.Fault != model.FaultProtocol {
		return *first
	}
	return last
}

func refusesVersion(r *model.Result) bool {
	const statusWrongVersionForTarget = 464 // of AWS's load balancer
	return r.WrongHTTPVersion || r.StatusCode == http.StatusHTTPVersionNotSupported ||
		r.StatusCode == http.StatusUpgradeRequired || r.StatusCode == statusWrongVersionForTarget
}

// Send makes one attempt, and never blocks. If every connection of the pool is in use, the result is a local fault.
func (c *Client) Send(req Request, reporter Reporter) {
	if req.Abort == nil {
		req.Abort = context.Background()
	}
	a := webhookAttempt{Request: req, reporter: reporter, clock: conns.Clock{Started: time.Now(), Timeout: req.Target.timeout}}
	switch {
	case !req.fitsHeaders():
		const message = "the event's id, type or content type holds a control character"
		a.report(conns.Failure(model.FaultProtocol, message), a.clock.Started)
	case req.Target.tokens != nil:
		(&oauthAttempt{client: c, attempt: a}).send()
	default:
		c.send(a)
	}
}

func (c *Client) send(a webhookAttempt) {
	c.sendWith(a, a.Target.http2 != nil && a.Target.http2.preferred.Load())
}

// sendWith uses an idle connection if there is one.
func (c *Client) sendWith(a webhookAttempt, http2 bool) {
	a.onHTTP2 = http2
	if http2 {
		c.sendHTTP2(a)
		return
	}
	if idle := c.pool.Take(&a.Target.route, a.clock.Deadline()); idle != nil {
		if warm := idle.Owner.(*conn); warm.begin(a) {
			c.reused.Inc()
			warm.send(a.Request, a.clock.Started)
			return
		}
		idle.Close() // the server has just closed it
	}
	c.sendOnNewConn(a)
}

func (c *Client) sendOnNewConn(a webhookAttempt) {
	c.pool.Go(a.Abort, func(ctx context.Context) {
		opened, failed := c.pool.Open(ctx, &a.Target.route, a.Tenant, &a.clock)
		if opened == nil {
			a.report(failed, time.Now())
			return
		}
		fresh := &conn{Conn: opened, client: c}
		switch {
		case opened.Dialed.SpokeFirst && !opened.Route.TLS: // with TLS, the handshake has read those bytes
			opened.CloseBy(a.clock.Deadline())
			failed = responseFailure(&opened.Route, greetingOf(opened))
			if !failed.WrongHTTPVersion {
				opened.Dialed.Demote()
			}
		case fresh.socket.attach(opened) != nil:
			failed = c.pool.DialFailure(&opened.Route, dial.ErrExhausted)
		default:
			fresh.start(a)
			return
		}
		opened.Close()
		a.report(failed, time.Now())
	})
}
