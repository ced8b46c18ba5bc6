package wal

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/backlog"
	"hooklane/internal/invariant"
	"hooklane/internal/model"
)

// The bodies lent by one exchange: the queries share lendBytes, and each gets at
// least one run until maxLendBytes is reached.
const (
	lendBytes    = 8 << 20
	maxLendBytes = 32 << 20
)

// txn is one atomic change to the log, and the reading around it.
type txn struct {
	store   *Store
	now     model.Millis
	batch   *pebble.Batch
	current pebble.Reader // the batch, and after the commit the database: Pebble empties a large batch that it commits
	marks   map[int32]*watermarks
	touched []*endpointIndex
	replies []backlog.Reply // one for each of touched
	scratch []byte

	handoffs      []backlog.Handoff   // among the records that it has applied
	departures    []backlog.Departure // likewise
	searchedBytes int                 // what all its searches have read

	err error // the first; later steps go on without effect, since nothing is committed
}

// Exchange makes the changes durable, and then answers the queries. It returns
// one Reply for each endpoint that had a change or a query. After an error the
// log must be closed.
func (l *Store) Exchange(e *backlog.Exchange) ([]backlog.Reply, error) {
	x := l.begin()
	x.now = e.Now
	for _, c := range e.Changes {
		x.change(c)
	}
	for _, update := range e.HealthUpdates {
		x.putHealth(update)
	}
	for _, completion := range e.Completions {
		x.putCompletion(completion)
	}
	x.addEventKeys(e.Queries)
	x.commit()

	left := maxLendBytes
	for _, q := range e.Queries {
		share := max(1, min(cmp.Or(e.LendBytes, lendBytes), lendBytes)/len(e.Queries))
		qx := queryTxn{txn: x, ep: x.touch(q.Endpoint, q.Partition), budget: min(left, share)}
		qx.run(q, &x.replies[qx.ep.reply-1])
		left -= qx.spent
	}

	return x.end()
}

func (l *Store) begin() *txn {
	batch := l.db.NewIndexedBatch()
	return &txn{store: l, batch: batch, current: batch, marks: map[int32]*watermarks{}}
}

// transact makes the changes of do in one transaction.
func (l *Store) transact(do func(*txn)) ([]backlog.Reply, error) {
	x := l.begin()
	do(x)
	x.commit()
	return x.end()
}

// end returns a reply for each endpoint that was touched.
func (x *txn) end() ([]backlog.Reply, error) {
	for i, ep := range x.touched {
		if invariant.Enabled && x.err == nil {
			ep.check()
		}
		x.replies[i].Backlog = ep.summary()
		if x.store.catchingUp[ep.partition] {
			x.replies[i].Backlog = backlog.Summary{
				Count: ep.count, Bytes: ep.size.full, NextDue: model.Never, NextDeadline: model.Never,
			}
		}
		ep.reply = 0
		if ep.count == 0 && len(ep.lent) == 0 {
			delete(x.store.endpoints, laneKey{ep.endpoint, ep.partition})
		}
	}
	if err := errors.Join(x.err, x.batch.Close()); err != nil {
		return nil, fmt.Errorf("retry log: %w", err)
	}
	return x.replies, nil
}

// touch returns an endpoint's index, and sees that the endpoint gets a reply.
func (x *txn) touch(endpoint string, partition int32) *endpointIndex {
	ep := x.store.endpoints[laneKey{endpoint, partition}]
	if ep == nil {
		ep = &endpointIndex{
			endpoint: endpoint, partition: partition,
			firstDue: lastDue, firstID: lastID, firstUnmatched: lastID, firstUnkeyed: lastID,
		}
		x.store.endpoints[laneKey{endpoint, partition}] = ep
	}
	if ep.reply == 0 {
		x.touched = append(x.touched, ep)
		x.replies = append(x.replies, backlog.Reply{Endpoint: endpoint, Partition: ep.partition})
		ep.reply = len(x.replies)
	}
	return ep
}

func (x *txn) commit() {
	for _, ep := range x.touched {
		if ep.changed {
			x.storeTotals(ep)
		}
	}
	for partition, m := range x.marks {
		if *m != x.store.storedMarks(partition) {
			x.set(endpointKey(partition, kindMarks, ""), m.encode())
		}
	}
	if x.err != nil || x.batch.Empty() || !x.check(x.batch.Commit(x.store.commitOptions())) {
		return
	}
	x.current = x.store.db
	for partition, m := range x.marks {
		x.store.setMarks(partition, *m)
	}
}

func (x *txn) set(key, value []byte) { x.check(x.batch.Set(key, value, nil)) }
func (x *txn) delete(key []byte)     { x.check(x.batch.Delete(key, nil)) }

// check keeps the first error, and reports whether all is still well.
func (x *txn) check(err error) bool {
	if x.err == nil {
		x.err = err
	}
	return x.err == nil
}

// get returns a copy of a value, or nil if there is none.
func (x *txn) get(from pebble.Reader, key []byte) []byte {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		x.check(err)
		return nil
	}
	value = append([]byte{}, value...)
	x.check(closer.Close())
	return value
}

// scan visits the keys in [from, to), in order, until visit returns false.
func (x *txn) scan(r pebble.Reader, from, to []byte, visit func(key, value []byte) bool) {
	x.scanFromEnd(r, from, to, backlog.Oldest, visit)
}

// scanRuns is scan for an endpoint's progress keys or body keys, from one run on.
func (x *txn) scanRuns(r pebble.Reader, ep *endpointIndex, k kind, from runID, visit func(runID, []byte) bool) {
	x.scan(r, ep.runKey(k, from), ep.runKey(k, lastID), func(key, value []byte) bool { return visit(idAtEnd(key), value) })
}

func (x *txn) scanFromEnd(r pebble.Reader, from, to []byte, end backlog.End, visit func(key, value []byte) bool) {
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
