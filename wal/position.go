package wal

import (
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// position is how far a partition of the log has followed the retries topic.
type position struct {
	next    int64        // the offset to read; only reading moves it
	epoch   stream.Epoch // of the last record read
	current model.Millis // every tombstone from next on was written after this
	source  string       // the topic's identity
}

// fresh reports whether the topic still has every tombstone from p on. It allows
// half the time that brokers keep them, since their clocks are not ours.
func (p position) fresh(now model.Millis) bool {
	return now >= p.current.Add(-stream.TombstoneRetention/4) && now < p.current.Add(stream.TombstoneRetention/2)
}

func (x *txn) position(partition int32) (p position) {
	x.scanKind(partition, kindPosition, func(_ string, value []byte) {
		p = position{next: number(value, 2), current: model.Millis(number(value, 1)), source: string(value[:len(value)-16])}
	})
	x.scanKind(partition, kindEpoch, func(_ string, value []byte) { p.epoch = stream.Epoch(number(value, 1)) })
	return p
}

func (x *txn) setPosition(partition int32, p position) {
	x.set(endpointKey(partition, kindPosition, ""), appendNumbers([]byte(p.source), p.next, int64(p.current)))
	if p.epoch != 0 {
		x.set(endpointKey(partition, kindEpoch, ""), appendNumbers(nil, int64(p.epoch)))
	}
}
