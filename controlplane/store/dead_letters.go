package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// DeadState says what has been done about a dead letter.
type DeadState string

// The states of a dead letter. The values are stored.
const (
	DeadOpen      DeadState = "open"
	DeadResent    DeadState = "resent"
	DeadDelivered DeadState = "delivered" // since, by a resend or a replay
	DeadDismissed DeadState = "dismissed"
)

// DeadLetter is the index's row for one record of the dead topic.
type DeadLetter struct {
	Partition int32
	Offset    int64
	Stamp     model.Millis // of the record; it tells the records of a topic that was made anew from those before

	Time                      model.Millis
	Tenant, Endpoint, EventID string
	Reason                    model.Reason

	State                     DeadState
	ResentTenant, ResentEvent string // of the event that a record was published as
	Erased                    bool   // its bytes are withheld
}

var deadRows = database.Table[DeadLetter]{
	Name: deadLettersTable, Key: `part, position`,
	Columns: `part, position, stamp_ms, time_ms, tenant, endpoint, event_id, reason, state, resent_tenant, resent_event, erased`,
	Fields: func(d *DeadLetter) []any {
		return []any{
			&d.Partition, &d.Offset, &d.Stamp, &d.Time, &d.Tenant, &d.Endpoint, &d.EventID, &d.Reason,
			&d.State, &d.ResentTenant, &d.ResentEvent, &d.Erased,
		}
	},
}

// DeadLetters is the index of the dead topic. Each partition's rows are added in order, with no gap.
type DeadLetters struct{ db tables }

// Last returns a partition's newest row. Its Offset is -1 if there is none.
func (s DeadLetters) Last(ctx context.Context, partition int32) (DeadLetter, error) {
	return lastDead(ctx, s.db, partition)
}

func lastDead(ctx context.Context, db database.Conn, partition int32) (DeadLetter, error) {
	none := DeadLetter{Partition: partition, Offset: -1}
	return deadRows.First(ctx, db, none, `WHERE part = $1 ORDER BY position DESC LIMIT 1`, partition)
}

// Append adds the rows that follow last. It adds none, and returns false, if another replica has been first.
func (s DeadLetters) Append(ctx context.Context, last DeadLetter, rows []DeadLetter) (added bool, err error) {
	err = s.db.write(ctx, deadLettersTable, func(ctx context.Context, tx Tx) error {
		current, err := lastDead(ctx, tx, last.Partition)
		added = err == nil && current.Offset == last.Offset
		if added {
			deadRows.Insert(ctx, tx, rows)
		}
		return err
	})
	return added, err
}

// Drop deletes a partition's rows from one offset up to another, which is left out.
func (s DeadLetters) Drop(ctx context.Context, partition int32, from, to int64) error {
	const rowsPerDrop = 10_000
	for {
		first, err := database.Column[int64](ctx, s.db,
			`SELECT position FROM dead_letters WHERE part = $1 AND position >= $2 AND position < $3 ORDER BY position LIMIT 1`,
			partition, from, to)
		if len(first) == 0 {
			return err
		}
		err = s.db.Exec(ctx, `DELETE FROM dead_letters WHERE part = $1 AND position >= $2 AND position < $3`,
			partition, first[0], min(first[0]+rowsPerDrop, to))
		if err != nil {
			return err
		}
	}
}

// Get returns the row at a place. Its State is empty if there is none.
func (s DeadLetters) Get(ctx context.Context, partition int32, offset int64) (DeadLetter, error) {
	return deadRows.First(ctx, s.db, DeadLetter{}, `WHERE part = $1 AND position = $2`, partition, offset)
}

// DeadFilter selects dead letters. Each field but Scope narrows the list only if it is set.
type DeadFilter struct {
	Scope             tenancy.Scope
	Endpoint, EventID string
	Reason            model.Reason
	State             DeadState
	Since, Until      model.Millis
}

