// Package chtest gives a test, or a load run, a ClickHouse database of its own.
package chtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hooklane/internal/testutil/need"
)

// URL names a new database on the server in HOOKLANE_TEST_CLICKHOUSE, which is dropped when the test ends.
// With no server it skips the test, or fails it if CI is true.
func URL(t testing.TB) string {
	t.Helper()
	db, err := NewDatabase(need.Service(t, "clickhouse", "HOOKLANE_TEST_CLICKHOUSE"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Drop(); err != nil {
			t.Error(err)
		}
	})
	return db.String()
}

// Database is a clickhouse:// URL with one host and its port.
type Database struct{ *url.URL }

// NewDatabase names a database that a server does not have yet. Hooklane creates it.
func NewDatabase(server string) (Database, error) {
	u, err := url.Parse(server)
	if err != nil || u.Port() == "" || strings.Contains(u.Host, ",") {
		return Database{}, errors.New("the URL of ClickHouse must name one host, with its port")
	}
	u.Path = "/test_" + strings.ToLower(rand.Text()[:12])
	return Database{u}, nil
}

// Name returns the database's name.
func (d Database) Name() string { return strings.TrimPrefix(d.Path, "/") }

// HTTP returns the address of the server's HTTP interface, with the credentials.
func (d Database) HTTP() *url.URL {
	address := &url.URL{Scheme: "http", User: d.User, Host: d.Host}
	if options := d.Query(); options.Get("tls") == "true" || options.Get("secure") == "true" {
		address.Scheme = "https"
	}
	return address
}

// Run returns the result of a statement as text.
func (d Database) Run(ctx context.Context, statement string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.HTTP().String(), strings.NewReader(statement))
	if err != nil {
		return "", err
	}
	request.Close = true // an idle connection would look like a leak
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, text)
	}
	return strings.TrimSpace(string(text)), err
}

// Drop deletes the database.
func (d Database) Drop() error {
	statement := "DROP DATABASE IF EXISTS " + d.Name()
	if cluster := d.Query().Get("cluster"); cluster != "" {
		statement += " ON CLUSTER `" + cluster + "`"
	}
	_, err := d.Run(context.Background(), statement+" SYNC")
	return err
}
