package stream

import (
	"context"
	"time"
)

// Anchor names a record, so that a reader that comes back can tell whether a topic is still the one that it read.
// An identity cannot do that alone, since not every broker gives topics ids.
type Anchor struct {
	Offset int64  `json:"offset"`
	Millis int64  `json:"time_ms"`
	Key    string `json:"key"`
}

// AnchorOf returns a record's Anchor.
func AnchorOf(r *Record) Anchor {
	return Anchor{Offset: r.Offset, Millis: r.Time.UnixMilli(), Key: string(r.Key)}
}

// Holds reports whether a topic of one partition still has the record, and reaches at least to the offset end.
func (a Anchor) Holds(ctx context.Context, s Stream, topic string, end int64) (holds bool, _ error) {
	p := Partition{Topic: topic}
	ends, err := s.Ends(ctx, topic)
	if err != nil || a.Key == "" || ends[p] < end {
		return false, err
	}
	err = s.Scan(ctx, p, a.Offset, a.Offset+1, func(r *Record) bool {
		holds = AnchorOf(r) == a
		return false
	})
	return holds, err
}

// KeepsTombstonesSince reports whether a compacted topic surely has every tombstone that was written after a time. It
// allows half the time that brokers keep them, since their clocks may differ from this machine's.
func KeepsTombstonesSince(then, now time.Time) bool {
	age := now.Sub(then)
	return age >= -TombstoneRetention/4 && age < TombstoneRetention/2
}
