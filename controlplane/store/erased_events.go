package store

import (
	"context"
	"slices"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// erasedEvent says that no payload of an event's id may be shown or sent again.
type erasedEvent struct {
	tenant, eventID string
	erased          model.Millis
}

var erasedRows = database.Table[erasedEvent]{
	Name: `erased_events`, Key: `tenant, event_id`, Columns: `tenant, event_id, erased_ms`,
	Fields: func(e *erasedEvent) []any { return []any{&e.tenant, &e.eventID, &e.erased} },
}

// MarkErased withholds an event's payload from every read, and logs that.
func (tx Tx) MarkErased(ctx context.Context, tenant, eventID string) {
	erasedRows.Save(ctx, tx, &erasedEvent{tenant, eventID, now()})
	tx.Audit(ctx, tenant, eventID)
}

// ResponseMark is what stands among the erased events for an attempt whose response was erased. No event's id has a space.
func ResponseMark(attemptID string) string { return "response " + attemptID }

// MarkResponseErased withholds an attempt's response from every read, and logs that.
func (s *DataKeys) MarkResponseErased(ctx context.Context, tenant, attemptID string) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		erasedRows.Save(ctx, tx, &erasedEvent{tenant, ResponseMark(attemptID), now()})
		Tx{tx}.Audit(ctx, tenant, attemptID)
		return nil
	})
}

// Erased returns those of a tenant's event ids whose payloads were erased.
func (s *DataKeys) Erased(ctx context.Context, tenant string, eventIDs []string) (erased []string, _ error) {
	eventIDs = slices.DeleteFunc(slices.Clone(eventIDs), func(id string) bool { return !database.Storable(id) })
	for some := range slices.Chunk(eventIDs, rowsPerWrite) {
		var where database.Where
		where.And(`tenant = ?`, tenant)
		where.In(`event_id`, some)
		clauses, args := where.Clauses(`event_id`, len(some))
		found, err := database.Column[string](ctx, s.db, `SELECT event_id FROM erased_events `+clauses, args...)
		if err != nil {
			return nil, err
		}
		erased = append(erased, found...)
	}
	return erased, nil
}

// copyErased adds the erased events of another database.
func (s *DataKeys) copyErased(ctx context.Context, from *DataKeys) error {
	for last := (erasedEvent{}); ; {
		rows, err := erasedRows.Select(ctx, from.db, `WHERE (tenant, event_id) > ($1, $2) ORDER BY tenant, event_id LIMIT $3`,
			last.tenant, last.eventID, rowsPerWrite)
		if len(rows) == 0 {
			return err
		}
		err = s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
			for i := range rows {
				erasedRows.Save(ctx, tx, &rows[i])
			}
			return nil
		})
		if err != nil {
			return err
		}
		last = rows[len(rows)-1]
	}
}
