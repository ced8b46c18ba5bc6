package history

import (
	"context"
	"fmt"

	"hooklane/controlplane/internal/clickhouse"
	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// Erased returns those of some event ids whose payloads were erased.
func (t Tenant) Erased(ctx context.Context, ids ...string) ([]string, error) {
	if !t.key.HasErased {
		return nil, nil
	}
	return t.keys.Erased(ctx, t.id, ids)
}

// DeletePayloads deletes the payload of every event that was published under an id. The
// id must be marked as erased first, which is what keeps a copy that comes back from being read.
func (t Tenant) DeletePayloads(ctx context.Context, id string) error {
	for from := int64(0); ; {
		copies, err := t.copiesSince(ctx, id, from)
		if len(copies) == 0 {
			return err
		}
		places := make([]model.Place, len(copies))
		for i := range copies {
			places[i] = payloadOf(&copies[i])
		}
		if err := t.h.store.deletePayloads(ctx, t.id, places); err != nil || len(copies) < maxCopies {
			return err
		}
		from = copies[len(copies)-1].At + 1
	}
}

func (s sqlStore) deletePayloads(ctx context.Context, tenant string, places []model.Place) error {
	return s.erase(ctx, func(ctx context.Context, tx *database.Tx) {
		for _, p := range places {
			tx.Exec(ctx, `DELETE FROM payloads WHERE tenant = $1 AND id = $2 AND at_us = $3`, tenant, p.ID, p.At)
		}
	})
}

// erase leaves no trace in SQLite's files of what write removes.
func (s sqlStore) erase(ctx context.Context, write func(context.Context, *database.Tx)) error {
	err := s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		if !s.db.IsPostgres() { // overwriting what is deleted would slow down expiry, so it is on only here
			tx.Exec(ctx, `PRAGMA secure_delete = ON`)
			defer tx.Exec(ctx, `PRAGMA secure_delete = OFF`)
		}
		write(ctx, tx)
		return nil
	})
	if err == nil {
		err = s.db.Scrub(ctx)
	}
	return s.wrapError(err)
}

// deletePayloads has the server rewrite the parts that hold the rows, in the background. A lightweight
// DELETE would leave their bytes on the disk until the day expires, since payloads are seldom merged.
func (s *clickHouseStore) deletePayloads(ctx context.Context, tenant string, places []model.Place) error {
	byDay := map[int64][]model.Place{}
	for _, p := range places {
		byDay[p.At/dayMicros] = append(byDay[p.At/dayMicros], p)
	}
	for day, some := range byDay {
		cells := make([]pointer, len(some))
		for i, p := range some {
			cells[i].cell = cell{ownerOf(tenant, p.ID), secondOf(p.At)}
		}
		ids := joined(some, func(p model.Place) string { return clickhouse.Text(p.ID) })
		err := s.exec(ctx, fmt.Sprintf("ALTER TABLE %s DELETE IN PARTITION ID '%d' WHERE %s AND tenant = %s AND id IN (%s)",
			s.client.Table(storedPayloads.name), day, cellsOf(cells), clickhouse.Text(tenant), ids))
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *cassandraStore) deletePayloads(ctx context.Context, tenant string, places []model.Place) error {
	for _, p := range places {
		err := s.session.Query("DELETE FROM "+payloadsByID.name+" WHERE tenant = ? AND id = ?", tenant, p.ID).ExecContext(ctx)
		if err != nil {
			return wrapCassandraError(err)
		}
	}
	return nil
}
