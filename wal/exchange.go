package wal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/model"
)

// The bodies lent by one exchange: the queries share lendBytes, and each gets at
// least one run until maxLendBytes is reached.
const (
	lendBytes    = 8 << 20
	maxLendBytes = 32 << 20
)

// exchange is one call of Log.Exchange.
type exchange struct {
	log     *Log
	batch   *pebble.Batch
	marks   map[int32]marks // those that changed
	touched []*shelf
	answers []model.Answer // one for each of touched
	scratch []byte
	err     error // the first; later steps go on without effect, since nothing is committed
}

// Exchange makes the changes durable, and then answers the queries. It returns
// one Answer for each endpoint that had a change or a query. After an error the
// log must be closed.
func (l *Log) Exchange(e *model.Exchange) ([]model.Answer, error) {
	x := exchange{log: l, batch: l.db.NewIndexedBatch(), marks: map[int32]marks{}}
	for _, c := range e.Changes {
		x.change(c)
	}
	for _, n := range e.Notes {
		x.note(n)
	}
	x.commit()

	left := maxLendBytes
	for _, q := range e.Queries {
		ln := lender{exchange: &x, shelf: x.touch(q.Endpoint, 0), budget: min(left, max(1, min(cmp.Or(e.LendBytes, lendBytes), lendBytes)/len(e.Queries)))}
		ln.answer(q, &x.answers[ln.shelf.answer-1])
		left -= ln.spent
	}

	for i, sh := range x.touched {
		x.answers[i].Backlog = sh.backlog()
		sh.answer = 0
		if sh.count == 0 {
			delete(l.shelves, sh.endpoint)
		}
	}
	if err := errors.Join(x.err, x.batch.Close()); err != nil {
		return nil, fmt.Errorf("retry log: %w", err)
	}
	return x.answers, nil
}

// touch returns an endpoint's shelf, and sees that it gets an answer.
func (x *exchange) touch(endpoint string, partition int32) *shelf {
	sh := x.log.shelves[endpoint]
	if sh == nil {
		sh = &shelf{endpoint: endpoint, partition: partition, firstDue: lastSlot, firstID: lastID}
		x.log.shelves[endpoint] = sh
	}
	if sh.answer == 0 {
		x.touched = append(x.touched, sh)
		x.answers = append(x.answers, model.Answer{Endpoint: endpoint, Partition: sh.partition})
		sh.answer = len(x.answers)
	}
	return sh
}

func (x *exchange) change(c model.Change) {
	run, id := c.Run, idOf(c.Run)
	sh := x.touch(run.Endpoint, run.Partition)
	stored, lent := sh.lent[id]
	delete(sh.lent, id)
	switch {
	case lent != run.Stored || !lent && c.Op == model.OpRemove:
		x.check(fmt.Errorf("the run at offset %d of partition %d is not lent as its change assumes", run.Offset, run.Partition))
	case c.Op == model.OpRemove:
		x.remove(sh, run, stored)
	case !lent:
		x.add(sh, run)
		if c.Op == model.OpKeep {
			sh.lend(id, run.Progress)
		}
	case run.Progress == stored:
		sh.offer(slot{stored.Due, id})
	default:
		x.delete(sh.dueKey(slot{stored.Due, id}))
		x.index(sh, id, run.Progress)
	}
}

func (x *exchange) add(sh *shelf, run *model.Run) {
	x.scratch = run.Delivery.Append(x.scratch[:0])
	x.set(sh.runKey(kindBody, idOf(run)), x.scratch)
	if run.Sequence == "" || x.join(sh, run) {
		x.index(sh, idOf(run), run.Progress)
	}
	sh.count++
	sh.changed = true
	x.log.waiting.Add(1)

	m, ok := x.marks[run.Partition]
	if !ok {
		m = x.log.marks[run.Partition] // only this goroutine writes them
	}
	m.add(run)
	x.marks[run.Partition] = m
}

// index makes a run one that queries can find.
func (x *exchange) index(sh *shelf, id runID, p model.Progress) {
	x.scratch = p.Append(x.scratch[:0])
	x.set(sh.runKey(kindProgress, id), x.scratch)
	x.set(sh.dueKey(slot{p.Due, id}), nil)
	sh.offer(slot{p.Due, id})
}

func (x *exchange) remove(sh *shelf, run *model.Run, stored model.Progress) {
	id := idOf(run)
	// The size tells Pebble how much a compaction here would free.
	x.check(x.batch.DeleteSized(sh.runKey(kindBody, id), uint32(len(run.Body)), nil))
	x.delete(sh.runKey(kindProgress, id))
	x.delete(sh.dueKey(slot{stored.Due, id}))
	if run.Sequence != "" {
		x.leave(sh, run)
	}
	sh.count--
	sh.changed = true
	x.log.waiting.Add(-1)
	x.log.removed.Add(1)
}

func (x *exchange) note(n model.Note) {
	key := endpointKey(n.Partition, kindStanding, n.Endpoint)
	if n.Standing == (model.Standing{}) {
		x.delete(key)
	} else {
		x.set(key, n.Standing.Append(nil))
	}
}

func (x *exchange) commit() {
	for _, sh := range x.touched {
		switch {
		case !sh.changed:
		case sh.count == 0:
			x.delete(sh.key(kindCount))
		default:
			x.set(sh.key(kindCount), appendNumbers(nil, int64(sh.count)))
		}
		sh.changed = false
	}
	for partition, m := range x.marks {
		x.set(endpointKey(partition, kindMarks, ""), m.encode())
	}
	if x.err != nil || x.batch.Empty() {
		return
	}
	x.check(x.batch.Commit(pebble.Sync))
	x.log.mu.Lock()
	defer x.log.mu.Unlock()
	maps.Copy(x.log.marks, x.marks)
}

func (x *exchange) set(key, value []byte) { x.check(x.batch.Set(key, value, nil)) }
func (x *exchange) delete(key []byte)     { x.check(x.batch.Delete(key, nil)) }

// check keeps the first error, and reports whether all is still well.
func (x *exchange) check(err error) bool {
	if x.err == nil {
		x.err = err
	}
	return x.err == nil
}

// get returns a copy of a value, or nil if there is none.
func (x *exchange) get(from pebble.Reader, key []byte) []byte {
	value, closer, err := from.Get(key)
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			x.check(err)
		}
		return nil
	}
	value = append([]byte{}, value...)
	x.check(closer.Close())
	return value
}

// scan visits the keys in [from, to) until visit returns false.
func (x *exchange) scan(r pebble.Reader, from, to []byte, end model.End, visit func(key, value []byte) bool) {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		x.check(err)
		return
	}
	first, next := it.First, it.Next
	if end == model.Newest {
		first, next = it.Last, it.Prev
	}
	for more := first(); more; more = next() {
		value, err := it.ValueAndErr()
		if !x.check(err) || !visit(it.Key(), value) {
			break
		}
	}
	x.check(it.Close())
}
