package wal

import (
	"encoding/binary"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// When an endpoint moves, its old partition writes to the new partition of the retries topic, whose owner reads
// that like any record that it has not written itself. lanes/move.go has the steps.

// Exports returns the records that e adds to other partitions. They must be acknowledged before its Records are
// produced, which remove the same runs from their old partitions.
func (m *Mirror) Exports(e *backlog.Exchange) (records []stream.Record) {
	add := func(partition int32, key, value []byte) {
		records = append(records, stream.Record{Topic: m.topic, Pinned: true, Partition: partition, Key: key, Value: value})
	}
	for _, c := range e.Changes {
		if c.Op != backlog.OpExport {
			continue
		}
		// The later deadline gives the run a key that it has never had. Otherwise a node that froze before it wrote
		// its tombstone could wake after the endpoint has moved back, and delete the only copy.
		run := *c.Run
		run.Deadline++
		run.Exported = max(c.To.Moves, 1)
		add(c.To.Partition, appendRunKey(nil, &run), appendRunValue(nil, &run))
	}
	for _, h := range e.Handoffs {
		if m.owned[h.From] == nil || m.store.catchingUp[h.From] { // the lane knows too little, and will be asked again
			continue
		}
		h.Complete = h.Complete && m.isEmptyAfter(e, laneKey{h.Endpoint, h.From})
		// A handoff is a message, which the topic need not keep.
		key := appendMirrorKey(nil, mirrorHandoff, h.Endpoint)
		add(h.Partition, key, appendHandoff(nil, &h))
		add(h.Partition, key, nil)
	}
	return records
}

// isEmptyAfter makes sure of what a lane knows only from the replies that it has had so far.
func (m *Mirror) isEmptyAfter(e *backlog.Exchange, lane laneKey) bool {
	stores := func(c backlog.Change) bool { return c.Op == backlog.OpPut && laneOf(c.Run) == lane }
	ep := m.store.endpoints[lane]
	return (ep == nil || ep.count == 0) && !slices.ContainsFunc(e.Changes, stores)
}

// A handoff's value is
//
//	+---------+----------+-------+-----------+--------------+
//	| version | complete | moves | last sent | model.Health |
//	|    1    |    1     |   8   |     8     |     rest     |
//	+---------+----------+-------+-----------+--------------+
const handoffBytes = 18

func appendHandoff(dst []byte, h *backlog.Handoff) []byte {
	dst = append(dst, mirrorVersion, 0)
	if h.Complete {
		dst[len(dst)-1] = 1
	}
	return h.Health.Append(appendNumbers(dst, int64(h.Moves), int64(h.LastSent)))
}

func (x *txn) applyHandoff(partition int32, endpoint string, value []byte) error {
	switch {
	case value == nil:
		return nil
	case len(value) < handoffBytes:
		return errDamagedRecord
	case value[0] != mirrorVersion:
		return versionError(value[0])
	}
	health, err := model.DecodeHealth(value[handoffBytes:])
	if err == nil {
		x.handoffs = append(x.handoffs, backlog.Handoff{
			Endpoint: endpoint, Partition: partition, Complete: value[1] != 0, Health: health,
			Moves: int(binary.BigEndian.Uint64(value[2:])), LastSent: model.Millis(binary.BigEndian.Uint64(value[10:])),
		})
	}
	return err
}
