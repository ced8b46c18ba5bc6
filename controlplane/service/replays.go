package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Replays sends events from the history again: one event in a resend, or a window of time in a replay.
type Replays subject

// ReplayOptions selects what a replay sends.
type ReplayOptions struct {
	From           Optional[Instant] `json:"from" doc:"By record timestamp, or by when a delivery began. RFC 3339, a date or a Unix time."`
	To             Optional[Instant] `json:"to,omitzero" doc:"Left out of the window. By default, and at most, now."`
	OnlyFailed     Optional[bool]    `json:"only_failed,omitzero" doc:"True by default: sends what has failed, and brings forward what is pending. False also sends what is delivered."`
	IncludeMissing Optional[bool]    `json:"include_missing,omitzero" doc:"Also sends matching events that got no delivery. True by default, unless error is given."`
	Error          string            `json:"error,omitempty" doc:"Only deliveries whose last attempt had this error, such as dns."`
}

// ReplayJob is a replay and its progress.
type ReplayJob struct {
	ID         string             `json:"id"`
	Tenant     *string            `json:"tenant"`
	EndpointID *string            `json:"endpoint_id" doc:"Null in a replay across endpoints."`
	Status     store.ReplayStatus `json:"status" enum:"running,completed,cancelled,failed" doc:"Completed means that all is handed to the endpoint's lane."`
	Message    *string            `json:"message" doc:"Why it waits, or has failed."`

	From           time.Time    `json:"from"`
	To             time.Time    `json:"to"`
	OnlyFailed     bool         `json:"only_failed"`
	IncludeMissing bool         `json:"include_missing"`
	Error          *model.Fault `json:"error"`

	Progress   float64    `json:"progress" doc:"From 0 to 1: of the window, or across endpoints, of those found so far."`
	Scanned    int64      `json:"scanned"`
	Sent       int64      `json:"sent" doc:"Deliveries that were started anew or brought forward. Those that the lane delivered first are not counted."`
	Expired    int64      `json:"expired" doc:"Events that could not be sent, since the history no longer has their payloads."`
	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt *time.Time `json:"finished_at"`
}

func showReplay(job *store.Replay) ReplayJob {
	return ReplayJob{
		ID: job.ID, Tenant: orNull(job.Scope.Tenant()), EndpointID: orNull(job.Endpoint),
		Status: job.Status, Message: orNull(job.Message),
		From: job.From.Time(), To: job.To.Time(),
		OnlyFailed: job.OnlyFailed, IncludeMissing: job.IncludeMissing, Error: orNull(job.Fault),
		Progress: replay.Progress(job), Scanned: job.Scanned, Sent: job.Sent, Expired: job.Expired,
		CreatedAt: job.Created.Time(), FinishedAt: timeOrNull(job.Finished),
	}
}

func (o ReplayOptions) request() (store.ReplayRequest, error) {
	from, badFrom := parseMillis("from", o.From)
	to, badTo := parseMillis("to", o.To)
	fault, badFault := choice("error", o.Error,
		model.FaultTimeout, model.FaultDNS, model.FaultTLS, model.FaultRefused, model.FaultReset,
		model.FaultBlocked, model.FaultProtocol, model.FaultUnfit, model.FaultRender, model.FaultFilter)
	r := store.ReplayRequest{From: from, To: to, Fault: fault}
	if err := cmp.Or(badFrom, badTo, badFault); err != nil {
		return r, err
	}
	if end := model.MillisOf(time.Now()) + 1; !o.To.HasValue() || r.To > end {
		r.To = end
	}
	r.OnlyFailed, r.IncludeMissing = o.OnlyFailed.Or(true), o.IncludeMissing.Or(r.Fault == "")
	switch {
	case !o.From.HasValue():
		return r, invalidf("from", "is required")
	case r.From >= r.To:
		return r, invalidf("from", "must be in the past, and before to")
	case r.Fault != "" && (!r.OnlyFailed || r.IncludeMissing):
		return r, invalidf("error",
			"picks among failed and pending deliveries, so only_failed cannot be false, nor include_missing true")
	}
	return r, nil
}

