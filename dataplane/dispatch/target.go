package dispatch

import (
	"context"
	"errors"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/egress"
	"hooklane/dataplane/queues"
	"hooklane/internal/model"
)

// target is an endpoint made ready to send to, or why it cannot be.
type target struct {
	host    string
	url     *egress.Target
	queue   *queues.Target
	refusal *model.Result
}

// send makes attempt number n. The target must have no refusal.
func (t *target) send(abort context.Context, cfg *Config, d *model.Delivery, n int, to egress.Reporter) {
	if t.queue != nil {
		cfg.Queues.Send(abort, t.queue, d, n, to)
		return
	}
	cfg.Egress.Send(egress.Request{
		Target: t.url, Tenant: d.Tenant, EventID: d.EventID, EventType: d.EventType, Attempt: n,
		ContentType: d.ContentType, Notice: d.Notice, Test: d.IsTest(), Body: d.Body, Abort: abort,
	}, to)
}

// prepare opens a sealed target. If that fails, its refusal is the result that
// attempts get instead.
func prepare(cfg *Config, endpoint string, sealed []byte, timeout time.Duration) (t target) {
	plain, err := cfg.Sealer.OpenTarget(endpoint, sealed)
	switch {
	case err != nil:
	case plain.Destination != nil:
		t.queue, err = cfg.Queues.Prepare(plain, timeout)
	default:
		t.url, err = cfg.Egress.Prepare(plain, timeout)
	}
	switch {
	case errors.Is(err, conns.ErrURL): // the API accepted the URL under other rules, which is no fault of its owner
		cfg.Logger.Error("an endpoint's URL is not allowed on this node, so its deliveries wait",
			"endpoint", endpoint, "reason", err)
		t.refusal = new(conns.LocalFailure(model.FaultBlocked, "the sender does not allow this kind of URL"))
	case err != nil:
		cfg.Logger.Error("cannot send to an endpoint", "endpoint", endpoint, "error", err)
		t.refusal = new(conns.LocalFailure(model.FaultRefused, "the sender could not read the endpoint's settings"))
	case t.queue != nil:
		t.host = t.queue.Host()
	default:
		t.host = t.url.Host()
	}
	return t
}
