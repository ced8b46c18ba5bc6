package wal

import (
	"fmt"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// runKey holds what it takes to find all the keys of a run on its shelf.
type runKey struct {
	id       runID
	sequence string
	eventID  string
}

func keyOf(r *backlog.Run) runKey { return runKey{idOf(r), r.Sequence, r.EventID} }

// where says how a run is stored.
type where uint8

const (
	absent  where = iota
	indexed       // queries can find it
	behind        // it waits for the first of its sequence
)

func (x *exchange) change(c backlog.Change) {
	run, k := c.Run, keyOf(c.Run)
	sh := x.touch(run.Endpoint, run.Partition)
	unchanged := sh.unchanged(c)
	if run.Stored && !sh.giveBack(k.id) || !run.Stored && c.Op == backlog.OpRemove {
		x.check(fmt.Errorf("the run at offset %d of partition %d is not lent as its change assumes", run.Offset, run.Partition))
		return
	}
	switch {
	case c.Op == backlog.OpRemove:
		x.remove(sh, k)
	case unchanged:
		if p, at := x.find(sh, k); at == indexed {
			sh.offer(k.id, p)
		}
	default:
		x.put(sh, k, run.Progress, &run.Delivery, nil)
		if run.Sequence != "" && !run.Stored && run.Edition == 0 { // a later edition comes out of the topic's order
			x.marksOf(sh.partition).addOrdered(run)
		}
	}
}

// find looks a run up. What was lent may have changed since, through the mirror.
func (x *exchange) find(sh *shelf, k runKey) (model.Progress, where) {
	if sh.count == 0 || k.id.offset > x.marksOf(sh.partition).highest {
		return model.Progress{}, absent
	}
	if value := x.get(x.batch, sh.runKey(kindProgress, k.id)); value != nil {
		return x.progress(value), indexed
	}
	if k.sequence != "" {
		if value := x.get(x.batch, sh.behindKey(k.sequence, k.id)); value != nil {
			return x.progress(value), behind
		}
	}
	return model.Progress{}, absent
}

// put stores a run's progress, and its delivery too if that is new. encoded is the delivery in its stored form, or nil.
func (x *exchange) put(sh *shelf, k runKey, p model.Progress, d *model.Delivery, encoded []byte) {
	old, at := x.find(sh, k)
	if at != absent && p.Edition != old.Edition {
		x.dropDelivery(sh, k.id)
	}
	if at == absent || p.Edition != old.Edition {
		if encoded == nil {
			x.scratch = d.Append(x.scratch[:0])
			encoded = x.scratch
		}
		x.storeDelivery(sh, k.id, d, encoded)
	}
	if (at == absent || old.Unmatched()) && !p.Unmatched() {
		x.set(sh.eventKey(k.eventID, k.id), []byte(k.sequence))
	}
	switch at {
	case indexed:
		unseen := sh.cursors.unseen
		x.delete(sh.dueKey(slot{old.Due, k.id}))
		x.index(sh, k.id, p)
		if p.Due == old.Due { // or each probe would have the whole backlog looked through again
			sh.cursors.unseen = unseen
		}
	case behind:
		x.set(sh.behindKey(k.sequence, k.id), p.Append(nil))
	case absent:
		if sh.count == 0 || k.id.compare(sh.eldest.id) < 0 {
			sh.eldest = eldest{id: k.id, made: d.Made, exact: true}
		}
		if k.sequence == "" {
			x.index(sh, k.id, p)
		} else {
			x.join(sh, k, p)
		}
		m := x.marksOf(sh.partition)
		m.highest = max(m.highest, k.id.offset)
		sh.add(k.id, +1)
		x.log.waiting.Add(1)
	}
}

func (x *exchange) remove(sh *shelf, k runKey) {
	switch p, at := x.find(sh, k); at {
	case absent:
		return
	case behind:
		x.delete(sh.behindKey(k.sequence, k.id))
	case indexed:
		x.unindex(sh, k.id, p)
		if k.sequence != "" {
			x.leave(sh, k)
		}
	}
	x.delete(sh.eventKey(x.dropDelivery(sh, k.id), k.id))
	sh.add(k.id, -1)
	if k.id == sh.eldest.id {
		sh.eldest.exact = false
	}
	x.log.waiting.Add(-1)
	x.log.removed.Add(1)
}

// index makes a run one that queries can find.
func (x *exchange) index(sh *shelf, id runID, p model.Progress) {
	x.scratch = p.Append(x.scratch[:0])
	x.set(sh.runKey(kindProgress, id), x.scratch)
	x.set(sh.dueKey(slot{p.Due, id}), nil)
	sh.offer(id, p)
	sh.cursors.placed(slot{p.Due, id})
}

func (x *exchange) unindex(sh *shelf, id runID, p model.Progress) {
	x.delete(sh.runKey(kindProgress, id))
	x.delete(sh.dueKey(slot{p.Due, id}))
}

func (x *exchange) note(n backlog.HealthUpdate) {
	key := endpointKey(n.Partition, kindStanding, n.Endpoint)
	if n.Health == (model.Health{}) {
		x.delete(key)
	} else {
		x.set(key, n.Health.Append(nil))
	}
}

func (x *exchange) progress(value []byte) model.Progress {
	p, err := model.DecodeProgress(value)
	x.check(err)
	return p
}
