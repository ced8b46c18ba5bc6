package wal

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// An ending is kept through the period in which it came and the next one, and so
// for 15 to 30 minutes. A period's endings lie together, and go with one deletion.
// They are not mirrored: a takeover forgets them, which can cause a duplicate.
const endingPeriod = 15 * time.Minute

func periodOf(t model.Millis) int64 { return int64(t) / endingPeriod.Milliseconds() }

func periodPrefix(partition int32, period int64) []byte {
	return appendNumbers(prefix(partition, kindEnding), period)
}

// endingKey has the period, the endpoint, a zero and the event's id after the kind.
func endingKey(partition int32, period int64, endpoint, eventID string) []byte {
	return append(append(append(periodPrefix(partition, period), endpoint...), 0), eventID...)
}

func (x *exchange) remember(e backlog.Ending) {
	key := endingKey(e.Partition, periodOf(x.now), e.Endpoint, e.EventID)
	x.set(key, appendNumbers(nil, int64(e.Attempts), int64(e.Delivered)))
}

// recall returns an event's latest ending, or the zero Ending.
func (x *exchange) recall(sh *shelf, eventID string) backlog.Ending {
	for _, period := range [...]int64{periodOf(x.now), periodOf(x.now) - 1} {
		if value := x.get(x.log.db, endingKey(sh.partition, period, sh.endpoint, eventID)); value != nil {
			return backlog.Ending{
				Endpoint: sh.endpoint, Partition: sh.partition, EventID: eventID,
				Attempts: int(number(value, 2)), Delivered: model.Millis(number(value, 1)),
			}
		}
	}
	return backlog.Ending{}
}

// ForgetEndings deletes the endings that have had their time. Call it now and then,
// but not beside Exchange. It does its work once in a period.
func (l *Log) ForgetEndings(now model.Millis) error {
	oldest := periodOf(now) - 1
	if oldest == l.oldestPeriod {
		return nil
	}
	l.oldestPeriod = oldest
	x := l.begin()
	partitions, err := l.partitions()
	x.check(err)
	for _, p := range partitions {
		from, to := prefix(p, kindEnding), periodPrefix(p, oldest)
		x.scan(l.db, from, to, backlog.Oldest, func(_, _ []byte) bool { // a deletion of nothing would still slow reads
			x.check(x.batch.DeleteRange(from, to, nil))
			return false
		})
	}
	x.commit()
	_, err = x.end()
	return err
}
