package registry

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

const (
	maxOutboxRows    = 10_000
	publishBatchRows = 500
	// rowsPerWrite bounds how long a large change holds up the others.
	rowsPerWrite = 250
)

type object struct {
	kind model.ConfigKind
	id   string
}

// version is one revision of an object. Each has a key of its own on the topic.
type version struct {
	object
	revision int64
}

func (v version) key() []byte {
	return model.Config{Kind: v.kind, ID: v.id, Revision: v.revision}.Key()
}

// outboxRow is a config record that the broker may not have yet.
type outboxRow struct {
	version
	record     []byte
	supersedes int64
}

// enqueue refuses a record that the topic would not take, but never one that stops an endpoint.
func (tx *transaction) enqueue(ctx context.Context, c model.Config, supersedes int64) error {
	record, err := encodeWithin(c, tx.recordLimit)
	if errors.Is(err, ErrSettingsTooLarge) && isStopped(c) {
		record, err = withoutSettings(c).Encode()
	}
	if err != nil {
		return err
	}
	return tx.Exec(ctx, `INSERT INTO outbox (revision, kind, object_id, record, supersedes) VALUES ($1, $2, $3, $4, $5)`,
		c.Revision, c.Kind, c.ID, record, supersedes)
}

func (tx *transaction) checkOutboxRoom(ctx context.Context) error {
	rows, err := database.Value[int](ctx, tx, `SELECT count(*) FROM outbox`)
	if err == nil && rows >= maxOutboxRows {
		return ErrOutboxFull
	}
	return err
}

// dropFromOutbox deletes a row that a later one supersedes, which takes over its tombstone.
func (tx *transaction) dropFromOutbox(ctx context.Context, row outboxRow) error {
	if err := tx.Exec(ctx, `UPDATE outbox SET supersedes = $1 WHERE supersedes = $2`, row.supersedes, row.revision); err != nil {
		return err
	}
	return tx.Exec(ctx, `DELETE FROM outbox WHERE revision = $1`, row.revision)
}

// revisionIsNoneOf returns a condition in SQL.
func revisionIsNoneOf(revisions []int64) string {
	list := []byte("0") // no row has it, and SQL has no empty list
	for _, revision := range revisions {
		list = fmt.Appendf(list, ", %d", revision)
	}
	return "revision NOT IN (" + string(list) + ")"
}

// oldestInOutbox returns the next rows to publish, in order.
func (db *configDB) oldestInOutbox(ctx context.Context, skipped []int64) ([]outboxRow, error) {
	return database.List(ctx, db, func(rows *sql.Rows, o *outboxRow) error {
		return rows.Scan(&o.revision, &o.kind, &o.id, &o.record, &o.supersedes)
	}, `SELECT revision, kind, object_id, record, supersedes FROM outbox
			WHERE `+revisionIsNoneOf(skipped)+` ORDER BY revision LIMIT $1`, publishBatchRows)
}

func (db *configDB) trimOutbox(ctx context.Context, throughRevision int64, skipped []int64) error {
	return db.Exec(ctx, `DELETE FROM outbox WHERE revision <= $1 AND `+revisionIsNoneOf(skipped), throughRevision)
}

// currentRevisions returns the revisions in a range that their objects still have.
func currentRevisions(ctx context.Context, db database.Conn, first, last int64) ([]int64, error) {
	return database.Column[int64](ctx, db, `
		SELECT revision FROM endpoints WHERE revision BETWEEN $1 AND $2
		UNION ALL SELECT revision FROM tenants WHERE revision BETWEEN $1 AND $2
		UNION ALL SELECT revision FROM event_types WHERE revision BETWEEN $1 AND $2
		UNION ALL SELECT sending_revision FROM registry WHERE sending_revision BETWEEN $1 AND $2
		UNION ALL SELECT egress_revision FROM registry WHERE egress_revision BETWEEN $1 AND $2`, first, last)
}
