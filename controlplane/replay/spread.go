package replay

import (
	"context"
	"encoding/json"
	"fmt"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
)

const (
	endpointsAtAGo = 100
	// maxParts bounds a replay across tenants as a whole. Parts that wait for their
	// endpoints count too, so it is generous.
	maxParts = 1000
)

// spread takes one step of a job across tenants. Each endpoint that may have missed
// something gets a part of its own, so that a slow one holds up no other.
func (s *Service) spread(ctx context.Context, job *store.Replay, st *state) (parts []store.Replay, err error) {
	whole, err := s.cfg.Store.Replays.Get(ctx, tenancy.All(), job.ID)
	switch {
	case err != nil:
		return nil, err
	case st.Done && whole.PartsRunning == 0:
		if job.Status = store.ReplayCompleted; whole.PartsFailed > 0 {
			job.Message = fmt.Sprintf("%d endpoints were disabled or deleted meanwhile", whole.PartsFailed)
		}
		return nil, nil
	case st.Done || whole.PartsRunning >= maxParts:
		return nil, nil
	}
	endpoints, err := s.cfg.Registry.Endpoints(ctx, registry.EndpointFilter{Scope: job.Scope, Before: st.After.At, Limit: endpointsAtAGo})
	if err != nil {
		return nil, err
	}
	inherited, err := json.Marshal(state{AsOf: st.AsOf, reach: st.reach})
	if err != nil {
		return nil, err
	}
	for i := range endpoints.Rows {
		e := &endpoints.Rows[i]
		st.After.At = e.Position
		needed, err := s.mayNeed(ctx, e, job.ReplayRequest, st.reach)
		if err != nil {
			return nil, err
		}
		if needed {
			parts = append(parts, store.Replay{
				Parent: job.ID, Scope: tenancy.Only(e.Tenant), Endpoint: e.ID, ReplayRequest: job.ReplayRequest, State: string(inherited),
			})
		}
	}
	job.Due, st.Done = now(), endpoints.Next == nil
	return parts, nil
}

// mayNeed reports whether a replay may have anything for an endpoint.
func (s *Service) mayNeed(ctx context.Context, e *registry.Endpoint, request store.ReplayRequest, r reach) (bool, error) {
	switch {
	case !e.Status.Collects():
		return false, nil
	case readsEvents(request) && e.Created < request.To:
		return true, nil
	}
	span := r.span(request)
	span.Limit = 1
	page, err := s.cfg.History.DeliveriesIn(ctx, e.ID, undelivered, span)
	return len(page.Rows) > 0 || page.Next != nil, err
}
