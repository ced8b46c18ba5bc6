package service

import (
	"context"
	"time"

	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

type ReplayOptions struct {
	From           instant        `json:"from" doc:"By record timestamp, or by when a delivery began. RFC 3339, a date or a Unix time."`
	To             instant        `json:"to,omitzero" doc:"Left out of the window. By default, and at most, now."`
	OnlyFailed     Optional[bool] `json:"only_failed,omitzero" doc:"True by default: sends what has failed, and brings forward what is pending. False also sends what is delivered."`
	IncludeMissing Optional[bool] `json:"include_missing,omitzero" doc:"Also sends matching events that got no delivery. True by default, unless error is given."`
	Error          string         `json:"error,omitempty" doc:"Only deliveries whose last attempt had this error, such as dns."`
}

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

func showReplay(job *store.Replay) *reply[ReplayJob] {
	return &reply[ReplayJob]{ReplayJob{
		ID: job.ID, Tenant: orNull(job.Scope.Tenant()), EndpointID: orNull(job.Endpoint), Status: job.Status, Message: orNull(job.Message),
		From: job.From.Time(), To: job.To.Time(), OnlyFailed: job.OnlyFailed, IncludeMissing: job.IncludeMissing, Error: orNull(job.Fault),
		Progress: replay.Progress(job), Scanned: job.Scanned, Sent: job.Sent, Expired: job.Expired,
		CreatedAt: job.Created.Time(), FinishedAt: timeOrNull(job.Finished),
	}}
}

func (o *ReplayOptions) request() (r store.ReplayRequest, err error) {
	if r.From, err = o.From.millis("from"); err != nil {
		return r, err
	}
	if r.To, err = o.To.millis("to"); err != nil {
		return r, err
	}
	if r.Fault, err = choice("error", o.Error,
		model.FaultTimeout, model.FaultDNS, model.FaultTLS, model.FaultRefused, model.FaultReset, model.FaultBlocked, model.FaultProtocol,
		model.FaultUnfit, model.FaultRender, model.FaultFilter); err != nil {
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
		return r, invalidf("error", "picks among failed and pending deliveries, so only_failed cannot be false, nor include_missing true")
	}
	return r, nil
}

func (s *Server) startReplay(ctx context.Context, job *store.Replay, o *ReplayOptions) (_ *reply[ReplayJob], err error) {
	if job.ReplayRequest, err = o.request(); err == nil {
		err = s.cfg.Replays.Start(ctx, job)
	}
	return showReplay(job), err
}

func (s *Server) replayEndpoint(ctx context.Context, in *objectCall[ReplayOptions]) (*reply[ReplayJob], error) {
	e, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), in.ID)
	if err != nil {
		return nil, err
	}
	if !e.Status.Collects() {
		return nil, wrongStatus(&e, "use /enable first")
	}
	return s.startReplay(ctx, &store.Replay{Scope: tenancy.Only(e.Tenant), Endpoint: e.ID}, &in.Body)
}

type replayAllRequest struct {
	Tenant string `header:"Hooklane-Tenant" doc:"Without it, every tenant's endpoints are covered."`
	Body   ReplayOptions
}

func (s *Server) replayAll(ctx context.Context, in *replayAllRequest) (*reply[ReplayJob], error) {
	return s.startReplay(ctx, &store.Replay{Scope: scopeOf(in.Tenant)}, &in.Body)
}

func (s *Server) getReplay(ctx context.Context, in *objectRequest) (*reply[ReplayJob], error) {
	job, err := s.cfg.Store.Replays.Get(ctx, scopeOf(in.Tenant), in.ID)
	return showReplay(&job), err
}

func (s *Server) cancelReplay(ctx context.Context, in *objectRequest) (*reply[ReplayJob], error) {
	job, err := s.cfg.Store.Replays.Cancel(ctx, scopeOf(in.Tenant), in.ID)
	return showReplay(&job), err
}
