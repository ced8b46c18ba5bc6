package wal

import (
	"fmt"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// runKey holds what it takes to find all the keys of a run of a given endpoint.
type runKey struct {
	id       runID
	sequence string
	eventID  string
}

func keyOf(r *backlog.Run) runKey { return runKey{idOf(r), r.Sequence, r.EventID} }

// placement says how a run is stored.
type placement uint8

const (
	absent  placement = iota
	indexed           // queries can find it
	behind            // it waits for the first of its sequence
)

func (x *txn) change(c backlog.Change) {
	run, k := c.Run, keyOf(c.Run)
	ep := x.touch(run.Endpoint, run.Partition)
	unchanged := ep.unchanged(c)
	if run.Stored && !ep.giveBack(k.id) || !run.Stored && c.Op == backlog.OpRemove {
		x.check(fmt.Errorf("the run at offset %d of partition %d is not lent as its change assumes", run.Offset, run.Partition))
		return
	}
	switch {
	case c.Op == backlog.OpExport && !run.Stored:
	case c.Op != backlog.OpPut:
		x.remove(ep, k)
	case unchanged:
		if p, at := x.find(ep, k); at == indexed {
			ep.expose(k.id, p)
		}
	default:
		x.put(ep, k, run.Progress, &run.Delivery, nil)
		if run.Sequence != "" && !run.Stored && run.Generation == 0 { // a later generation comes out of the topic's order
			x.marksOf(ep.partition).addOrdered(run)
		}
	}
}

// find looks a run up. What was lent may have changed since, through the mirror.
func (x *txn) find(ep *endpointIndex, k runKey) (model.Progress, placement) {
	if ep.count == 0 || !ep.offsets.mayHave(k.id.offset) {
		return model.Progress{}, absent
	}
	if value := x.get(x.current, ep.runKey(kindProgress, k.id)); value != nil {
		return x.progress(value), indexed
	}
	if k.sequence != "" {
		if value := x.get(x.current, ep.behindKey(k.sequence, k.id)); value != nil {
			return x.progress(value), behind
		}
	}
	return model.Progress{}, absent
}

// put stores a run's progress, and its delivery too if that is new.
// encoded is the delivery in its stored form, or nil.
func (x *txn) put(ep *endpointIndex, k runKey, p model.Progress, d *model.Delivery, encoded []byte) {
	old, at := x.find(ep, k)
	if at != absent && p.Generation != old.Generation {
		x.dropDelivery(ep, k.id)
	}
	if at == absent || p.Generation != old.Generation {
		if encoded == nil {
			x.scratch = d.Append(x.scratch[:0])
			encoded = x.scratch
		}
		x.storeDelivery(ep, k.id, d, encoded)
	}
	if (at == absent || old.Unmatched()) && !p.Unmatched() {
		x.set(ep.eventKey(k.eventID, k.id), []byte(k.sequence))
	}
	switch at {
	case indexed:
		unseen := ep.unseen
		x.delete(ep.dueKey(duePosition{old.Due, k.id}))
		x.index(ep, k.id, p)
		if p.Due == old.Due { // or each probe would have the whole backlog looked through again
			ep.unseen = unseen
		}
	case behind:
		x.set(ep.behindKey(k.sequence, k.id), p.Append(nil))
	case absent:
		if ep.count == 0 || k.id.compare(ep.oldest.id) < 0 {
			ep.oldest = oldestRun{id: k.id, made: d.Made, exact: true}
		}
		if k.sequence == "" {
			x.index(ep, k.id, p)
		} else {
			x.joinSequence(ep, k, p)
		}
		m := x.marksOf(ep.partition)
		m.highestRank = max(m.highestRank, k.id.offset)
		if p.Exported == 0 {
			m.highest = max(m.highest, backlog.OffsetOf(k.id.offset))
		}
		ep.offsets.add(k.id.offset)
		ep.add(k.id, +1)
		x.store.waiting.Add(1)
	}
}

func (x *txn) remove(ep *endpointIndex, k runKey) {
	switch p, at := x.find(ep, k); at {
	case absent:
		return
	case behind:
		x.delete(ep.behindKey(k.sequence, k.id))
	case indexed:
		x.unindex(ep, k.id, p)
		if k.sequence != "" {
			x.leaveSequence(ep, k)
		}
	}
	x.delete(ep.eventKey(x.dropDelivery(ep, k.id), k.id))
	ep.add(k.id, -1)
	if k.id == ep.oldest.id {
		ep.oldest.exact = false
	}
	x.store.waiting.Add(-1)
	x.store.removed.Add(1)
}

// index makes a run one that queries can find.
func (x *txn) index(ep *endpointIndex, id runID, p model.Progress) {
	x.scratch = p.Append(x.scratch[:0])
	x.set(ep.runKey(kindProgress, id), x.scratch)
	x.set(ep.dueKey(duePosition{p.Due, id}), nil)
	ep.expose(id, p)
	if !p.Unmatched() {
		ep.unseen = earlier(ep.unseen, duePosition{p.Due, id})
	}
}

func (x *txn) unindex(ep *endpointIndex, id runID, p model.Progress) {
	x.delete(ep.runKey(kindProgress, id))
	x.delete(ep.dueKey(duePosition{p.Due, id}))
}

func (x *txn) putHealth(n backlog.HealthUpdate) {
	key := endpointKey(n.Partition, kindHealth, n.Endpoint)
	if n.Health == (model.Health{}) {
		x.delete(key)
	} else {
		x.set(key, n.Health.Append(nil))
	}
}

func (x *txn) progress(value []byte) model.Progress {
	p, err := model.DecodeProgress(value)
	x.check(err)
	return p
}
