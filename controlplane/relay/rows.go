package relay

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// maxBatchBytes bounds the payloads of a batch, but for its last.
const maxBatchBytes = 4 << 20

// row is one event in the outbox.
type row struct {
	seq                                int64
	id, tenant, eventType, orderingKey string
	createdAt                          pgtype.Timestamptz
	payloadBytes                       int
	payload                            []byte // nil if over the limit

	refusal string // why it cannot be published, once that is known
}

// Names are cut well past their limits, so that a huge one is refused unread.
const selectRows = `
	SELECT seq, coalesce(left(id, 1024), ''), coalesce(left(tenant, 1024), ''), coalesce(left(type, 1024), ''),
		coalesce(left(ordering_key, 1024), ''), created_at, coalesce(payload_bytes, 0),
		CASE WHEN payload_bytes <= $2 THEN payload::text END
	FROM (
		SELECT *, sum(least(payload_bytes, $2)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS bytes_before
		FROM (SELECT * FROM {outbox} WHERE refusal IS NULL ORDER BY seq LIMIT $1) AS lowest
	) AS sized
	WHERE coalesce(bytes_before, 0) < $3
	ORDER BY seq`

// lowest returns the next batch. It is read in one snapshot, which the order rests on.
func (d platformDB) lowest(ctx context.Context, maxRows, maxPayloadBytes int) ([]row, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, err := d.pool.Query(ctx, d.table.sql(selectRows), maxRows, maxPayloadBytes, maxBatchBytes)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(from pgx.CollectableRow) (r row, err error) {
		err = from.Scan(&r.seq, &r.id, &r.tenant, &r.eventType, &r.orderingKey, &r.createdAt, &r.payloadBytes, &r.payload)
		return r, err
	})
}

// settle deletes the rows that were published, and marks those that were refused.
// It matches ids too, since a failover or a restore may give a seq to another event.
func (d platformDB) settle(ctx context.Context, rows []row) error {
	var published, refused struct {
		seqs          []int64
		ids, refusals []string
	}
	for _, r := range rows {
		to := &published
		if r.refusal != "" {
			to = &refused
			to.refusals = append(to.refusals, r.refusal)
		}
		to.seqs, to.ids = append(to.seqs, r.seq), append(to.ids, r.id)
	}
	_, err := d.exec(ctx, `DELETE FROM {outbox} WHERE seq = ANY($1) AND id = ANY($2)`, published.seqs, published.ids)
	if err != nil || refused.seqs == nil {
		return err
	}
	_, err = d.exec(ctx, `
		UPDATE {outbox} SET refusal = ($3::text[])[array_position($1::bigint[], seq)]
		WHERE seq = ANY($1) AND coalesce(left(id, 1024), '') = ANY($2)`, refused.seqs, refused.ids, refused.refusals)
	return err
}
