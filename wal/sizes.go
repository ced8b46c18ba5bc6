package wal

import (
	"iter"
	"maps"

	"hooklane/internal/backlog"
)

// TenantBytes returns what each tenant's runs take, before compression, with a shared body counted once.
// Like Exchange, it must not run beside one.
func (l *Log) TenantBytes() iter.Seq2[string, int64] { return maps.All(l.tenantBytes) }

func (l *Log) charge(tenant string, bytes int64) {
	l.tenantBytes[tenant] += bytes
	if l.tenantBytes[tenant] <= 0 {
		delete(l.tenantBytes, tenant)
	}
}

// resize adds to a shelf's size. That may have begun as an estimate, so it is kept from going below zero.
func (x *exchange) resize(sh *shelf, tenant string, by size) {
	if sh.tenant == "" {
		sh.tenant = tenant
	}
	by = size{own: max(by.own, -sh.size.own), full: max(by.full, -sh.size.full)}
	sh.size = size{own: sh.size.own + by.own, full: sh.size.full + by.full}
	sh.changed = true
	x.log.charge(sh.tenant, by.own)
}

// storeSize goes with each change of a shelf.
func (x *exchange) storeSize(sh *shelf) {
	if sh.count > 0 {
		x.set(sh.key(kindSize), appendNumbers([]byte(sh.tenant), sh.size.own, sh.size.full))
		return
	}
	x.resize(sh, "", size{own: -sh.size.own, full: -sh.size.full})
	x.delete(sh.key(kindSize))
}

func (x *exchange) loadSize(sh *shelf) {
	if value := x.get(x.log.db, sh.key(kindSize)); len(value) >= 16 {
		sh.tenant, sh.size = string(value[:len(value)-16]), size{own: number(value, 2), full: number(value, 1)}
	} else {
		x.estimateSize(sh)
	}
	x.log.charge(sh.tenant, sh.size.own)
}

// estimateSize is for a shelf that was stored without one. It goes by the smallest
// of the first runs, since a size that is too large would fail deliveries.
func (x *exchange) estimateSize(sh *shelf) {
	const sample = 32
	seen := 0
	x.scan(x.log.db, sh.key(kindBody), sh.runKey(kindBody, lastID), backlog.Oldest, func(_, value []byte) bool {
		run, _ := decodeStored(value) // lending reports the damage
		if all := run.size.own * int64(sh.count); seen == 0 || all < sh.size.own {
			sh.tenant, sh.size = run.Tenant, size{own: all, full: run.size.full * int64(sh.count)}
		}
		seen++
		return seen < sample
	})
}

func (x *exchange) resizeShared(tenant string, bytes int64) {
	x.addUses(endpointKey(noPartition, kindSize, tenant), bytes, nil)
	x.log.charge(tenant, bytes)
}

func (l *Log) loadSharedSizes() error {
	x := l.begin()
	x.summary(noPartition, kindSize, func(tenant string, value []byte) { l.charge(tenant, number(value, 1)) })
	_, err := x.end()
	return err
}