// List returns a partition's newest rows before an offset. For DeadDelivered it also returns
// the records that were resent, since only the history can tell whether those were delivered.
func (s DeadLetters) List(ctx context.Context, f DeadFilter, partition int32, before int64, limit int) ([]DeadLetter, error) {
	var where database.Where
	where.And(`part = ? AND position < ?`, partition, before)
	where.InScope(f.Scope)
	where.Match(`endpoint`, f.Endpoint)
	where.Match(`event_id`, f.EventID)
	where.Match(`reason`, string(f.Reason))
	if f.State == DeadDelivered {
		where.And(`(state = ? OR state = ? AND resent_event <> '')`, DeadDelivered, DeadResent)
	} else {
		where.Match(`state`, string(f.State))
	}
	if f.Since != 0 {
		where.And(`time_ms >= ?`, f.Since)
	}
	if f.Until != 0 {
		where.And(`time_ms < ?`, f.Until)
	}
	clauses, args := where.Clauses(`position DESC`, limit)
	return deadRows.Select(ctx, s.db, clauses, args...)
}

// CountOpen counts the open letters, and stops at a limit.
func (s DeadLetters) CountOpen(ctx context.Context, limit int) (int64, error) {
	return database.Value[int64](ctx, s.db,
		`SELECT count(*) FROM (SELECT 1 FROM dead_letters WHERE state = $1 LIMIT $2) some_open`, DeadOpen, limit)
}

// SetState gives some letters a state. A letter that is delivered stays so.
func (s DeadLetters) SetState(ctx context.Context, state DeadState, rows ...DeadLetter) error {
	offsets := map[int32][]string{}
	for _, d := range rows {
		offsets[d.Partition] = append(offsets[d.Partition], fmt.Sprint(d.Offset))
	}
	for partition, listed := range offsets {
		err := s.db.Exec(ctx, `UPDATE dead_letters SET state = $1 WHERE part = $2 AND state <> $3
			AND position IN (`+strings.Join(listed, ", ")+`)`, state, partition, DeadDelivered)
		if err != nil {
			return err
		}
	}
	return nil
}

// SetResentAs notes the event that a record was published as.
func (s DeadLetters) SetResentAs(ctx context.Context, d DeadLetter, tenant, eventID string) error {
	return s.db.Exec(ctx, `UPDATE dead_letters SET state = $3, resent_tenant = $4, resent_event = $5 WHERE part = $1 AND position = $2`,
		d.Partition, d.Offset, DeadResent, tenant, eventID)
}

// SetErased withholds a letter's bytes.
func (s DeadLetters) SetErased(ctx context.Context, d DeadLetter) error {
	return s.db.Exec(ctx, `UPDATE dead_letters SET erased = TRUE WHERE part = $1 AND position = $2`, d.Partition, d.Offset)
}

// NoteDelivered closes the letters of the deliveries that some outcomes report as delivered.
func (s DeadLetters) NoteDelivered(ctx context.Context, outcomes []model.Outcome) error {
	type delivery struct{ endpoint, eventID string }
	for some := range slices.Chunk(outcomes, rowsPerWrite) {
		var eventIDs []string
		deliveredAt := map[delivery]model.Millis{}
		for _, o := range some {
			if database.Storable(o.EventID) {
				eventIDs, deliveredAt[delivery{o.Endpoint, o.EventID}] = append(eventIDs, o.EventID), o.Time
			}
		}
		if eventIDs == nil {
			continue
		}
		in, args := database.In(eventIDs)
		letters, err := deadRows.Select(ctx, s.db, `WHERE event_id`+in+` AND state <> 'delivered'`, args...)
		if err != nil {
			return err
		}
		letters = slices.DeleteFunc(letters, func(d DeadLetter) bool { return deliveredAt[delivery{d.Endpoint, d.EventID}] <= d.Time })
		if err := s.SetState(ctx, DeadDelivered, letters...); err != nil {
			return err
		}
	}
	return nil
}
