// Package streamtest gives tests a stream, and holds the suite that every
// implementation passes.
package streamtest

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/internal/testutil/need"
)

// waitTimeout bounds every wait. Only a failing test uses it up.
const waitTimeout = time.Minute

// Local returns a stream in memory that has Hooklane's topics, with 4 partitions
// and a 1 MiB event limit. It trims nothing, so Read finds consumed records too.
func Local(t testing.TB) (stream.Stream, stream.Names) {
	t.Helper()
	s, err := local.Open("stream", local.Options{FS: vfs.NewMem(), MinAge: 24 * time.Hour})
	must(t, err)
	closeLater(t, s)
	names := stream.NamesFor("hooklane.")
	must(t, s.Ensure(t.Context(), names.Topics(4, 1<<20)...))
	return s, names
}

// Brokers returns the brokers in HOOKLANE_TEST_BROKERS. Without any it skips the
// test, or fails it if CI is true.
func Brokers(t testing.TB) []string {
	t.Helper()
	return strings.Fields(strings.ReplaceAll(need.Service(t, "kafka", "HOOKLANE_TEST_BROKERS"), ",", " "))
}

// Prefix returns a topic prefix that no other test has.
func Prefix(t testing.TB) string {
	t.Helper()
	prefix := "test-" + strings.ToLower(rand.Text()[:12]) + "."
	t.Log("topic prefix:", prefix)
	return prefix
}

// Read waits for the first n records of a topic, and returns copies.
func Read(t testing.TB, s stream.Stream, topic string, n int) []stream.Record {
	t.Helper()
	r, err := s.Follow(t.Context(), topic, stream.AtBeginning)
	must(t, err)
	defer r.Close()
	return Poll(t, r, n)[:n]
}

// Poll polls until it has n records or more, and returns copies of them all.
func Poll(t testing.TB, r stream.Reader, n int) []stream.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var all []stream.Record
	for len(all) < n {
		records, err := r.Poll(ctx)
		if err != nil {
			t.Fatalf("after %d of %d records: %v", len(all), n, err)
		}
		for _, record := range records {
			all = append(all, record.Clone())
		}
	}
	return all
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closeLater(t testing.TB, c io.Closer) {
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
}
