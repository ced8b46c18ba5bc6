package dispatch

import (
	"context"
	"maps"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// settings is the scheduler's look-up. The others have the catalog load an endpoint before the loop hears of it,
// so that the loop seldom waits for the disk.
func (lp *loop) settings(endpoint string) lanes.Settings {
	e, tenant := lp.catalog.Endpoint(endpoint)
	if e == nil {
		return lanes.Settings{}
	}
	settings := lanes.Settings{
		Revision: e.Revision, Renewed: e.Renewed, Status: e.Status, Policy: e.Policy,
		TenantID: e.Tenant, Tenant: tenant,
		CancelledAt: lp.catalog.Cancellations().Latest(e.Tenant), Cancellations: lp.catalog.Cancellations(),
	}
	if lp.inCluster {
		settings.Placement = e.Placement
	}
	if settings.Status == model.StatusEnabled && !tenant.AllowsRegion(lp.region) {
		settings.Status = model.StatusPaused
	}
	return settings
}

// preload has the catalog load the endpoints that the lanes are about to get.
func (d *Dispatcher) preload(c *backlog.Contents) {
	for _, stored := range c.Health {
		d.cfg.Catalog.Endpoint(stored.Endpoint)
	}
	for _, departure := range c.Departures {
		d.cfg.Catalog.Endpoint(departure.Endpoint)
	}
	for _, stored := range c.Backlogs {
		if stored.Backlog.Count > 0 {
			d.cfg.Catalog.Endpoint(stored.Endpoint)
		}
	}
}

// followChanges passes the catalog's changes on to the loop, until ctx ends.
func (lp *loop) followChanges(ctx context.Context) error {
	for {
		select {
		case <-lp.catalog.Changes():
		case <-ctx.Done():
			return nil
		}
		cancelledAt := lp.catalog.Cancellations().Revision() // first, so that Changed has all of it
		changed := lp.catalog.Changed()
		if changed.Everything { // a lane may outlive its tenant's stay in the catalog's memory
			for _, tenant := range lp.tenants() {
				lp.catalog.Tenant(tenant)
			}
		}
		lp.call(ctx, func(*lanes.Scheduler) {
			lp.cancelledInLanes = cancelledAt
			lp.applyChanges(changed)
		})
	}
}

func (lp *loop) tenants() []string {
	lp.mu.Lock()
	defer lp.mu.Unlock()
	return lp.scheduler.Tenants()
}

// applyChanges gives the lanes the settings that have changed.
func (lp *loop) applyChanges(changed catalog.Changes) {
	s, now := lp.scheduler, clock()
	maps.DeleteFunc(changed.Tenants, func(tenant string, _ bool) bool { return !s.HasTenant(tenant) })
	if changed.Everything {
		clear(lp.senders.endpoints)
	}
	if changed.Everything || len(changed.Tenants) > 0 {
		s.RefreshTenants(now, func(tenant string) bool { return changed.Everything || changed.Tenants[tenant] })
	}
	for endpoint := range changed.Endpoints {
		lp.senders.forget(endpoint)
		s.Refresh(now, endpoint)
	}
	lp.expectMoves(now)
}

// expectMoves gives a lane to each endpoint that is moving into one of the node's partitions.
func (lp *loop) expectMoves(now model.Millis) {
	for endpoint, partition := range lp.catalog.Moving() {
		if lp.owned[partition] {
			lp.scheduler.Expect(now, endpoint, partition)
		}
	}
}

// own is told of the partitions that the node has gained.
func (lp *loop) own(partitions []int32) {
	for _, p := range partitions {
		lp.owned[p] = true
	}
	lp.expectMoves(clock())
}

// forgetIdleEndpoints drops, now and then, what the senders have prepared for the endpoints that have no lane any more.
func (lp *loop) forgetIdleEndpoints(now model.Millis) {
	if now.Sub(lp.forgotAt).Abs() < time.Minute {
		return
	}
	lp.forgotAt = now
	maps.DeleteFunc(lp.senders.endpoints, func(id string, _ *endpoint) bool { return !lp.scheduler.HasEndpoint(id) })
}
