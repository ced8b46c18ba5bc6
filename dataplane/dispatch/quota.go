package dispatch

import (
	"sync/atomic"
	"time"

	"hooklane/internal/fair"
	"hooklane/internal/model"
)

const (
	// minShareBytes of the retry log are every tenant's, however little of the disk is free.
	minShareBytes = 8 << 20
	quotaInterval = 100 * time.Millisecond
)

// quota shares the retry log's disk. A tenant may hold four times what is still free, so one alone gets
// four fifths of the space, and however many fill their shares, some is left.
//
// At half of its share the API refuses the tenant's events. At the whole, its new deliveries fail
// where they would add to a large backlog.
type quota struct {
	cfg       *Config
	updatedAt time.Time

	anyFull bool // at the last update
	near    atomic.Pointer[[]model.TenantLimit]
}

// update returns the share of each tenant that has filled it. ok is false if there is nothing to tell the lanes.
// Only the writer calls it.
func (q *quota) update() (full map[string]int64, ok bool) {
	if time.Since(q.updatedAt) < quotaInterval {
		return nil, false
	}
	q.updatedAt = time.Now()
	share := max(minShareBytes, int64(float64(fair.HeldPerFree*q.cfg.SpareDiskBytes())*q.compression()))
	var near []model.TenantLimit
	full = map[string]int64{}
	for tenant, bytes := range q.cfg.Log.TenantBytes() {
		if bytes >= share/2 {
			near = append(near, model.TenantLimit{Tenant: tenant, Limit: model.LimitWaitingBytes})
		}
		if bytes >= share {
			full[tenant] = share
		}
	}
	q.near.Store(&near)
	ok = len(full) > 0 || q.anyFull
	q.anyFull = len(full) > 0
	return full, ok
}

// compression returns how many of the tenants' bytes the log keeps in one of the disk's. Space
// that a compaction has yet to give back makes it seem lower, so it counts as at least 1.
func (q *quota) compression() float64 {
	const maxCompression = 4 // the next bodies may not compress as well as these
	var all int64
	for _, bytes := range q.cfg.Log.TenantBytes() {
		all += bytes
	}
	if all < minShareBytes {
		return 1
	}
	return min(max(1, float64(all)/float64(1+q.cfg.Log.DiskBytes())), maxCompression)
}

// OverLimit returns the tenants that are at or near their shares of the retry log.
// The caller must not change the slice.
func (d *Dispatcher) OverLimit() []model.TenantLimit {
	if near := d.quota.near.Load(); near != nil {
		return *near
	}
	return nil
}
