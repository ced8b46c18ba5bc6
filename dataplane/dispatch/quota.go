package dispatch

import (
	"context"
	"maps"
	"time"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/lanes"
)

const (
	// minShareBytes of the retry log are every tenant's, however little of the disk is free.
	minShareBytes = 8 << 20
	quotaInterval = 100 * time.Millisecond
)

// updateQuotas shares the retry log's disk. A tenant may hold four times what is still free, so one alone gets
// four fifths of the space, and however many fill their shares, some is left.
//
// At half of its share the API refuses the tenant's events. At the whole, its new deliveries fail
// where they would add to a large backlog.
func (w *writer) updateQuotas(ctx context.Context) {
	if time.Since(w.quotasAt) < quotaInterval {
		return
	}
	w.quotasAt = time.Now()
	share := max(minShareBytes, int64(float64(fair.HeldPerFree*w.cfg.SpareDiskBytes())*w.compression()))
	var near []model.TenantLimit
	full := map[string]int64{}
	for tenant, bytes := range w.cfg.Log.TenantBytes() {
		if bytes >= share/2 {
			near = append(near, model.TenantLimit{Tenant: tenant, Limit: model.LimitWaitingBytes})
		}
		if bytes >= share {
			full[tenant] = share
		}
	}
	w.overLimit.Store(&near)
	if !maps.Equal(full, w.fullTenants) {
		w.fullTenants = full
		w.loop.call(ctx, func(s *lanes.Scheduler) { s.SetFullTenants(full) })
	}
}

// compression returns how many of the tenants' bytes the log keeps in one of the disk's. Space
// that a compaction has yet to give back makes it seem lower, so it counts as at least 1.
func (w *writer) compression() float64 {
	const maxCompression = 4 // the next bodies may not compress as well as these
	var all int64
	for _, bytes := range w.cfg.Log.TenantBytes() {
		all += bytes
	}
	if all < minShareBytes {
		return 1
	}
	return min(max(1, float64(all)/float64(1+w.cfg.Log.DiskBytes())), maxCompression)
}

// OverLimit returns the tenants that are at or near their shares of the retry log.
// The caller must not change the slice.
func (d *Dispatcher) OverLimit() []model.TenantLimit { return *d.overLimit.Load() }
