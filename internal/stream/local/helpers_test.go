package local_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func ensure(t *testing.T, s stream.Stream, topics ...stream.Topic) {
	t.Helper()
	must(t, s.Ensure(t.Context(), topics...))
}

func join(t *testing.T, s stream.Stream, group string, topics ...string) stream.Member {
	t.Helper()
	m, err := s.Join(t.Context(), stream.Group{Name: group, Topics: topics})
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func follow(t *testing.T, s stream.Stream, topic string) stream.Reader {
	t.Helper()
	r, err := s.Follow(t.Context(), topic, stream.AtBeginning)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

// drain returns all that r has left. It writes a record to know where that ends.
func drain(t *testing.T, s stream.Stream, r stream.Reader, topic string) []stream.Record {
	t.Helper()
	must(t, s.Produce(t.Context(), []stream.Record{{Topic: topic, Key: []byte("end")}}))
	var records []stream.Record
	for len(records) == 0 || string(records[len(records)-1].Key) != "end" {
		records = append(records, streamtest.Poll(t, r, 1)...)
	}
	return records[:len(records)-1]
}

// contents returns the values that a topic holds. It leaves drain's record behind,
// so it can be called once.
func contents(t *testing.T, s stream.Stream, topic string) []string {
	t.Helper()
	r := follow(t, s, topic)
	defer r.Close()
	return streamtest.Values(drain(t, s, r, topic))
}

func wantValues(t *testing.T, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// briefly is for a call that must not finish by itself.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

// syncGate holds up one sync of Pebble's log.
type syncGate struct {
	held    atomic.Bool
	waiting chan struct{}
	open    chan struct{}
}

func newSyncGate() *syncGate {
	return &syncGate{waiting: make(chan struct{}), open: make(chan struct{})}
}

func (g *syncGate) hold() (release func()) {
	g.held.Store(true)
	return func() { close(g.open) }
}

func (g *syncGate) fs() vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		syncs := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
		if syncs && strings.HasSuffix(op.Path, ".log") && g.held.Swap(false) {
			close(g.waiting)
			<-g.open
		}
		return nil
	}))
}
