package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

// concurrentSteps bounds what one replica asks of the store. Tenants take turns, and so do their jobs.
const concurrentSteps = 8

// upToNowSlack lets a window end "now" by a client's clock, or in whole seconds.
const upToNowSlack = 5 * time.Second

// state is what a step leaves for the next. It is stored.
type state struct {
	Backlog  []backlog    `json:"backlog,omitempty"`
	Progress model.Millis `json:"progress,omitempty"` // when the backlog last shrank
	AsOf     model.Millis `json:"as_of,omitempty"`    // past the backlog, the history has every outcome up to this time
	Ahead    ahead        `json:"ahead,omitzero"`

	After model.Place `json:"after,omitzero"` // the last event or delivery, or across tenants endpoint, that was looked at
	Done  bool        `json:"done,omitempty"` // nothing comes after it
	Count count       `json:"count,omitzero"`
	reach
	pace
}

func (st state) encode() string {
	text, _ := json.Marshal(st) // it holds only strings, integers and booleans
	return string(text)
}

// Start saves a job. Its window must not reach into the future.
func (s *Service) Start(ctx context.Context, job *store.Replay) error {
	st := state{reach: reach{UpToNow: job.To >= now().Add(-upToNowSlack)}}
	if err := s.awaitHistory(ctx, &st, s.topics()...); err != nil {
		return err
	}
	job.State = st.encode()
	return s.cfg.Store.Replays.Create(ctx, job)
}

// Run takes the steps that are due until ctx ends, and then returns nil.
func (s *Service) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		jobs, err := s.cfg.Store.Replays.Claim(ctx, concurrentSteps, s.cfg.Lease)
		var steps sync.WaitGroup
		for i := range jobs {
			steps.Go(func() { s.step(fair.WithParty(ctx, "replay "+jobs[i].Scope.Tenant()), &jobs[i]) })
		}
		steps.Wait()
		if err != nil || len(jobs) == 0 { // the registry reports its own faults
			_ = task.Sleep(ctx, s.cfg.Step/5) // the loop checks ctx
		}
	}
	return nil
}

func (s *Service) step(ctx context.Context, job *store.Replay) {
	before := *job
	job.Due, job.Message = now().Add(s.cfg.Step), ""
	parts, err := s.advance(ctx, job)
	if err != nil {
		*job, parts = before, nil
		if ctx.Err() == nil {
			s.failures.Inc()
			job.Due, job.Message = now().Add(5*s.cfg.Step), whyWaiting(err)
			if job.Message != before.Message {
				s.cfg.Logger.Warn("a replay cannot go on; trying again until it works", "replay", job.ID, "error", err)
			}
		}
	}
	// It outlives ctx, so that a clean stop keeps nobody waiting for the lease.
	if err := s.cfg.Store.Replays.SaveStep(context.WithoutCancel(ctx), job, parts); err != nil {
		s.failures.Inc()
		s.cfg.Logger.Warn("cannot save a replay's step, which will be repeated", "replay", job.ID, "error", err)
	}
}

func whyWaiting(err error) string {
	switch {
	case errors.Is(err, history.ErrUnavailable):
		return "waiting for the history store"
	case errors.Is(err, ErrBroker):
		return "waiting for the broker"
	case errors.Is(err, errNodesBusy):
		return "waiting for the nodes to catch up"
	}
	return "waiting out a fault on our side"
}

func (s *Service) advance(ctx context.Context, job *store.Replay) (parts []store.Replay, err error) {
	var st state
	if err := json.Unmarshal([]byte(job.State), &st); err != nil {
		return nil, err
	}
	if err := s.updateBacklog(ctx, &st); err != nil {
		return nil, err
	}
	if len(st.Backlog) == 0 && st.Began == 0 {
		st.Began = now() + 1
	}
	canRead := func() bool { return len(st.Backlog) == 0 || s.mayGoAhead(job, &st) }
	if canRead() && job.Endpoint != "" && now() > st.AsOf.Add(maxStale) {
		err = s.awaitHistory(ctx, &st, s.cfg.Names.Outcomes)
	}
	if err == nil && canRead() {
		err = s.cfg.History.Sync(ctx) // the recorder may have written to another replica
	}
	switch {
	case err != nil:
	case len(st.Backlog) > 0:
		job.Message = "waiting for the history to catch up"
		if s.mayGoAhead(job, &st) {
			err = s.sendAhead(ctx, job, &st)
		}
	case job.Endpoint == "":
		parts, err = s.fanOut(ctx, job, &st)
	default:
		err = s.send(ctx, job, &st)
	}
	job.State = st.encode()
	return parts, err
}

const (
	endpointsPerStep = 100
	// maxParts bounds a replay across tenants as a whole. Parts that wait for their
	// endpoints count too, so it is generous.
	maxParts = 1000
)

// fanOut takes one step of a job across tenants. Each endpoint that may have missed
// something gets a part of its own, so that a slow endpoint holds up no other.
func (s *Service) fanOut(ctx context.Context, job *store.Replay, st *state) (parts []store.Replay, err error) {
	whole, err := s.cfg.Store.Replays.Get(ctx, tenancy.All(), job.ID)
	switch {
	case err != nil:
		return nil, err
	case st.Done && whole.PartsRunning == 0:
		job.Status = store.JobCompleted
		if whole.PartsFailed > 0 {
			job.Message = fmt.Sprintf("endpoints that were left out, as disabled or deleted: %d. Enable them, and repeat this", whole.PartsFailed)
		}
		return nil, nil
	case st.Done || whole.PartsRunning >= maxParts:
		return nil, nil
	}
	filter := registry.EndpointFilter{Scope: job.Scope, Past: st.After.At, Limit: endpointsPerStep}
	endpoints, err := s.cfg.Registry.Endpoints(ctx, filter)
	if err != nil {
		return nil, err
	}
	inherited := state{AsOf: st.AsOf, reach: st.reach}.encode()
	for i := range endpoints.Rows {
		e := &endpoints.Rows[i]
		st.After.At = e.Position
		needed, err := s.mayNeed(ctx, e, job.ReplayRequest, st.reach)
		if err != nil {
			return nil, err
		}
		if needed {
			parts = append(parts, store.Replay{
				Parent: job.ID, Scope: tenancy.Only(e.Tenant), Endpoint: e.ID, ReplayRequest: job.ReplayRequest,
				State: inherited,
			})
		}
	}
	job.Due, st.Done = now(), endpoints.Next == nil
	return parts, nil
}

// mayNeed reports whether a replay may have anything for an endpoint.
func (s *Service) mayNeed(ctx context.Context, e *registry.Endpoint, request store.ReplayRequest, r reach) (bool, error) {
	switch {
	case !e.Status.Collects() && request.Undoes == "": // an undo must say what it could not send
		return false, nil
	case readsEvents(request) && e.Created < request.To:
		return true, nil
	}
	span := r.span(request)
	span.Limit = 1
	page, err := s.cfg.History.DeliveriesIn(ctx, e.ID, statusesOf(request), span)
	return len(page.Rows) > 0 || page.Next != nil, err
}
