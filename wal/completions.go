package wal

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A completion is kept through the period in which it came and the next one, and so for 15 to 30 minutes.
// The completions of a period lie together, and go with one deletion. They are not mirrored: a takeover
// forgets them, which can cause a duplicate.
const completionPeriod = 15 * time.Minute

func periodOf(t model.Millis) int64 { return int64(t) / completionPeriod.Milliseconds() }

func periodPrefix(partition int32, period int64) []byte {
	return appendNumbers(prefix(partition, kindCompletion), period)
}

// completionKey has the period, the endpoint, a zero and the event's id after the kind.
func completionKey(partition int32, period int64, endpoint, eventID string) []byte {
	return append(append(append(periodPrefix(partition, period), endpoint...), 0), eventID...)
}

func (x *txn) putCompletion(e backlog.Completion) {
	key := completionKey(e.Partition, periodOf(x.now), e.Endpoint, e.EventID)
	x.set(key, appendNumbers(nil, int64(e.Attempts), int64(e.Delivered)))
}

// completion returns an event's latest completion, or the zero Completion.
func (x *txn) completion(ep *endpointIndex, eventID string) backlog.Completion {
	for _, period := range [...]int64{periodOf(x.now), periodOf(x.now) - 1} {
		if value := x.get(x.store.db, completionKey(ep.partition, period, ep.endpoint, eventID)); value != nil {
			return backlog.Completion{
				Endpoint: ep.endpoint, Partition: ep.partition, EventID: eventID,
				Attempts: int(number(value, 2)), Delivered: model.Millis(number(value, 1)),
			}
		}
	}
	return backlog.Completion{}
}

// DeleteOldCompletions deletes the completions whose time is over. Call it now and then,
// but not beside Exchange. It does its work once in a period.
func (l *Store) DeleteOldCompletions(now model.Millis) error {
	oldest := periodOf(now) - 1
	if oldest == l.oldestPeriod {
		return nil
	}
	l.oldestPeriod = oldest
	_, err := l.transact(func(x *txn) {
		for _, p := range x.partitions() {
			from, to := prefix(p, kindCompletion), periodPrefix(p, oldest)
			x.scan(l.db, from, to, func(_, _ []byte) bool { // a deletion of nothing would still slow reads
				x.check(x.batch.DeleteRange(from, to, nil))
				return false
			})
		}
	})
	return err
}
