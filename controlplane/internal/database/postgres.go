package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"hooklane/internal/task"
)

const (
	callTimeout    = 5 * time.Second
	connectTimeout = 3 * time.Second
	connectionAge  = 5 * time.Minute // how soon a change in DNS is followed

	// The server ends the transaction of a replica that has frozen. That replica
	// writes on one connection, so it holds the others up once, for less than callTimeout.
	// The rest overrides defaults that would lose a published revision, or fail a write that waited.
	sessionSettings = `
		SET idle_in_transaction_session_timeout = '3s';
		SET search_path = hooklane;
		SET default_transaction_isolation = 'read committed';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';`

	// The lock lasts as long as the connection. Its number is "hooklane" in ASCII.
	migrationSettings = `
		SET idle_session_timeout = '10s';
		SELECT pg_advisory_lock(7525356009530420837);`

	// IF NOT EXISTS would ask for the right to create even a schema that exists.
	createSchema = `
		DO $$ BEGIN
			IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'hooklane') THEN CREATE SCHEMA hooklane; END IF;
		END $$`
)

// OpenPostgres does not connect yet. Its error continues a sentence about the URL.
func OpenPostgres(url string) (*DB, error) {
	parsed, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	c := parsed.ConnConfig
	return &DB{
		Name: net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database, postgres: c,
		Reader: newPool(openPool(c, sessionSettings), maxReaders),
		Writer: newPool(openPool(c, sessionSettings), 1), secondWriter: newPool(openPool(c, sessionSettings), 1),
	}, nil
}

// openPool returns a pool of one connection, which connects only when it is used.
func openPool(config *pgx.ConnConfig, settings string) *sql.DB {
	pool := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, settings); err != nil {
			return errors.Join(err, conn.Close(ctx))
		}
		return nil
	}))
	pool.SetMaxOpenConns(1)
	pool.SetConnMaxLifetime(connectionAge)
	return pool
}

// migratePostgres lets replicas that start together take turns. goose's own lock would
// leave out the making of its table, and stay with a replica that has frozen.
func (db *DB) migratePostgres(ctx context.Context, s Schema) error {
	if err := db.Call(ctx, db.Writer.PingContext); err != nil {
		return err
	}
	alone := openPool(db.postgres, sessionSettings+migrationSettings)
	defer alone.Close()
	_, err := alone.ExecContext(ctx, createSchema)
	if err == nil {
		err = migrate(ctx, goose.DialectPostgres, alone, s)
	}
	return classify(err)
}

// WithWriter lends PostgreSQL's own connection, for what database/sql cannot do.
func (db *DB) WithWriter(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	return db.withConnection(ctx, db.Writer, func(ctx context.Context) error {
		conn, err := db.Writer.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Raw(func(driver any) error { return use(ctx, driver.(*stdlib.Conn).Conn()) })
	})
}

// classify marks the errors that are the server's or the network's as ErrUnavailable.
func classify(err error) error {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting || Transient(err) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// Transient reports whether err may go away by itself. A wrong password would not.
func Transient(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		// The connection; read-only; idle too long; a deadlock; resources; a lock; shutting down; I/O.
		classes := []string{"08", "25006", "25P03", "40", "53", "55P03", "57", "58"}
		return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(e.Code, class) })
	}
	broken := []error{
		io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, sql.ErrTxDone,
		pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection,
	}
	_, network := errors.AsType[net.Error](err) // this includes a deadline
	return network || slices.ContainsFunc(broken, func(target error) bool { return errors.Is(err, target) })
}

const encodingAdvice = "in the password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25"

// CheckURL says what is wrong with the URL of a PostgreSQL database. It quotes no part of it.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

// parseURL is ParsePostgres for Hooklane's own databases, which must be given as URLs.
func parseURL(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	if !strings.EqualFold(scheme, "postgres") && !strings.EqualFold(scheme, "postgresql") {
		return nil, errors.New("must be a URL such as postgres://USER:PASSWORD@HOST:5432/NAME")
	}
	return ParsePostgres("postgres://"+rest, "hooklane", connectTimeout)
}

// ParsePostgres reads a URL or a "host=… user=…" string, and returns the settings of every connection that Hooklane
// makes to PostgreSQL. The name and the timeout apply unless the text has its own. The error continues a sentence
// about the text, and quotes no part of it.
func ParsePostgres(text, applicationName string, connectTimeout time.Duration) (*pgxpool.Config, error) {
	// A piece of such a password would be taken for a host or a name, which errors show.
	_, rest, _ := strings.Cut(text, "://")
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errors.New("has an @ out of place: " + encodingAdvice)
	}
	config, err := pgxpool.ParseConfig(strings.TrimSpace(text))
	if err != nil {
		return nil, withoutURL(err)
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], applicationName)
	if conn.ValidateConnect == nil { // of several hosts, take the primary
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// withoutURL rewords an error of the driver, which quotes the URL, and cannot always tell which part is the password.
func withoutURL(err error) error {
	cause := err.Error()
	cause = cause[strings.LastIndex(cause, "`")+1:]
	for _, known := range []struct{ word, parameter string }{
		{"sslmode", "sslmode"}, {"CA ", "sslrootcert"}, {"sslkey", "sslkey"}, {"cert", "sslcert"},
		{"connect_timeout", "connect_timeout"}, {"target_session_attrs", "target_session_attrs"},
	} {
		if strings.Contains(cause, known.word) {
			return fmt.Errorf("has a value for %s that cannot be used", known.parameter)
		}
	}
	return errors.New("cannot be read: check its port and parameters; " + encodingAdvice)
}

const (
	// The lock lasts as long as its connection, which the server closes if its holder falls silent, as on a power
	// cut. A newcomer waits for longer than that, whatever limit its role has on statements.
	// The lock's number is "hooksolo" in ASCII.
	claimSettings = `
		SET idle_session_timeout = '10s';
		SET statement_timeout = 0;
		SET lock_timeout = '12s';
		SELECT pg_advisory_lock(7525356009648254063);`
	claimTimeout  = 20 * time.Second
	renewInterval = 2 * time.Second

	lockNotAvailable = "55P03"
)

// errClaimed says that another process holds the claim.
var errClaimed = errors.New("another process without --brokers uses this database, and each would miss the other's changes: " +
	"stop that one, or give both the same --brokers")

// Claim keeps a PostgreSQL database to this process until db is closed. The caller must run renew, which returns nil
// when its context ends. Both fail only with errClaimed, and only in a process that has never held the claim.
// A database that is unreachable is asked again at the next renewal.
func (db *DB) Claim(ctx context.Context) (renew task.Func, err error) {
	db.claim = openPool(db.postgres, claimSettings)
	db.claim.SetConnMaxLifetime(0)

	won := false
	try := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, claimTimeout)
		defer cancel()
		err := db.claim.PingContext(ctx)
		won = won || err == nil
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable && !won {
			return errClaimed
		}
		return nil
	}
	renew = func(ctx context.Context) (err error) {
		for err == nil && task.Sleep(ctx, renewInterval) == nil {
			err = try(ctx)
		}
		return err
	}
	return renew, try(ctx)
}
