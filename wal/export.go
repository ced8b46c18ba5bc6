package wal

import (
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
		switch {
		case m.owned[h.From] == nil:
			continue
		case h.IsEcho():
		case m.store.catchingUp[h.From]: // the lane knows too little, and will be asked again
			continue
		default:
			h.Complete = h.Complete && m.isEmptyAfter(e, laneKey{h.Endpoint, h.From})
		}
		// A handoff is a message, which the topic need not keep.
		key := appendMirrorKey(nil, mirrorHandoff, h.Endpoint)
		add(h.Partition, key, appendHandoff(nil, &h))
		add(h.Partition, key, nil)
	}
	return records
}

// WroteExports takes the Exports of e once they are acknowledged and have their offsets.
func (m *Mirror) WroteExports(e *backlog.Exchange, records []stream.Record) {
	if !slices.ContainsFunc(e.Handoffs, func(h backlog.Handoff) bool { return h.IsEcho() }) {
		return
	}
	for i := range records {
		if r := &records[i]; m.owned[r.Partition] != nil {
			m.owned[r.Partition].afterEcho = r.Offset + 1
		}
	}
	m.updateBehind()
}

// isEmptyAfter makes sure of what a lane knows only from the replies that it has had so far.
func (m *Mirror) isEmptyAfter(e *backlog.Exchange, lane laneKey) bool {
	stores := func(c backlog.Change) bool { return c.Op == backlog.OpPut && laneOf(c.Run) == lane }
	ep := m.store.endpoints[lane]
	return (ep == nil || ep.count == 0) && !slices.ContainsFunc(e.Changes, stores)
}

// movedHeader marks the tombstone of an ordered run that has been exported, and so has not ended. A node that reads it
// without knowing of the move, as after a freeze, would otherwise send the next run of that key.
const movedHeader = "moved"

func departureHeaders(c backlog.Change) []stream.Header {
	if c.Op != backlog.OpExport || c.Run.Sequence == "" {
		return nil
	}
	return []stream.Header{{Key: movedHeader, Value: appendNumbers(nil, int64(c.To.Moves))}}
}

func (x *txn) noteDeparture(r *stream.Record, endpoint []byte) {
	for _, h := range r.Headers {
		if h.Key == movedHeader && len(h.Value) == 8 {
			moves := int(number(h.Value, 1))
			x.departures = append(x.departures, backlog.Departure{Endpoint: string(endpoint), Partition: r.Partition, Moves: moves})
		}
	}
}

// A handoff's value is
//
//	+---------+----------+------+-------+-----------+-----------+--------------+
//	| version | complete | from | moves | last sent | in flight | model.Health |
//	|    1    |    1     |  8   |   8   |     8     |     8     |     rest     |
//	+---------+----------+------+-------+-----------+-----------+--------------+
const handoffBytes = 34

func appendHandoff(dst []byte, h *backlog.Handoff) []byte {
	dst = append(dst, mirrorVersion, 0)
	if h.Complete {
		dst[len(dst)-1] = 1
	}
	return h.Health.Append(appendNumbers(dst, int64(h.From), int64(h.Moves), int64(h.LastSent), int64(h.InFlight)))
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
	fixed := value[:handoffBytes]
	health, err := model.DecodeHealth(value[handoffBytes:])
	if err == nil {
		x.handoffs = append(x.handoffs, backlog.Handoff{
			Endpoint: endpoint, From: int32(number(fixed, 4)), Partition: partition, Complete: value[1] != 0, Health: health,
			Moves: int(number(fixed, 3)), LastSent: model.Millis(number(fixed, 2)), InFlight: int(number(fixed, 1)),
		})
	}
	return err
}
