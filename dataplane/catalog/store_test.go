package catalog_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// resumptions notes where each reading of a stream begins.
type resumptions struct {
	stream.Stream
	last int64
}

func (r *resumptions) ResumeAt(ctx context.Context, from stream.Positions) (stream.Reader, error) {
	for _, position := range from {
		r.last = position.Offset
	}
	return r.Stream.ResumeAt(ctx, from)
}

// visit runs a catalog on a directory for the length of use.
func visit(t *testing.T, cfg catalog.Config, use func(*follower)) {
	c := catalog.New(cfg)
	f := &follower{c, catalogtest.Start(t, c.Run), cfg, t}
	use(f)
	f.task.Stop()
	catalogtest.Must(t, c.Close())
}

func TestACatalogResumesFromItsDisk(t *testing.T) {
	s, names := streamtest.Local(t)
	tap := &resumptions{Stream: s}
	cfg := catalog.Config{Stream: tap, Topic: names.Config, Dir: t.TempDir()}
	moving := endpoint("we_b", 3, model.StatusEnabled)
	moving.Endpoint.Placement = &model.Placement{Partition: 3, Moves: 1, Moving: true}
	visit(t, cfg, func(f *follower) {
		f.publish(marker("ours", 4), tenant(1, 5), endpoint("we_a", 2, model.StatusEnabled), moving,
			model.Config{Kind: model.ConfigSending, Revision: 4, Paused: true})
		f.sync()
	})
	check := func(from int64) func(*follower) {
		return func(f *follower) {
			f.publish(endpoint("we_a", 5, model.StatusDeleted))
			f.sync()
			settings, endpoints := f.Tenant("m")
			if settings.Weight != 5 || len(endpoints) != 1 || endpoints[0].Status != model.StatusPaused || f.Moving()["we_b"] != 3 {
				t.Errorf("got %+v with %+v, and %v moving", settings, endpoints, f.Moving())
			}
			if tap.last != from {
				t.Errorf("it read from offset %d, want %d", tap.last, from)
			}
		}
	}
	visit(t, cfg, check(5))

	manifests, _ := filepath.Glob(filepath.Join(cfg.Dir, "MANIFEST-*"))
	for _, path := range manifests {
		catalogtest.Must(t, os.Remove(path))
	}
	visit(t, cfg, check(0))
}

func TestACopyOfAnotherTopicIsThrownAway(t *testing.T) {
	dir := t.TempDir()
	for _, id := range []string{"we_a", "we_b"} {
		s, names := streamtest.Local(t)
		cfg := catalog.Config{Stream: s, Topic: names.Config, Dir: dir}
		early := &follower{cfg: cfg, t: t}
		early.publish(marker(id, 8), endpoint(id, 1, model.StatusEnabled))
		visit(t, cfg, func(f *follower) {
			f.sync()
			if _, endpoints := f.Tenant("m"); len(endpoints) != 1 || endpoints[0].ID != id {
				t.Errorf("got %+v, want only %s", endpoints, id)
			}
		})
	}
}

func TestMemoryHoldsOnlyWhatIsInUse(t *testing.T) {
	f := follow(t)
	idle := endpoint("we_idle", 2, model.StatusEnabled)
	idle.Endpoint.Tenant = "other"
	f.publish(marker("ours", 4), endpoint("we_a", 1, model.StatusEnabled), idle)
	f.sync()
	if f.Cached() != 0 {
		t.Errorf("%d are in memory before any was asked for", f.Cached())
	}
	f.Endpoint("we_idle")
	for _, later := range []time.Duration{2 * time.Hour, 4 * time.Hour} {
		f.Tenant("m")
		catalogtest.Must(t, f.Maintain(time.Now().Add(later)))
	}
	if f.Cached() != 1 {
		t.Errorf("%d are in memory, want the one in use", f.Cached())
	}
	if e, _ := f.Endpoint("we_idle"); e == nil || e.Revision != 2 {
		t.Errorf("the other came back as %+v", e)
	}
}

func TestADeletedEndpointGoesWithItsRecord(t *testing.T) {
	f := follow(t)
	first, deleted := endpoint("we_a", 1, model.StatusEnabled), endpoint("we_a", 2, model.StatusDeleted)
	f.publish(marker("ours", 4), first, deleted)
	for i, gone := range []model.Config{first, deleted} {
		f.write(gone.Key(), nil)
		f.sync()
		if e, _ := f.Endpoint("we_a"); (e == nil) != (i == 1) {
			t.Errorf("after the tombstone of revision %d: %+v", gone.Revision, e)
		}
	}
}
