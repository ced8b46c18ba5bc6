package registry

import (
	"context"
	"database/sql"

	"hooklane/internal/model"
)

const (
	maxOutboxRows    = 10_000
	publishBatchRows = 500
)

// outboxRow is a config record that the broker may not have yet.
type outboxRow struct {
	revision   int64
	kind       model.ConfigKind
	objectID   string
	record     []byte
	supersedes int64
}

func (o outboxRow) key(revision int64) []byte {
	return model.Config{Kind: o.kind, ID: o.objectID, Revision: revision}.Key()
}

// enqueue adds c to the outbox, unless it is there already.
func (tx *transaction) enqueue(ctx context.Context, c model.Config, supersedes int64) error {
	record, err := c.Encode()
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO outbox (revision, kind, object_id, record, supersedes) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (revision) DO NOTHING`, c.Revision, c.Kind, c.ID, record, supersedes)
	return err
}

func (tx *transaction) checkOutboxRoom(ctx context.Context) error {
	var rows int
	err := tx.QueryRowContext(ctx, `SELECT count(*) FROM outbox`).Scan(&rows)
	if err == nil && rows >= maxOutboxRows {
		return ErrOutboxFull
	}
	return err
}

// oldestInOutbox returns the next rows to publish, in order.
func (db *database) oldestInOutbox(ctx context.Context) ([]outboxRow, error) {
	return collect(ctx, db.reader, func(rows *sql.Rows, o *outboxRow) error {
		return rows.Scan(&o.revision, &o.kind, &o.objectID, &o.record, &o.supersedes)
	}, `SELECT revision, kind, object_id, record, supersedes FROM outbox ORDER BY revision LIMIT $1`, publishBatchRows)
}

func (db *database) trimOutbox(ctx context.Context, throughRevision int64) error {
	_, err := db.writer.ExecContext(ctx, `DELETE FROM outbox WHERE revision <= $1`, throughRevision)
	return err
}

// revisions returns how far the broker is known to have come, and how far it has to.
func (db *database) revisions(ctx context.Context) (published, latest int64, err error) {
	err = db.reader.QueryRowContext(ctx,
		`SELECT coalesce((SELECT min(revision) - 1 FROM outbox), revision), revision FROM registry`).Scan(&published, &latest)
	return published, latest, err
}
