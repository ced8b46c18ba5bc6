// Package cqltest gives a test a Cassandra keyspace of its own.
package cqltest

import (
	"crypto/rand"
	"strings"
	"testing"

	"hooklane/internal/testutil/need"
)

// URL names a new keyspace on the servers in HOOKLANE_TEST_CASSANDRA, and leaves it
// behind. With no server it skips the test, or fails it if CI is true.
func URL(t testing.TB) string {
	t.Helper()
	return NewKeyspace(need.Service(t, "cassandra", "HOOKLANE_TEST_CASSANDRA"))
}

// NewKeyspace returns the URL of a keyspace that some servers do not have yet.
func NewKeyspace(given string) string {
	servers, options, _ := strings.Cut(strings.TrimPrefix(given, "cassandra://"), "?")
	servers, _, _ = strings.Cut(servers, "/")
	return "cassandra://" + servers + "/test_" + strings.ToLower(rand.Text()[:12]) + "?" + options
}
