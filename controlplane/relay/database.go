package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"hooklane/controlplane/internal/database"
)

const (
	connectTimeout = 5 * time.Second
	// queryTimeout is how long a server that has vanished can hold up a relay.
	queryTimeout = 30 * time.Second
)

// errBadSetup marks a fault in the setup, which waiting will not fix.
var errBadSetup = errors.New("the outbox cannot be used")

// platformDB is the platform's PostgreSQL, as far as the relay uses it.
type platformDB struct {
	pool  *pgxpool.Pool
	table Table
}

// openDatabase connects only when a query needs it.
func openDatabase(ctx context.Context, url string, table Table) (platformDB, error) {
	config, err := database.ParsePostgres(url, "hooklane relay", connectTimeout)
	if err != nil {
		return platformDB{}, err
	}
	config.MaxConns = 3 // to publish, to measure, and for /ready
	conn := config.ConnConfig
	conn.RuntimeParams["client_encoding"] = "UTF8"
	// A plan that was kept from when the table was empty would scan a whole backlog.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return platformDB{pool, table}, err
}

// exec returns how many rows the statement changed.
func (d platformDB) exec(ctx context.Context, sql string, args ...any) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tag, err := d.pool.Exec(ctx, d.table.sql(sql), args...)
	return tag.RowsAffected(), err
}

func (d platformDB) queryRow(ctx context.Context, into []any, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return d.pool.QueryRow(ctx, d.table.sql(sql), args...).Scan(into...)
}

// check returns errBadSetup if the server answers, and the relay could not work with it.
func (d platformDB) check(ctx context.Context) error {
	var payloadType, encoding string
	err := d.queryRow(ctx, []any{&payloadType, &encoding},
		`SELECT pg_typeof((SELECT payload FROM {outbox} LIMIT 0))::text, current_setting('server_encoding')`)
	switch {
	case err != nil:
		return classify(err)
	case payloadType != "json" && payloadType != "text":
		return fmt.Errorf("%w: its payload column is %s, and only json and text keep an event's bytes", errBadSetup,
			payloadType)
	case encoding == "SQL_ASCII":
		return fmt.Errorf("%w: the database's encoding is SQL_ASCII, in which one stray byte would fail every read",
			errBadSetup)
	}
	// These change nothing, but need every column and right that the real ones do.
	_, err = d.exec(ctx, `
		SELECT seq, id, tenant, type, ordering_key, created_at, payload_bytes, refusal FROM {outbox} WHERE false;
		UPDATE {outbox} SET refusal = NULL WHERE false;
		DELETE FROM {outbox} WHERE false;
		INSERT INTO {lease} (holder, expires_at) SELECT holder, expires_at FROM {lease} WHERE false;
		UPDATE {lease} SET holder = holder, expires_at = expires_at WHERE false`)
	return classify(err)
}

func classify(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch refusal.Code {
	case "42P01", "42703", "3F000": // no such table, column or schema
		return fmt.Errorf("%w: %s; hooklane relay --print-ddl shows the tables that it needs", errBadSetup, refusal.Message)
	case "28000", "28P01", "3D000", "42501": // no such user, password, database or right
		return fmt.Errorf("%w: %s", errBadSetup, refusal.Message)
	}
	return err
}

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

// Names are cut well past their limits, so that a huge name is refused unread.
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

// oldestRows returns the next batch. It is read in one snapshot, which the order rests on.
func (d platformDB) oldestRows(ctx context.Context, maxRows, maxPayloadBytes int) ([]row, error) {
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

// lease is a relay's turn to publish. It runs out by the database's clock.
type lease struct {
	db     platformDB
	holder string
	term   time.Duration

	held    bool
	askedAt time.Time
}

// interval is how often the lease is renewed, or asked for.
func (l *lease) interval() time.Duration { return l.term / 4 }

// hold takes or renews the lease when that is due, and reports whether it is held.
func (l *lease) hold(ctx context.Context) (bool, error) {
	if l.held && time.Since(l.askedAt) < l.interval() {
		return true, nil
	}
	l.askedAt = time.Now()
	changed, err := l.db.exec(ctx, `
		INSERT INTO {lease} AS lease (holder, expires_at) VALUES ($1, now() + $2::interval)
		ON CONFLICT (singleton) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
		WHERE lease.holder = excluded.holder OR lease.expires_at <= now()`, l.holder, l.term)
	l.held = changed == 1
	return l.held, err
}

// release spares the next relay the wait.
func (l *lease) release(ctx context.Context) error {
	_, err := l.db.exec(ctx, `UPDATE {lease} SET expires_at = now() WHERE holder = $1`, l.holder)
	return err
}
