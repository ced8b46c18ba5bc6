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
	From           Optional[Instant]  `json:"from" doc:"By record timestamp, or by when a delivery began. RFC 3339, a date or a Unix time."`
	To             Optional[Instant]  `json:"to,omitzero" doc:"Left out of the window. By default, and at most, now."`
	OnlyFailed     Optional[bool]     `json:"only_failed,omitzero" doc:"True by default: sends what has failed, and brings forward what is pending. False also sends what is delivered."`
	IncludeMissing Optional[bool]     `json:"include_missing,omitzero" doc:"Also sends matching events that got no delivery. True by default, unless error is given."`
	Types          Optional[[]string] `json:"types,omitzero" minItems:"1" maxItems:"256" doc:"Only these event types, or patterns such as order.*."`
	Error          string             `json:"error,omitempty" choices:"timeout,dns,tls,refused,reset,blocked,protocol,unfit,render,filter" doc:"Only deliveries whose last attempt had this error, such as dns."`

	OnlyMissing bool   `json:"only_missing,omitempty" doc:"Sends only the matching events that got no delivery, even from before the endpoint was made."`
	Channel     string `json:"channel,omitempty" maxLength:"128" doc:"Only the events that have this channel."`
	Tag         string `json:"tag,omitempty" doc:"Only the events that have this tag."`
}

// Two statuses of a replay or a broadcast.
const (
	JobRunning   = store.JobRunning
	JobCompleted = store.JobCompleted
)

// ReplayJob is a replay and its progress.
type ReplayJob struct {
	ID         string          `json:"id"`
	Tenant     *string         `json:"tenant"`
	EndpointID *string         `json:"endpoint_id" doc:"Null in a replay across endpoints."`
	Status     store.JobStatus `json:"status" enum:"running,completed,cancelled,failed" doc:"Completed means that all is handed to the endpoint's lane."`
	Message    *string         `json:"message" doc:"Why it waits, or has failed."`

	From           time.Time    `json:"from"`
	To             time.Time    `json:"to"`
	OnlyFailed     bool         `json:"only_failed"`
	IncludeMissing bool         `json:"include_missing"`
	Error          *model.Fault `json:"error"`
	Types          []string     `json:"types"`
	OnlyMissing    bool         `json:"only_missing,omitempty"`
	Channel        string       `json:"channel,omitempty"`
	Tag            string       `json:"tag,omitempty"`
	Undoes         *string      `json:"undoes" doc:"The cancellation whose deliveries it sends, if undoing that has started it."`

	Progress   float64    `json:"progress" doc:"From 0 to 1: of total, or across endpoints, of those found so far. It is 0 until there is a total."`
	Total      *int64     `json:"total" doc:"The events to send. Null while they are being counted, and across endpoints."`
	Scanned    int64      `json:"scanned"`
	Sent       int64      `json:"sent" doc:"Deliveries that were started anew or brought forward. Those that the lane delivered first are not counted."`
	Expired    int64      `json:"expired" doc:"Events that could not be sent, since the history no longer has their payloads."`
	Cancelled  int64      `json:"cancelled" doc:"Events that were left out, since the operator has cancelled or erased them."`
	Queued     *int64     `json:"queued,omitempty" doc:"At most this many of those sent still wait for their first attempt, even after a cancel. Not in lists, nor across endpoints."`
	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt *time.Time `json:"finished_at"`
}

func showReplay(job *store.Replay) ReplayJob {
	progress := replay.ProgressOf(job)
	return ReplayJob{
		ID: job.ID, Tenant: orNull(job.Scope.Tenant()), EndpointID: orNull(job.Endpoint),
		Status: job.Status, Message: orNull(job.Message),
		From: job.From.Time(), To: job.To.Time(),
		OnlyFailed: job.OnlyFailed, IncludeMissing: job.IncludeMissing, Error: orNull(job.Fault),
		OnlyMissing: job.OnlyMissing, Channel: job.Channel, Tag: job.Tag,
		Types: job.Types, Undoes: orNull(job.Undoes), Progress: progress.Share, Total: progress.Total,
		Scanned: job.Scanned, Sent: job.Sent, Expired: job.Expired, Cancelled: job.Cancelled,
		CreatedAt: job.Created.Time(), FinishedAt: timeOrNull(job.Finished),
	}
}

