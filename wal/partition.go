package wal

import (
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// partitions returns those that have anything on disk.
func (l *Log) partitions() (found []int32, err error) {
	it, err := l.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for more := it.First(); more; more = it.SeekGE(prefix(partitionOf(it.Key()), math.MaxUint8)) {
		if version := it.Key()[0]; version != formatVersion {
			return nil, fmt.Errorf("%w %d; run a newer Hooklane", model.ErrVersion, version)
		}
		if partitionOf(it.Key()) != noPartition {
			found = append(found, partitionOf(it.Key()))
		}
	}
	return found, nil
}

// summary visits a partition's keys of one of the kinds that name only an endpoint.
func (x *exchange) summary(partition int32, k kind, visit func(endpoint string, value []byte)) {
	x.scan(x.log.db, prefix(partition, k), prefix(partition, k+1), backlog.Oldest, func(key, value []byte) bool {
		visit(string(key[prefixBytes:len(key)-1]), value)
		return true
	})
}

// load brings a partition into memory. It reads no run.
func (x *exchange) load(partition int32) {
	x.summary(partition, kindMarks, func(_ string, value []byte) { x.log.setMarks(partition, decodeMarks(value)) })
	x.summary(partition, kindCount, func(endpoint string, value []byte) {
		// The zero bounds make the lane's first query find the real ones.
		sh := &shelf{endpoint: endpoint, partition: partition, count: int(number(value, 1))}
		if allKeyed(value) {
			sh.firstUnkeyed = lastID
		}
		x.loadSize(sh)
		x.log.shelves[endpoint] = sh
		x.log.waiting.Add(int64(sh.count))
	})
}

// describe adds a loaded partition to c.
func (x *exchange) describe(partition int32, c *backlog.Contents) {
	x.summary(partition, kindCount, func(endpoint string, _ []byte) {
		c.Backlogs = append(c.Backlogs, backlog.Answer{Endpoint: endpoint, Partition: partition, Backlog: x.log.shelves[endpoint].backlog()})
	})
	x.summary(partition, kindStanding, func(endpoint string, value []byte) {
		standing, err := model.DecodeHealth(value)
		x.check(err)
		c.Notes = append(c.Notes, backlog.HealthUpdate{Endpoint: endpoint, Partition: partition, Health: standing})
	})
}

// unload takes partitions out of memory, which ends their loans.
func (l *Log) unload(gone func(partition int32) bool) {
	maps.DeleteFunc(l.shelves, func(_ string, sh *shelf) bool {
		if gone(sh.partition) {
			l.waiting.Add(-int64(sh.count))
			l.charge(sh.tenant, -sh.size.own)
		}
		return gone(sh.partition)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.marks, func(partition int32, _ marks) bool { return gone(partition) })
}

// erase deletes a partition that is not loaded.
func (x *exchange) erase(partition int32) {
	x.summary(partition, kindCount, func(_ string, value []byte) { x.log.removed.Add(number(value, 1)) })

	// At once, and together with its uses of shared bodies, which a crash must not leave behind.
	own := x.log.begin()
	own.scan(x.log.db, prefix(partition, kindUses), prefix(partition, kindUses+1), backlog.Oldest, func(key, value []byte) bool {
		own.releaseBody(key[prefixBytes:], number(value, 1))
		return true
	})
	if own.check(own.batch.DeleteRange(prefix(partition, 0), prefix(partition+1, 0), nil)) {
		own.check(own.batch.Commit(pebble.Sync))
	}
	x.check(errors.Join(own.err, own.batch.Close()))
}
