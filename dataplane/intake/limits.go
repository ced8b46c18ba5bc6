package intake

import (
	"hooklane/internal/model"
	"hooklane/internal/window"
)

// Past either of these on one node, the API refuses a tenant's events for a while. Those that
// come by another way are still taken. The second is about a minute of one core's sending.
const (
	maxDeferredBytes = 128 << 20
	maxDeferredCost  = 16 << 30
	// acceptAgainAt is the part of those limits at which a refusal ends, so that it does not come and go.
	acceptAgainAt = 0.75
	// leastDeferredBytes are allowed however little of one machine's disk is free.
	leastDeferredBytes = 8 << 20
)

// waiting sums up a tenant's queues.
type waiting struct {
	events, bytes int64
	cost          int64 // if the events are as much work as those before them
}

func (b *backlog) byTenant() map[string]waiting {
	b.mu.Lock()
	defer b.mu.Unlock()
	tenants := map[string]waiting{}
	for tenant, queues := range b.tenants {
		var sum waiting
		for _, q := range queues {
			events := max(q.waitingEvents, int64(len(q.events)), 1)
			sum.events += events
			sum.bytes += max(q.waitingBytes, q.bytes)
			sum.cost += events * (q.routedCost / (1 + q.routedEvents))
		}
		tenants[tenant] = sum
	}
	return tenants
}

func (b *backlog) events() (n int64) {
	for _, w := range b.byTenant() {
		n += w.events
	}
	return n
}

func (b *backlog) overLimit() (over []model.TenantLimit) {
	maxBytes := int64(maxDeferredBytes)
	if b.cfg.SpareDiskBytes != nil {
		maxBytes = min(maxBytes, max(leastDeferredBytes, b.cfg.SpareDiskBytes()/2))
	}
	tenants, refused := b.byTenant(), map[string]bool{}
	b.mu.Lock()
	defer b.mu.Unlock()
	for tenant, w := range tenants {
		_, endpoints := b.cfg.Catalog.Tenant(tenant)
		sending := (w.bytes + w.events*window.Cost(0)) * int64(len(endpoints))
		load := max(float64(w.bytes)/float64(maxBytes), float64(max(sending, w.cost))/maxDeferredCost)
		if load > 1 || load > acceptAgainAt && b.refused[tenant] {
			refused[tenant] = true
			over = append(over, model.TenantLimit{Tenant: tenant, Limit: model.LimitDeferredEvents})
		}
	}
	b.refused = refused
	return over
}