func (o ReplayOptions) request() (store.ReplayRequest, error) {
	from, badFrom := parseMillis("from", o.From)
	to, badTo := parseMillis("to", o.To)
	fault, badFault := choice("error", o.Error,
		model.FaultTimeout, model.FaultDNS, model.FaultTLS, model.FaultRefused, model.FaultReset,
		model.FaultBlocked, model.FaultProtocol, model.FaultUnfit, model.FaultRender, model.FaultFilter)
	types, badTypes := parseTypes("types", o.Types.Value)
	channel, badChannel := searchedLabel("channel", o.Channel)
	tag, badTag := searchedLabel("tag", o.Tag)
	r := store.ReplayRequest{From: from, To: to, Fault: fault, Types: types, OnlyMissing: o.OnlyMissing, Channel: channel, Tag: tag}
	if err := cmp.Or(badFrom, badTo, badFault, badTypes, badChannel, badTag); err != nil {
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
	case r.OnlyMissing && (!r.OnlyFailed || !r.IncludeMissing):
		return r, invalidf("only_missing", "cannot be used with error, or with only_failed or include_missing false")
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
		return showWithQueued(ctx, c, &job), err
	})
}

// showWithQueued leaves the count out if the history cannot tell it.
func showWithQueued(ctx context.Context, c *call, job *store.Replay) ReplayJob {
	shown := showReplay(job)
	if job.Endpoint == "" || c.History == nil {
		return shown
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if queued, err := c.Replays.Queued(ctx, job); err == nil {
		shown.Queued = &queued
	}
	return shown
}

// ReplayQuery selects replays.
type ReplayQuery struct {
	PageQuery
	Endpoint string `query:"endpoint" doc:"With it, the endpoint's parts of replays across endpoints are listed too."`
	Status   string `query:"status" choices:"running,completed,cancelled,failed"`
}

// List returns the replays of the last 30 days, newest first.
func (s Replays) List(ctx context.Context, by auth.Caller, q ReplayQuery) (Page[ReplayJob], error) {
	return run(ctx, s.core, by, OpListReplays, q, func(ctx context.Context, c *call) (Page[ReplayJob], error) {
		f := store.ReplayFilter{Scope: by.Scope()}
		var badStatus, badEndpoint error
		f.Status, badStatus = choice("status", q.Status, store.JobRunning, store.JobCompleted, store.JobCancelled, store.JobFailed)
		if q.Endpoint != "" {
			f.Endpoint, badEndpoint = c.Registry.OwnedID(ctx, by.Scope(), strings.TrimSpace(q.Endpoint))
		}
		span, badCursor := q.span(timeBound{}, timeBound{})
		if err := cmp.Or(badStatus, badEndpoint, badCursor); err != nil {
			return Page[ReplayJob]{}, err
		}
		found, err := c.Store.Replays.List(ctx, f, span)
		return showPage(found, showReplay), err
	})
}

// Cancel stops a replay. What it has already handed to a lane is still sent.
func (s Replays) Cancel(ctx context.Context, by auth.Caller, id string) (ReplayJob, error) {
	return run(ctx, s.core, by, OpCancelReplay, nil, func(ctx context.Context, c *call) (ReplayJob, error) {
		job, err := c.Store.Replays.Get(ctx, by.Scope(), id)
		if err == nil && job.Scope.IsMany() { // only who may start it may stop it
			err = OpReplayAll.authorize(by)
		}
		if err != nil {
			return ReplayJob{}, err
		}
		job, err = c.Store.Replays.Cancel(ctx, by.Scope(), id)
		return showWithQueued(ctx, c, &job), err
	})
}
