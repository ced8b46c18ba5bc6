package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestChangesAreOnTheTopicWhenTheyReturn(t *testing.T) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { onBoth(t, testMirror) })
	t.Run("kafka", func(t *testing.T) {
		s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t), MaxRecordBytes: 2 << 20})
		must(t, err)
		t.Cleanup(func() { must(t, s.Close()) })
		onBoth(t, func(t *testing.T, cfg Config) {
			cfg.Stream, cfg.Names = s, stream.NamesFor(streamtest.Prefix(t))
			must(t, s.Ensure(t.Context(), cfg.Names.Topics(cfg.Partitions, 1<<20)...))
			testMirror(t, cfg)
		})
	})
}

func testMirror(t *testing.T, cfg Config) {
	r, stop := start(t, cfg)
	e := draft("we_1")
	must(t, r.CreateEndpoint(t.Context(), e))
	target, err := cfg.Sealer.OpenTarget(e.ID, newest(t, cfg, e.ID).Endpoint.Target)
	if err != nil || !target.Equal(e.Target) {
		t.Fatalf("the topic has target %v, %v", target, err)
	}
	update(t, r, e.ID, func(e *Endpoint) { e.Status = model.StatusDeleted })
	if got := *newest(t, cfg, e.ID).Endpoint; !reflect.DeepEqual(got, model.Endpoint{Tenant: "acme", Status: model.StatusDeleted}) {
		t.Fatalf("after the delete the topic has %+v", got)
	}
	awaitDrained(t, r)
	before := onTopic(t, cfg)
	if len(before) != 2 || before[0].Kind != model.ConfigMarker {
		t.Fatalf("want the marker and one revision, got %+v", before)
	}
	stop()
	r, _ = start(t, cfg)
	awaitDrained(t, r)
	if after := onTopic(t, cfg); !reflect.DeepEqual(after, before) {
		t.Fatalf("a restart changed the topic to %+v", after)
	}
}

func TestCrashBetweenCommitAndPublish(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		must(t, r.CreateEndpoint(t.Context(), draft("we_1")))
		awaitDrained(t, r)
		stop()

		r, stop = start(t, withFault(cfg, hang))
		result := make(chan error)
		go func() {
			_, err := r.UpdateEndpoint(t.Context(), tenancy.All(), "we_1", func(e *Endpoint) error { e.Status = model.StatusPaused; return nil })
			result <- err
		}()
		eventually(t, "the commit", func() bool { return outboxRows(t, r) == 1 })
		crashed := cfg
		if cfg.Path != "" { // the files as they are now, with nothing closed or checkpointed
			crashed.Path = filepath.Join(t.TempDir(), "crashed.db")
			copyFile(t, cfg.Path, crashed.Path)
			copyFile(t, cfg.Path+"-wal", crashed.Path+"-wal")
		}
		stop()
		if err := <-result; !errors.Is(err, ErrUnpublished) {
			t.Fatalf("an unpublished change returned %v", err)
		}
		if got := newest(t, cfg, "we_1").Endpoint.Status; got != model.StatusEnabled {
			t.Fatalf("status %s was published by a stream that hangs", got)
		}

		r, _ = start(t, crashed)
		awaitDrained(t, r)
		if live := onTopic(t, cfg); len(live) != 2 || live[1].Endpoint.Status != model.StatusPaused {
			t.Fatalf("after the restart the topic has %+v", live)
		}
	})
}

func copyFile(t *testing.T, from, to string) {
	content, err := os.ReadFile(from)
	must(t, err)
	must(t, os.WriteFile(to, content, 0o600))
}

func TestFailedPublishKeepsTheOldRevisionAndIsRetried(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		var failNext, failed atomic.Bool
		r, _ := start(t, withFault(cfg, func(_ context.Context, records []stream.Record) error {
			if !failNext.Swap(false) {
				return nil
			}
			if slices.ContainsFunc(records, func(r stream.Record) bool { return r.Value == nil }) {
				t.Error("a tombstone did not wait for the record that supersedes it")
			}
			failed.Store(true)
			return errors.New("broker down")
		}))
		must(t, r.CreateEndpoint(t.Context(), draft("we_1")))
		failNext.Store(true)
		update(t, r, "we_1", func(e *Endpoint) { e.Status = model.StatusPaused })
		if got := newest(t, cfg, "we_1").Endpoint.Status; got != model.StatusPaused || !failed.Load() {
			t.Fatalf("status %s; a publish failed: %v", got, failed.Load())
		}
	})
}

func TestConcurrentChangesSharePublishesInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		const changes = 40
		var calls atomic.Int32
		gate := make(chan struct{})
		r, _ := start(t, withFault(cfg, func(ctx context.Context, _ []stream.Record) error {
			if calls.Add(1) == 1 {
				return nil // the marker
			}
			select {
			case <-gate:
			case <-ctx.Done():
			}
			return ctx.Err()
		}))
		var group errgroup.Group
		for i := range changes {
			e := draft(fmt.Sprint("we_", i))
			e.Tenant = e.ID
			group.Go(func() error { return r.CreateEndpoint(t.Context(), e) })
		}
		eventually(t, "every commit", func() bool { return outboxRows(t, r) == changes })
		close(gate)
		must(t, group.Wait())
		live := slices.DeleteFunc(onTopic(t, cfg), func(c model.Config) bool { return c.Kind == model.ConfigMarker })
		sorted := slices.IsSortedFunc(live, func(a, b model.Config) int { return cmp.Compare(a.Revision, b.Revision) })
		if len(live) != changes || !sorted || calls.Load() > 3 {
			t.Fatalf("%d records in %d publishes; in order: %v", len(live), calls.Load(), sorted)
		}
	})
}

func TestTopicThatFellBehindCatchesUp(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		elsewhere := cfg
		elsewhere.Stream, _ = streamtest.Local(t)
		for i, cfg := range []Config{cfg, elsewhere} {
			r, stop := start(t, cfg)
			must(t, r.CreateEndpoint(t.Context(), draft(fmt.Sprint("we_", i))))
			awaitDrained(t, r)
			stop()
		}
		r, _ := start(t, cfg)
		awaitDrained(t, r)
		if newest(t, cfg, "we_1").Endpoint == nil {
			t.Fatalf("the topic has only %+v", onTopic(t, cfg))
		}
	})
}

func TestOpenRefusesWhatDoesNotBelongTogether(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		mustCreate(t, r, "we_1")
		awaitDrained(t, r)
		stop()
		ahead, _ := streamtest.Local(t)
		must(t, produce(t.Context(), ahead, cfg.Names.Config, Tenant{ID: "acme", revision: 2}.config()))
		empty, _ := streamtest.Local(t)
		for _, c := range []struct {
			want  string
			spoil func(*Config)
		}{
			{"config was sealed with another master key", func(c *Config) { c.Sealer = newSealer(t) }},
			{"database .* was sealed with another master key", func(c *Config) { c.Sealer, c.Stream = newSealer(t), empty }},
			{"mirrors another database", func(c *Config) { c.URL, c.Path = "", filepath.Join(t.TempDir(), "db") }},
			{"--partitions 4", func(c *Config) { c.Partitions = 2 }},
			{"is older than topic", func(c *Config) { c.Stream = ahead }},
		} {
			spoiled := cfg
			c.spoil(&spoiled)
			if _, err := Open(t.Context(), spoiled); err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		}
		start(t, cfg) // the refusals did no harm
	})
}

func TestFullOutboxRefusesChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, withFault(cfg, hang))
		_, err := r.db.Writer.Exec(`
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO outbox SELECT i, 'tenant', 't', '', 0 FROM n`, maxOutboxRows)
		must(t, err)
		if err := r.CreateEndpoint(t.Context(), draft("we_1")); !errors.Is(err, ErrOutboxFull) {
			t.Fatalf("got %v", err)
		}
		if _, err := r.Endpoint(t.Context(), tenancy.All(), "we_1"); !errors.Is(err, store.ErrNotFound) {
			t.Fatalf("the refused endpoint gives %v", err)
		}
	})
}
