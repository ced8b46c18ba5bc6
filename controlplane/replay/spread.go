package replay

import (
	"context"
	"fmt"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const (
	endpointsAtAGo = 100
	// maxParts bounds a replay across tenants as a whole. Parts that wait for their
	// endpoints count too, so it is generous.
	maxParts = 1000
)

// spread takes one step of a job across tenants. Each endpoint that may have missed
// something gets a part of its own, so that a slow one holds up no other.
func (s *Service) spread(ctx context.Context, job *registry.Replay, st *state) (parts []registry.Replay, err error) {
	whole, err := s.cfg.Registry.Replay(ctx, "", job.ID)
	switch {
	case err != nil:
		return nil, err
	case st.Done && whole.PartsRunning == 0:
		if job.Status = registry.ReplayCompleted; whole.PartsFailed > 0 {
			job.Message = fmt.Sprintf("%d endpoints were disabled or deleted meanwhile", whole.PartsFailed)
		}
		return nil, nil
	case st.Done || whole.PartsRunning >= maxParts:
		return nil, nil
	}
	endpoints, err := s.cfg.Registry.Endpoints(ctx, registry.Filter{Tenant: job.Tenant, Before: st.After.At, Limit: endpointsAtAGo})
	if err != nil {
		return nil, err
	}
	for i := range endpoints {
		e := &endpoints[i]
		if st.After.At = e.Position; !e.Status.Collects() || e.Created >= job.To {
			continue
		}
		if job.OnlyFailed && !job.IncludeMissing {
			window := windowOf(job.ReplayRequest, e.Created)
			window.Limit = 1
			if page, err := s.cfg.History.Deliveries(ctx, e.ID, model.DeliveryFailed, window); err != nil {
				return nil, err
			} else if len(page.Rows) == 0 && page.Next == nil {
				continue
			}
		}
		parts = append(parts, registry.Replay{Parent: job.ID, Tenant: e.Tenant, Endpoint: e.ID, ReplayRequest: job.ReplayRequest, State: "{}"})
	}
	job.Due, st.Done = now(), len(endpoints) < endpointsAtAGo
	return parts, nil
}
