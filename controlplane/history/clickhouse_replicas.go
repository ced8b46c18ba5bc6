package history

// An insert is acknowledged once most replicas have it. The others fetch its parts soon after, in any order, and a
// process may be reading from one of those. Most reads can bear that. Those that must miss nothing sync first.

import (
	"context"

	"hooklane/internal/model"
)

// syncTables returns once the replica in use has all that was acknowledged before.
func (s *clickHouseStore) syncTables(ctx context.Context, stored ...*storedTable) error {
	if !s.replicated {
		return nil
	}
	for _, t := range stored {
		if err := s.exec(ctx, "SYSTEM SYNC REPLICA "+s.client.Table(t.name)+" LIGHTWEIGHT"); err != nil {
			return err
		}
	}
	return nil
}

// scan reads the feed twice, since its cursor would pass a batch that the replica lacks. Every batch before the last row
// of the first read was acknowledged by then. So after a sync there is no gap up to that row, as there may be beyond it.
func (s *clickHouseStore) scan(ctx context.Context, ix *index, key []any, span model.Span) ([]row, error) {
	rows, err := s.scanReplica(ctx, ix, key, span)
	if !s.replicated || ix != eventsByOffset || len(rows) == 0 {
		return rows, err
	}
	if err := s.syncTables(ctx, storedPointers, storedEvents, storedPayloads); err != nil {
		return nil, err
	}
	span.High = model.Place{At: rows[len(rows)-1].(*Event).Offset + 1}
	return s.scanReplica(ctx, ix, key, span)
}
