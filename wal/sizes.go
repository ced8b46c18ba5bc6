package wal

import (
	"iter"
	"maps"
)

// TenantBytes returns what each tenant's runs take, before compression, with a shared body counted once.
// Like Exchange, it must not run beside one.
func (l *Store) TenantBytes() iter.Seq2[string, int64] { return maps.All(l.tenantBytes) }

func (l *Store) charge(tenant string, bytes int64) {
	l.tenantBytes[tenant] += bytes
	if l.tenantBytes[tenant] <= 0 {
		delete(l.tenantBytes, tenant)
	}
}

// resize adds to an endpoint's size. That may have begun as an estimate, so it is kept from going below zero.
func (x *txn) resize(ep *endpointIndex, tenant string, by size) {
	if ep.tenant == "" {
		ep.tenant = tenant
	}
	by = size{own: max(by.own, -ep.size.own), full: max(by.full, -ep.size.full)}
	ep.size = size{own: ep.size.own + by.own, full: ep.size.full + by.full}
	ep.changed = true
	x.store.charge(ep.tenant, by.own)
}

// storeTotals stores an endpoint's count and size. It goes with each change of the endpoint's runs.
func (x *txn) storeTotals(ep *endpointIndex) {
	if ep.count > 0 {
		x.set(ep.key(kindCount), ep.countValue())
		x.set(ep.key(kindSize), appendNumbers([]byte(ep.tenant), ep.size.own, ep.size.full))
	} else {
		x.resize(ep, "", size{own: -ep.size.own, full: -ep.size.full})
		x.delete(ep.key(kindCount))
		x.delete(ep.key(kindSize))
	}
	ep.changed = false
}

func (x *txn) loadSize(ep *endpointIndex) {
	if value := x.get(x.store.db, ep.key(kindSize)); len(value) >= 16 {
		ep.tenant, ep.size = string(value[:len(value)-16]), size{own: number(value, 2), full: number(value, 1)}
	} else {
		x.estimateSize(ep)
	}
	x.store.charge(ep.tenant, ep.size.own)
}

// estimateSize is for an endpoint that was stored without a size. It goes by the smallest
// of the first runs, since a size that is too large would fail deliveries.
func (x *txn) estimateSize(ep *endpointIndex) {
	const sample = 32
	seen := 0
	x.scanRuns(x.store.db, ep, kindBody, runID{}, func(_ runID, value []byte) bool {
		run, _ := decodeStored(value) // lending reports the damage
		if all := run.size.own * int64(ep.count); seen == 0 || all < ep.size.own {
			ep.tenant, ep.size = run.Tenant, size{own: all, full: run.size.full * int64(ep.count)}
		}
		seen++
		return seen < sample
	})
}

func (x *txn) resizeShared(tenant string, bytes int64) {
	x.addUses(endpointKey(noPartition, kindSize, tenant), bytes, nil)
	x.store.charge(tenant, bytes)
}