func startReplay(ctx context.Context, c *call, job *store.Replay, o ReplayOptions) (_ ReplayJob, err error) {
	if job.ReplayRequest, err = o.request(); err != nil {
		return ReplayJob{}, err
	}
	err = c.Replays.Start(ctx, job)
	return showReplay(job), err
}

// Start starts a replay to one endpoint.
func (s Replays) Start(ctx context.Context, by auth.Caller, endpointID string, o ReplayOptions) (ReplayJob, error) {
	return run(ctx, s.core, by, OpReplayEndpoint, o, func(ctx context.Context, c *call) (ReplayJob, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), endpointID)
		if err := cmp.Or(err, checkCollects(&e)); err != nil {
			return ReplayJob{}, err
		}
		return startReplay(ctx, c, &store.Replay{Scope: tenancy.Only(e.Tenant), Endpoint: e.ID}, o)
	})
}

// StartAll starts a replay to all the endpoints that the caller sees.
func (s Replays) StartAll(ctx context.Context, by auth.Caller, o ReplayOptions) (ReplayJob, error) {
	return run(ctx, s.core, by, OpReplayAll, o, func(ctx context.Context, c *call) (ReplayJob, error) {
		return startReplay(ctx, c, &store.Replay{Scope: by.Scope()}, o)
	})
}

// Get returns a replay.
func (s Replays) Get(ctx context.Context, by auth.Caller, id string) (ReplayJob, error) {
	return run(ctx, s.core, by, OpGetReplay, nil, func(ctx context.Context, c *call) (ReplayJob, error) {
		job, err := c.Store.Replays.Get(ctx, by.Scope(), id)
		return showReplay(&job), err
	})
}

// Cancel stops a replay. What it has already handed to a lane is still sent.
func (s Replays) Cancel(ctx context.Context, by auth.Caller, id string) (ReplayJob, error) {
	return run(ctx, s.core, by, OpCancelReplay, nil, func(ctx context.Context, c *call) (ReplayJob, error) {
		job, err := c.Store.Replays.Cancel(ctx, by.Scope(), id)
		return showReplay(&job), err
	})
}

// ResendOptions names the endpoint of a resend.
type ResendOptions struct {
	Endpoint string `json:"endpoint" minLength:"1" doc:"Any endpoint of the event's tenant, unless the event names another."`
}

// AcceptedDelivery names a delivery that is on its way again.
type AcceptedDelivery struct {
	ID         string `json:"id" doc:"Of the delivery."`
	EventID    string `json:"event_id"`
	EndpointID string `json:"endpoint_id"`
}

// ResendEvent sends an event to an endpoint again.
func (s Replays) ResendEvent(ctx context.Context, by auth.Caller, eventID string, o ResendOptions) (AcceptedDelivery, error) {
	return run(ctx, s.core, by, OpResendEvent, o, func(ctx context.Context, c *call) (AcceptedDelivery, error) {
		return resend(ctx, c, eventID, strings.TrimSpace(o.Endpoint))
	})
}

// RetryDelivery sends a delivery again now.
func (s Replays) RetryDelivery(ctx context.Context, by auth.Caller, id string) (AcceptedDelivery, error) {
	return run(ctx, s.core, by, OpRetryDelivery, nil, func(ctx context.Context, c *call) (AcceptedDelivery, error) {
		d, err := findDelivery(ctx, c, id)
		if err != nil {
			return AcceptedDelivery{}, err
		}
		return resend(ctx, c, d.EventID, d.Endpoint)
	})
}

func resend(ctx context.Context, c *call, eventID, endpointID string) (none AcceptedDelivery, _ error) {
	to, err := c.Registry.Endpoint(ctx, c.caller.Scope(), endpointID)
	if err != nil {
		return none, err
	}
	t, e, err := findEvent(ctx, c, to.Tenant, eventID)
	if err := cmp.Or(err, checkCollects(&to)); err != nil {
		return none, err
	}
	if err := c.audit(ctx, to.Tenant, e.ID, to.ID); err != nil {
		return none, err
	}
	accepted := AcceptedDelivery{ID: model.DeliveryID(to.Tenant, e.ID, to.ID), EventID: e.ID, EndpointID: to.ID}
	return accepted, c.Replays.Resend(ctx, t, e, &to)
}
