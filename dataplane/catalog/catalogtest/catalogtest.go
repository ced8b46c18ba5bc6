// Package catalogtest is what the tests of a node's parts stand on: a real
// stream, a catalog that follows it, and a view of what is produced and committed.
package catalogtest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

// The shape of a Rig's topics.
const (
	Partitions    = 4
	MaxEventBytes = 1 << 20
)

// waitTimeout bounds every wait. Only a failing test uses it up.
const waitTimeout = time.Minute

// Rig is a stream whose config topic is complete, and a catalog in sync with it.
type Rig struct {
	Stream  *Tap
	Broker  stream.Broker // the stream under the Tap; nil on the local stream
	Names   stream.Names
	Sealer  *seal.Sealer
	Catalog *catalog.Catalog

	t        testing.TB
	revision int64
}

// Local returns a Rig on the local stream.
func Local(t testing.TB) *Rig {
	s, names := streamtest.Local(t)
	return newRig(t, s, names)
}

// Kafka returns a Rig on the test brokers, or skips the test.
func Kafka(t testing.TB) *Rig {
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t)})
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	names := stream.NamesFor(streamtest.Prefix(t))
	Must(t, s.Ensure(t.Context(), names.Topics(Partitions, MaxEventBytes)...))
	r := newRig(t, s, names)
	r.Broker = s
	return r
}

// OnBoth runs a test on each kind of stream.
func OnBoth(t *testing.T, test func(*testing.T, *Rig)) {
	for name, open := range map[string]func(testing.TB) *Rig{"local": Local, "kafka": Kafka} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func newRig(t testing.TB, s stream.Stream, names stream.Names) *Rig {
	sealer, err := seal.New(seal.NewMasterKey())
	Must(t, err)
	r := &Rig{Stream: &Tap{Stream: s, committed: stream.Offsets{}}, Names: names, Sealer: sealer, t: t}
	r.Put(model.Config{
		Kind: model.ConfigMarker, Marker: &model.Marker{MasterKey: sealer.Fingerprint(), Partitions: Partitions},
	})
	r.Catalog = r.Follow()
	return r
}

// Follow returns another catalog that is in sync, as for a second node.
func (r *Rig) Follow() *catalog.Catalog {
	c := catalog.New(catalog.Config{
		Stream: r.Stream, Topic: r.Names.Config, MasterKeys: r.Sealer.Fingerprints(),
	})
	r.t.Cleanup(func() { Must(r.t, c.Close()) })
	Start(r.t, c.Run)
	Must(r.t, c.Sync(Context(r.t)))
	return c
}

// Put publishes an object under the next revision, which it returns. Like the
// API, it does not wait for any catalog.
func (r *Rig) Put(c model.Config) int64 {
	r.revision++
	c.Revision = r.revision
	value, err := c.Encode()
	Must(r.t, err)
	r.Produce(stream.Record{Topic: r.Names.Config, Key: c.Key(), Value: value})
	return r.revision
}

// PutEndpoint is Put for an endpoint.
func (r *Rig) PutEndpoint(id string, e model.Endpoint) int64 {
	return r.Put(model.Config{Kind: model.ConfigEndpoint, ID: id, Endpoint: &e})
}

// Produce writes records, past any fault that the Tap injects.
func (r *Rig) Produce(records ...stream.Record) {
	r.t.Helper()
	Must(r.t, r.Stream.Stream.Produce(Context(r.t), records))
}

// Count returns how many records a topic has had.
func (r *Rig) Count(topic string) int {
	ends, err := r.Stream.Ends(Context(r.t), topic)
	Must(r.t, err)
	return total(ends, topic)
}

// All returns what a topic holds now.
func (r *Rig) All(topic string) []stream.Record {
	return streamtest.Read(r.t, r.Stream, topic, r.Count(topic))
}

// AwaitCommit waits until a topic is committed to its end.
func (r *Rig) AwaitCommit(topic string) {
	r.t.Helper()
	n := r.Count(topic)
	Eventually(r.t, topic+" is committed", func() bool { return r.Stream.CommittedRecords(topic) == n })
}

// Task is a part that is running.
type Task struct {
	t      testing.TB
	cancel context.CancelFunc
	result chan error
	ended  sync.Once
	err    error
}

// Start runs a part until Stop, or the end of the test.
func Start(t testing.TB, run func(context.Context) error) *Task {
	ctx, cancel := context.WithCancel(context.Background())
	task := &Task{t: t, cancel: cancel, result: make(chan error, 1)}
	go func() { task.result <- run(ctx) }()
	t.Cleanup(task.Stop)
	return task
}

// Stop ends the part, and fails the test on an error that Wait has not returned.
func (k *Task) Stop() {
	k.cancel()
	k.ended.Do(func() {
		k.await()
		if k.err != nil && !errors.Is(k.err, context.Canceled) {
			k.t.Error(k.err)
		}
	})
}

// Wait returns the error of a part that ends by itself.
func (k *Task) Wait() error {
	k.ended.Do(k.await)
	return k.err
}

func (k *Task) await() {
	select {
	case k.err = <-k.result:
	case <-time.After(waitTimeout):
		k.t.Fatal("the part is still running")
	}
}

// Context returns a context for a call that should return soon.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
