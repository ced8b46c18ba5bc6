package service

import (
	"context"
	"errors"
	"time"

	"hooklane/controlplane/store"
	"hooklane/internal/event"
	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// A broadcast goes through the tenants in the order of their ids, and publishes its event for some in each step.
// Any replica may take the next step, under a lease. A crash repeats one step, whose events have the id that they had.
//
// Each tenant's one event is far within its share, so the nodes' fairness would not slow a broadcast down.
// Its own pace is what keeps it from delaying live events.

const (
	broadcastStep  = 200 * time.Millisecond
	broadcastLease = 15 * time.Second
	// One step has at most so many tenants, endpoints and bytes of deliveries, but at least one tenant.
	tenantsPerStep   = 200
	endpointsPerStep = 500
	bytesPerStep     = 2 << 20

	// While the nodes have this many records to read, steps come at a tenth of the pace.
	busyLag      = 10_000
	busySlowdown = 10
)

// runBroadcasts takes the steps that are due until ctx ends.
func (s *core) runBroadcasts(ctx context.Context) error {
	ctx = fair.WithParty(ctx, "broadcasts")
	for wait := broadcastStep; task.Sleep(ctx, wait) == nil; {
		jobs, _ := s.Store.Broadcasts.Claim(ctx, broadcastLease) // the registry reports its own faults
		wait = time.Second
		for i := range jobs {
			s.stepBroadcast(ctx, &jobs[i])
			wait = time.Until(jobs[i].Due.Time())
		}
	}
	return nil
}

func (s *core) stepBroadcast(ctx context.Context, job *store.Broadcast) {
	wait, before := broadcastStep, job.Message
	job.Message = ""
	if s.nodes.lag(time.Now()) > busyLag {
		wait, job.Message = busySlowdown*broadcastStep, "going slowly while the nodes catch up"
	}
	if err := s.publishNext(ctx, job); errors.Is(err, stream.ErrTooLarge) {
		job.Status, job.Message = store.JobFailed, "the event is larger than the events topic's max.message.bytes"
	} else if err != nil && ctx.Err() == nil {
		wait, job.Message = busySlowdown*broadcastStep, "waiting for the broker or the database"
		if job.Message != before {
			s.Logger.Warn("a broadcast cannot go on; trying again until it works", "broadcast", job.ID, "error", err)
		}
	}
	job.Due = model.MillisOf(time.Now()).Add(wait)
	// It outlives ctx, so that a clean stop keeps nobody waiting for the lease.
	if err := s.Store.Broadcasts.SaveStep(context.WithoutCancel(ctx), job); err != nil {
		s.Logger.Warn("cannot save a broadcast's step, which will be repeated", "broadcast", job.ID, "error", err)
	}
}

// publishNext changes the job only if it succeeds.
func (s *core) publishNext(ctx context.Context, job *store.Broadcast) error {
	value, err := s.Store.Broadcasts.Event(ctx, job.ID)
	if value == nil { // it has just been cancelled
		return err
	}
	tenants, err := s.Registry.Tenants(ctx, job.Scope.Prefix(), job.LastTenant, tenantsPerStep)
	if err != nil {
		return err
	}
	headers := []stream.Header{{Key: event.HeaderID, Value: []byte(job.EventID)}} // an id in the event outranks it
	var records []stream.Record
	passed, endpoints := 0, 0
	for _, t := range tenants.Rows {
		if endpoints >= endpointsPerStep || endpoints*len(value) >= bytesPerStep {
			break
		}
		passed++
		if t.Endpoints > 0 && t.ID != s.OperatorTenant && t.ID != model.AnyTenant {
			records = append(records, stream.Record{Topic: s.Names.Events, Key: []byte(t.ID), Value: value, Headers: headers})
			endpoints += t.Endpoints
		}
	}
	if len(records) > 0 {
		if err := s.broker.produce(ctx, records); err != nil {
			return err
		}
	}
	s.acceptedEvents.Add(len(records))
	job.Published += int64(len(records))
	if passed == len(tenants.Rows) && tenants.Next == nil {
		job.Status, job.Message = store.JobCompleted, ""
	} else {
		job.LastTenant = tenants.Rows[passed-1].ID
	}
	return nil
}
