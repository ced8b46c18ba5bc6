package wal

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// The bodies lent by one exchange: the queries share lendBytes, and each gets at
// least one run until maxLendBytes is reached.
const (
	lendBytes    = 8 << 20
	maxLendBytes = 32 << 20
)

// exchange is one atomic change to the log, and the reading around it.
type exchange struct {
	log     *Log
	now     model.Millis
	batch   *pebble.Batch
	marks   map[int32]*marks
	touched []*shelf
	answers []backlog.Answer // one for each of touched
	scratch []byte
	err     error // the first; later steps go on without effect, since nothing is committed
}

// Exchange makes the changes durable, and then answers the queries. It returns
// one Answer for each endpoint that had a change or a query. After an error the
// log must be closed.
func (l *Log) Exchange(e *backlog.Exchange) ([]backlog.Answer, error) {
	x := l.begin()
	x.now = e.Now
	for _, c := range e.Changes {
		x.change(c)
	}
	for _, n := range e.HealthUpdates {
		x.note(n)
	}
	for _, ending := range e.Endings {
		x.remember(ending)
	}
	x.addEventKeys(e.Queries)
	x.commit()

	left := maxLendBytes
	for _, q := range e.Queries {
		ln := lender{exchange: x, shelf: x.touch(q.Endpoint, q.Partition), budget: min(left, max(1, min(cmp.Or(e.LendBytes, lendBytes), lendBytes)/len(e.Queries)))}
		ln.answer(q, &x.answers[ln.shelf.answer-1])
		left -= ln.spent
	}

	return x.end()
}

func (l *Log) begin() *exchange {
	return &exchange{log: l, batch: l.db.NewIndexedBatch(), marks: map[int32]*marks{}}
}

// end returns an answer for each endpoint that was touched.
func (x *exchange) end() ([]backlog.Answer, error) {
	for i, sh := range x.touched {
		x.answers[i].Backlog = sh.backlog()
		if x.log.catchingUp[sh.partition] {
			x.answers[i].Backlog = backlog.Backlog{Count: sh.count, Bytes: sh.size.full, NextDue: model.Never, NextDeadline: model.Never}
		}
		sh.answer = 0
		if sh.count == 0 && len(sh.lent) == 0 {
			delete(x.log.shelves, sh.endpoint)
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
		sh = newShelf(endpoint, partition)
		x.log.shelves[endpoint] = sh
	}
	if sh.answer == 0 {
		x.touched = append(x.touched, sh)
		x.answers = append(x.answers, backlog.Answer{Endpoint: endpoint, Partition: sh.partition})
		sh.answer = len(x.answers)
	}
	return sh
}

func (x *exchange) commit() {
	for _, sh := range x.touched {
		if !sh.changed {
			continue
		}
		if sh.count == 0 {
			x.delete(sh.key(kindCount))
		} else {
			x.set(sh.key(kindCount), sh.countValue())
		}
		x.storeSize(sh)
		sh.changed = false
	}
	for partition, m := range x.marks {
		if *m != x.log.storedMarks(partition) {
			x.set(endpointKey(partition, kindMarks, ""), m.encode())
		}
	}
	if x.err != nil || x.batch.Empty() || !x.check(x.batch.Commit(&pebble.WriteOptions{Sync: !x.log.mirrored})) {
		return
	}
	for partition, m := range x.marks {
		x.log.setMarks(partition, *m)
	}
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
func (x *exchange) scan(r pebble.Reader, from, to []byte, end backlog.End, visit func(key, value []byte) bool) {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		x.check(err)
		return
	}
	first, next := it.First, it.Next
	if end == backlog.Newest {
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
