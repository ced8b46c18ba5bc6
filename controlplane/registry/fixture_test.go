package registry

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSealer(t testing.TB) *seal.Sealer {
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	return sealer
}

func sqliteConfig(t testing.TB) Config {
	s, names := streamtest.Local(t)
	return Config{Path: filepath.Join(t.TempDir(), "a b?#%.db"), Stream: s, Names: names, Partitions: 4, Sealer: newSealer(t)}
}

func postgresConfig(t testing.TB) Config {
	cfg := sqliteConfig(t)
	cfg.URL, cfg.Path = pgtest.URL(t), ""
	return cfg
}

// onBoth runs a test on each kind of database.
func onBoth(t *testing.T, test func(*testing.T, Config)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, sqliteConfig(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, postgresConfig(t)) })
}

// start opens and runs a registry, until stop or the end of the test.
func start(t testing.TB, cfg Config) (r *Registry, stop func()) {
	t.Helper()
	r, err := Open(t.Context(), cfg)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, errors.Join(<-done, r.Close()))
	})
	t.Cleanup(stop)
	return r, stop
}

func draft(id string) *Endpoint {
	return &Endpoint{
		ID: id, Tenant: "acme", Status: model.StatusEnabled, Settings: Settings{Events: []string{"*"}},
		Target: model.Target{URL: "https://hooks.example/in?token=" + id, Signing: model.Signing{Secret: model.NewSecret().String()}},
	}
}

func update(t *testing.T, r *Registry, id string, edit func(*Endpoint)) Endpoint {
	t.Helper()
	e, err := r.UpdateEndpoint(t.Context(), tenancy.All(), id, func(e *Endpoint) error { edit(e); return nil })
	must(t, err)
	return e
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

func outboxRows(t *testing.T, r *Registry) (n int) {
	must(t, r.db.Reader.QueryRow(`SELECT count(*) FROM outbox`).Scan(&n))
	return n
}

func awaitDrained(t *testing.T, r *Registry) {
	t.Helper()
	eventually(t, "an empty outbox", func() bool { return outboxRows(t, r) == 0 })
}

// onTopic returns what compaction would leave of the config topic now, in the
// order in which the keys first appeared.
func onTopic(t *testing.T, cfg Config) (live []model.Config) {
	t.Helper()
	ends, err := cfg.Stream.Ends(t.Context(), cfg.Names.Config)
	must(t, err)
	reader, err := cfg.Stream.Follow(t.Context(), cfg.Names.Config, stream.AtBeginning)
	must(t, err)
	defer reader.Close()
	var keys []string
	values := map[string][]byte{}
	for next := int64(0); next < ends[stream.Partition{Topic: cfg.Names.Config}]; {
		for _, record := range streamtest.Poll(t, reader, 1) {
			if _, seen := values[string(record.Key)]; !seen {
				keys = append(keys, string(record.Key))
			}
			values[string(record.Key)], next = record.Value, record.Offset+1
		}
	}
	for _, key := range keys {
		if values[key] != nil {
			c, err := model.DecodeConfig(values[key])
			must(t, err)
			if c.Kind != model.ConfigPadding {
				live = append(live, c)
			}
		}
	}
	return live
}

// newest returns the revision of an object that a node would use now.
func newest(t *testing.T, cfg Config, id string) (found model.Config) {
	t.Helper()
	for _, c := range onTopic(t, cfg) {
		if c.ID == id && c.Revision > found.Revision {
			found = c
		}
	}
	return found
}

// faulty is a stream whose Produce asks before it goes ahead.
type faulty struct {
	stream.Stream
	before func(context.Context, []stream.Record) error
}

func (f faulty) Produce(ctx context.Context, records []stream.Record) error {
	if err := f.before(ctx, records); err != nil {
		return err
	}
	return f.Stream.Produce(ctx, records)
}

func withFault(cfg Config, before func(context.Context, []stream.Record) error) Config {
	cfg.Stream = faulty{cfg.Stream, before}
	return cfg
}

// hang lets only a marker through, so that Open returns.
func hang(ctx context.Context, records []stream.Record) error {
	if bytes.Contains(records[0].Key, []byte(model.ConfigMarker)) {
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}

// is reports whether err is, or wraps, an error of type E.
func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
