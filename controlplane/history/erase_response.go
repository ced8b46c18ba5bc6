package history

import (
	"context"
	"fmt"

	"hooklane/controlplane/internal/clickhouse"
	"hooklane/controlplane/internal/database"
)

// DeleteResponse deletes what a receiver answered to an attempt. As with a payload, the attempt
// must be marked first, which is what keeps a copy that comes back from being read.
func (h *History) DeleteResponse(ctx context.Context, a *Attempt) error {
	return h.store.deleteResponse(ctx, a)
}

func (s sqlStore) deleteResponse(ctx context.Context, a *Attempt) error {
	return s.erase(ctx, func(ctx context.Context, tx *database.Tx) {
		tx.Exec(ctx, `UPDATE attempts SET snippet = '' WHERE endpoint_id = $1 AND status = $2 AND at_us = $3 AND id = $4`,
			a.Endpoint, a.Status, a.At, a.ID)
	})
}

// deleteResponse has the server rewrite the column in the background.
func (s *clickHouseStore) deleteResponse(ctx context.Context, a *Attempt) error {
	return s.exec(ctx, fmt.Sprintf("ALTER TABLE %s UPDATE snippet = '' IN PARTITION ID '%d' WHERE %s AND id = %s",
		s.client.Table(storedOutcomes.name), a.At/dayMicros,
		cellsOf([]pointer{{cell: cell{ownerOf(a.Endpoint, a.Status), secondOf(a.At)}}}), clickhouse.Text(a.ID)))
}

// deleteResponse deletes from every bucket of the endpoint's list, since any of them may hold the row.
func (s *cassandraStore) deleteResponse(ctx context.Context, a *Attempt) error {
	const from = "DELETE snippet FROM %s WHERE at_us = ? AND id = ? AND %s"
	err := s.session.Query(fmt.Sprintf(from, attemptsByEvent.name, "tenant = ? AND event_id = ?"),
		a.At, a.ID, a.Tenant, a.EventID).ExecContext(ctx)
	fromList := fmt.Sprintf(from, attemptsByEndpoint.name, "endpoint_id = ? AND status = ? AND slot = ? AND bucket = ?")
	for bucket := 0; bucket < buckets && err == nil; bucket++ {
		err = s.session.Query(fromList, a.At, a.ID, a.Endpoint, a.Status, slotOf(attemptsByEndpoint, a.At), bucket).ExecContext(ctx)
	}
	return wrapCassandraError(err)
}
