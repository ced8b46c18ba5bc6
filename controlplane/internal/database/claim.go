package database

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"hooklane/internal/stream"

	"github.com/jackc/pgx/v5/pgconn"
)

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

// errClaimed says that another process holds the Claim.
var errClaimed = errors.New("another process without --brokers uses this database, and each would miss the other's changes: " +
	"stop that one, or give both the same --brokers")

// Claim keeps a PostgreSQL database to one process.
type Claim struct {
	session *sql.DB
	won     bool
}

// Claim takes the claim on a PostgreSQL database, or fails if another process has it. Closing db gives the claim up.
func (db *DB) Claim(ctx context.Context) (*Claim, error) {
	session := db.engine.(postgresEngine).pool(claimSettings)
	db.pools = append(db.pools, session)
	session.SetMaxOpenConns(1)
	session.SetConnMaxLifetime(0)
	c := &Claim{session: session}
	return c, c.renew(ctx)
}

// renew takes the claim, or keeps it. It fails only with errClaimed, and only in a process that has never held
// it: a database that is unreachable is asked again the next time.
func (c *Claim) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	err := c.session.PingContext(ctx)
	c.won = c.won || err == nil
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable && !c.won {
		return errClaimed
	}
	return nil
}

// Run renews the claim until ctx ends.
func (c *Claim) Run(ctx context.Context) error {
	for stream.Sleep(ctx, renewInterval) == nil {
		if err := c.renew(ctx); err != nil {
			return err
		}
	}
	return nil
}
