// Package pgtest gives a test or a load run a PostgreSQL database of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"hooklane/internal/testutil/need"
)

const dropTimeout = time.Minute

// URL returns an empty database on the server in HOOKLANE_TEST_DATABASE, and drops
// it when the test ends. With no server it skips the test, or fails it if CI is true.
func URL(t testing.TB) string {
	t.Helper()
	created, drop, err := Create(t.Context(), need.Service(t, "postgres", "HOOKLANE_TEST_DATABASE"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := drop(); err != nil {
			t.Error(err)
		}
	})
	return created
}

// Create makes an empty database beside the one at adminURL, and returns its URL.
// drop removes it even if it is in use, and works after ctx has ended.
func Create(ctx context.Context, adminURL string) (databaseURL string, drop func() error, err error) {
	u, err := url.Parse(adminURL)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return "", nil, errors.New("the database must be a postgres:// URL") // err would quote the password
	}
	name := "test_" + strings.ToLower(rand.Text()[:12])
	// Nobody can be connected to template0, which would make the copy fail.
	if err := execute(ctx, adminURL, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		return "", nil, fmt.Errorf("create a database: %w", err)
	}
	u.Path = "/" + name
	return u.String(), func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
		defer cancel()
		return execute(ctx, adminURL, "DROP DATABASE "+name+" WITH (FORCE)")
	}, nil
}

func execute(ctx context.Context, databaseURL, statement string) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
