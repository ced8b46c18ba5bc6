package intake

import (
	"hooklane/internal/model"
	"hooklane/internal/window"
)

// Past either of these on one node, the API refuses a tenant's events until it has caught up. Those that
// come by another way are still taken. The second is about a minute of one core's sending.
const (
	maxDeferredBytes = 128 << 20
	maxDeferredCost  = 16 << 30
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
			// Of a queue that began on another node, only what has been read again is known.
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
	for tenant, w := range b.byTenant() {
		_, endpoints := b.cfg.Catalog.Tenant(tenant)
		sending := (w.bytes + w.events*window.Cost(0)) * int64(len(endpoints))
		if w.bytes > maxBytes || max(sending, w.cost) > maxDeferredCost {
			over = append(over, model.TenantLimit{Tenant: tenant, Limit: model.LimitDeferredEvents})
		}
	}
	return over
}
