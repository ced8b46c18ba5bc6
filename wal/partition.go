package wal

import (
	"errors"
	"fmt"
	"maps"
	"math"

	"hooklane/internal/backlog"
	"hooklane/internal/invariant"
	"hooklane/internal/model"
)

// partitions returns the partitions that have anything on the disk.
func (x *txn) partitions() (found []int32) {
	it, err := x.store.db.NewIter(nil)
	if err != nil {
		x.check(err)
		return nil
	}
	defer func() { x.check(it.Close()) }()
	for more := it.First(); more; more = it.SeekGE(prefix(partitionOf(it.Key()), math.MaxUint8)) {
		if version := it.Key()[0]; version != formatVersion {
			x.check(versionError(version))
			return nil
		}
		if partitionOf(it.Key()) != noPartition {
			found = append(found, partitionOf(it.Key()))
		}
	}
	return found
}

func versionError(version byte) error {
	return fmt.Errorf("%w %d; run a newer Hooklane", model.ErrVersion, version)
}

// scanKind visits a partition's keys of one of the kinds that name only an endpoint.
func (x *txn) scanKind(partition int32, k kind, visit func(endpoint string, value []byte)) {
	x.scan(x.store.db, prefix(partition, k), prefix(partition, k+1), func(key, value []byte) bool {
		visit(string(key[prefixBytes:len(key)-1]), value)
		return true
	})
}

// load brings a partition into memory. It reads no run.
func (x *txn) load(partition int32) {
	x.scanKind(partition, kindMarks, func(_ string, value []byte) { x.store.setMarks(partition, decodeMarks(value)) })
	x.scanKind(partition, kindCount, func(endpoint string, value []byte) {
		// The zero bounds make the lane's first query find the real ones.
		ep := &endpointIndex{endpoint: endpoint, partition: partition, count: int(number(value, 1))}
		ep.offsets.highest = x.store.storedMarks(partition).highestRank
		if allKeyed(value) {
			ep.firstUnkeyed = lastID
		}
		x.loadSize(ep)
		if invariant.Enabled {
			x.checkKeys(ep)
		}
		x.store.endpoints[laneKey{endpoint, partition}] = ep
		x.store.waiting.Add(int64(ep.count))
	})
}

// describe adds a loaded partition to c.
func (x *txn) describe(partition int32, c *backlog.Contents) {
	x.scanKind(partition, kindCount, func(endpoint string, _ []byte) {
		summary := x.store.endpoints[laneKey{endpoint, partition}].summary()
		c.Backlogs = append(c.Backlogs, backlog.Reply{Endpoint: endpoint, Partition: partition, Backlog: summary})
	})
	x.scanKind(partition, kindHealth, func(endpoint string, value []byte) {
		health, err := model.DecodeHealth(value)
		x.check(err)
		c.Health = append(c.Health, backlog.HealthUpdate{Endpoint: endpoint, Partition: partition, Health: health})
	})
}

// unload takes partitions out of memory, which ends their loans.
func (l *Store) unload(gone func(partition int32) bool) {
	maps.DeleteFunc(l.endpoints, func(_ laneKey, ep *endpointIndex) bool {
		if gone(ep.partition) {
			l.waiting.Add(-int64(ep.count))
			l.charge(ep.tenant, -ep.size.own)
		}
		return gone(ep.partition)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.marks, func(partition int32, _ watermarks) bool { return gone(partition) })
}

// erase deletes a partition that is not loaded.
func (x *txn) erase(partition int32) {
	x.scanKind(partition, kindCount, func(_ string, value []byte) { x.store.removed.Add(number(value, 1)) })

	// The partition goes at once, together with its uses of shared bodies, which a crash must not leave behind.
	own := x.store.begin()
	own.scan(x.store.db, prefix(partition, kindUses), prefix(partition, kindUses+1), func(key, value []byte) bool {
		own.releaseBody(key[prefixBytes:], number(value, 1))
		return true
	})
	if own.check(own.batch.DeleteRange(prefix(partition, 0), prefix(partition+1, 0), nil)) {
		own.check(own.batch.Commit(x.store.commitOptions()))
	}
	x.check(errors.Join(own.err, own.batch.Close()))
}
