package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	connectTimeout = 5 * time.Second
	// queryTimeout is how long a server that has vanished can hold up a relay.
	queryTimeout = 30 * time.Second
)

// errUnfit marks a fault in the setup, which waiting will not mend.
var errUnfit = errors.New("the outbox cannot be used")

// platformDB is the platform's PostgreSQL, as far as the relay uses it.
type platformDB struct {
	pool  *pgxpool.Pool
	table Table
}

// openDatabase connects only when a query needs it.
func openDatabase(ctx context.Context, url string, table Table) (platformDB, error) {
	config, err := database.ParsePostgresURL(url, "hooklane relay", connectTimeout)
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

// check returns errUnfit if the server answers, and the relay could not work with it.
func (d platformDB) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var payloadType, encoding string
	err := d.pool.QueryRow(ctx, d.table.sql(`
		SELECT pg_typeof((SELECT payload FROM {outbox} LIMIT 0))::text, current_setting('server_encoding')`),
	).Scan(&payloadType, &encoding)
	switch {
	case err != nil:
		return classify(err)
	case payloadType != "json" && payloadType != "text":
		return fmt.Errorf("%w: its payload column is %s, and only json and text keep an event's bytes", errUnfit, payloadType)
	case encoding == "SQL_ASCII":
		return fmt.Errorf("%w: the database's encoding is SQL_ASCII, in which one stray byte would fail every read", errUnfit)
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
		return fmt.Errorf("%w: %s; hooklane relay --print-ddl shows the tables that it needs", errUnfit, refusal.Message)
	case "28000", "28P01", "3D000", "42501": // no such user, password, database or right
		return fmt.Errorf("%w: %s", errUnfit, refusal.Message)
	}
	return err
}
