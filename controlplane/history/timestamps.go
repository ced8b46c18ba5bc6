package history

// The time that a row is filed under decides where it stands in lists, which windows hold it,
// and when it expires. A record's timestamp is the natural choice, but its producer sets it:
// it may be weeks old, in seconds, absent or far ahead. So it is used only while it is near the
// time that Hooklane saw the record, and each row keeps it in a column of its own. That column
// is what leads from a delivery to its event.

import (
	"cmp"
	"context"
	"math"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// maxEventAge is generous, since a recorder that is behind cannot tell an old timestamp from its own lag.
	maxEventAge = 24 * time.Hour
	// maxWriteDelay is how long before a record was written its timestamp may be, where that is known.
	maxWriteDelay = time.Minute
	// maxRoutingDelay can be short, since an outcome has the time at which a node routed its event.
	maxRoutingDelay = time.Minute

	// noTimestamp is how Kafka writes that a record has none.
	noTimestamp model.Millis = -1
)

// stampColumn returns what is stored of a timestamp. Zero is left to the rows of version 1, which have no such column.
func stampColumn(stamp model.Millis) model.Millis {
	if stamp == 0 {
		return noTimestamp
	}
	return stamp
}

func timestampOf(stamp model.Millis, at int64) model.Millis {
	if stamp == 0 {
		return model.Millis(at / 1000)
	}
	return stamp
}

// timestampLost reports whether version 1 filed a row under its own clock, which has microseconds.
func timestampLost(stamp model.Millis, at int64) bool { return stamp == 0 && at%1000 != 0 }

// Timestamp returns the timestamp of the event's record.
func (e *Event) Timestamp() model.Millis { return timestampOf(e.Stamp, e.At) }

// Timestamp returns the timestamp of the record of the delivery's event.
func (d *Delivery) Timestamp() model.Millis { return timestampOf(d.Stamp, d.At) }

// Filed returns the time that the event is filed under.
func (e *Event) Filed() model.Millis { return model.Millis(e.At / 1000) }

// Filed returns the time that the delivery is filed under.
func (d *Delivery) Filed() model.Millis { return model.Millis(d.At / 1000) }

// eventTime returns the time to file an event under. An old timestamp costs it at most a tenth of its payload's life.
func (w *Writer) eventTime(r *stream.Record) model.Millis {
	stamp, now := model.MillisOf(r.Time), model.MillisOf(w.Clock())
	if stamp > now || stamp < now.Add(-min(maxEventAge, w.h.cfg.KeepPayloads/10)) {
		return now
	}
	if w.WrittenAfter != nil && stamp < now.Add(-maxWriteDelay) {
		if after, known := w.WrittenAfter(r); known && stamp < after.Add(-maxWriteDelay) {
			return now
		}
	}
	return stamp
}

// possibleTimes returns what eventTime may have returned for a record, to any reader so far.
func (w *Writer) possibleTimes(stamp model.Millis) period {
	const usualRetention = 7 * 24 * time.Hour // of a topic, so no record was read before that
	now := model.MillisOf(w.Clock())
	earliest := now.Add(-usualRetention)
	if stamp <= now {
		earliest = max(earliest, stamp.Add(-maxWriteDelay)) // the producer's clock may be a little ahead
	}
	return period{earliest.Micros(), now.Micros() + 1}
}

// runID names the states of a delivery that are filed together: those for one record's timestamp.
type runID struct {
	delivery string
	stamp    model.Millis
}

// fileState gives the state that an outcome reports its time. It reports whether that time is certain. Otherwise the
// delivery may be filed already, since the outcome is of a resend or a replay, or from a node of version 1.
func (w *Writer) fileState(d *Delivery, o *model.Outcome) (certain bool) {
	seen := cmp.Or(o.Routed, o.Time)
	if o.EventTime <= seen && o.EventTime >= seen.Add(-maxRoutingDelay) {
		return true
	}
	d.At = w.outcomeTime(seen.Micros())
	return o.Routed != 0
}

// outcomeTime bounds a time from a node whose clock is far ahead, since its rows would never expire.
func (w *Writer) outcomeTime(at int64) int64 {
	if now := w.Clock(); at > now.Add(maxAhead).UnixMicro() || at <= 0 {
		return now.UnixMicro()
	}
	return at
}

// addDeliveries adds the deliveries to the rows. One whose time is not certain stays where it is, if it is
// stored. Only those cost a read, so most batches need none.
func (w *Writer) addDeliveries(ctx context.Context, b *Batch) error {
	var uncertain []string
	filed := since(math.MaxInt64)
	for _, o := range b.states {
		if !o.certain {
			uncertain = append(uncertain, o.state.ID)
			// A delivery is filed before its timestamp only if that was ahead.
			filed.from = min(filed.from, min(o.state.Stamp.Micros(), o.state.At)-maxAhead.Microseconds())
		}
	}
	stored := map[runID]int64{}
	err := lookUp(ctx, w.h, deliveriesByID, filed, nil, uncertain, func(d *Delivery) bool {
		id := runID{d.ID, d.Timestamp()}
		stored[id] = max(stored[id], d.At)
		return true
	})
	if err != nil {
		return err
	}
	horizon, kept := w.h.cfg.horizon(deliveries), make([]row, 0, len(b.states))
	for _, o := range b.states {
		d := &o.state
		if !o.certain {
			d.At = cmp.Or(stored[runID{d.ID, d.Stamp}], d.At)
		}
		if d.At >= horizon {
			kept = append(kept, d)
		}
	}
	b.rows[deliveries] = kept
	return nil
}
