package catalog_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func marker(key string, partitions int32) model.Config {
	return model.Config{Kind: model.ConfigMarker, Marker: &model.Marker{MasterKey: key, Partitions: partitions}}
}

func endpoint(id string, revision int64, status model.Status) model.Config {
	return model.Config{Kind: model.ConfigEndpoint, ID: id, Revision: revision, Endpoint: &model.Endpoint{Tenant: "m", Status: status}}
}

func tenant(revision int64, weight int) model.Config {
	return model.Config{Kind: model.ConfigTenant, ID: "m", Revision: revision, Tenant: &model.Tenant{Weight: weight}}
}

// follower is a catalog on a config topic that starts empty.
type follower struct {
	*catalog.Catalog
	task *catalogtest.Task
	cfg  catalog.Config
	t    *testing.T
}

func follow(t *testing.T) *follower {
	s, names := streamtest.Local(t)
	cfg := catalog.Config{Stream: s, Topic: names.Config, MasterKeys: []string{"ours"}}
	return startFollower(t, cfg)
}

func (f *follower) publish(configs ...model.Config) {
	for _, c := range configs {
		value, err := c.Encode()
		catalogtest.Must(f.t, err)
		f.write(c.Key(), value)
	}
}

func (f *follower) write(key, value []byte) {
	catalogtest.Must(f.t, f.cfg.Stream.Produce(f.t.Context(), []stream.Record{{Topic: f.cfg.Topic, Key: key, Value: value}}))
}

func (f *follower) sync() { catalogtest.Must(f.t, f.Sync(catalogtest.Context(f.t))) }

func TestHighestRevisionWinsInAnyOrder(t *testing.T) {
	for seed := range uint64(30) {
		configs := []model.Config{
			marker("ours", 4), tenant(1, 2), tenant(8, 5), {Kind: "of a later release", ID: "we_a", Revision: 9},
			endpoint("we_a", 2, model.StatusPending), endpoint("we_a", 3, model.StatusEnabled), endpoint("we_a", 6, model.StatusPaused),
			endpoint("we_b", 4, model.StatusEnabled), endpoint("we_b", 4, model.StatusEnabled), endpoint("we_b", 7, model.StatusDeleted),
		}
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(configs), func(i, j int) { configs[i], configs[j] = configs[j], configs[i] })
		f := follow(t)
		f.publish(configs...)
		f.sync()

		a, settings := f.Endpoint("we_a")
		if a.Revision != 6 || a.Status != model.StatusPaused || settings.Weight != 5 {
			t.Errorf("seed %d: got %+v of %+v", seed, a, settings)
		}
		if b, _ := f.Endpoint("we_b"); b.Status != model.StatusDeleted {
			t.Errorf("seed %d: a deleted endpoint came back as %+v", seed, b)
		}
		if _, routed := f.Tenant("m"); len(routed) != 1 || routed[0] != a {
			t.Errorf("seed %d: the tenant has %v", seed, routed)
		}
	}
}

func TestSyncWaitsForTheMarker(t *testing.T) {
	f := follow(t)
	waits := func(topic string) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := f.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Sync on %s topic returned %v", topic, err)
		}
	}
	waits("an empty")
	f.publish(endpoint("we_a", 1, model.StatusEnabled))
	<-f.Changes()
	waits("a half-written")

	waiting := catalogtest.Start(t, f.Sync)
	f.publish(marker("ours", 4))
	catalogtest.Must(t, waiting.Wait())
}

func TestSyncPassesATrailingTombstone(t *testing.T) {
	catalogtest.OnBoth(t, func(t *testing.T, r *catalogtest.Rig) {
		old := endpoint("we_a", 0, model.StatusPending)
		old.Revision = r.Put(old)
		latest := r.Put(endpoint("we_a", 0, model.StatusEnabled))
		r.Produce(stream.Record{Topic: r.Names.Config, Key: old.Key()})

		catalogtest.Must(t, r.Catalog.Sync(catalogtest.Context(t)))
		for _, c := range []*catalog.Catalog{r.Catalog, r.Follow()} {
			if e, _ := c.Endpoint("we_a"); e == nil || e.Revision != latest {
				t.Errorf("got %+v, want revision %d", e, latest)
			}
		}
	})
}

func TestRunStopsAtWhatItCannotTrust(t *testing.T) {
	for want, spoil := range map[string]func(*follower){
		"at offset 0: config record is damaged": func(f *follower) { f.write([]byte("k"), []byte("oops")) },
		"run a newer Hooklane":                  func(f *follower) { f.write([]byte("k"), []byte(`{"v":2}`)) },
	} {
		f := follow(t)
		spoil(f)
		f.publish(marker("ours", 4))
		if err := f.task.Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		if f.Sync(ctx) == nil {
			t.Errorf("%s: Sync succeeded", want)
		}
		cancel()
	}
}

func TestOnlyTheNewestMarkerNamesTheMasterKey(t *testing.T) {
	f := follow(t)
	rotate := func(revision int64, key string) {
		m := marker(key, 4)
		m.Revision = revision
		f.publish(m)
	}
	rotate(1, "retired")
	rotate(5, "ours")
	rotate(2, "retired") // a stalled replica's
	f.sync()
	rotate(6, "theirs")
	if err := f.Sync(catalogtest.Context(t)); err == nil || !strings.Contains(err.Error(), "--master-key") {
		t.Errorf("got %v", err)
	}
}

func TestPausingAllSendingPausesWhatIsEnabled(t *testing.T) {
	f := follow(t)
	sending := func(revision int64, paused bool) model.Config {
		return model.Config{Kind: model.ConfigSending, Revision: revision, Paused: paused}
	}
	expect := func(want ...model.Status) {
		t.Helper()
		f.sync()
		for i, id := range []string{"we_a", "we_b", "we_c"} {
			if e, _ := f.Endpoint(id); e.Status != want[i] {
				t.Errorf("%s is %s, not %s", id, e.Status, want[i])
			}
		}
	}
	f.publish(marker("ours", 4), endpoint("we_a", 1, model.StatusEnabled), endpoint("we_b", 2, model.StatusDisabled), sending(4, true), endpoint("we_c", 3, model.StatusPaused))
	expect(model.StatusPaused, model.StatusDisabled, model.StatusPaused)
	f.publish(sending(5, false), sending(4, true))
	expect(model.StatusEnabled, model.StatusDisabled, model.StatusPaused)
}

func TestChangedNamesWhatMustBeReadAgain(t *testing.T) {
	f := follow(t)
	changes := func(c model.Config, want ...string) {
		t.Helper()
		f.publish(c)
		f.sync()
		<-f.Changes()
		changed := f.Changed()
		got := slices.Concat(slices.Sorted(maps.Keys(changed.Endpoints)), slices.Sorted(maps.Keys(changed.Tenants)))
		if changed.Everything {
			got = append(got, "everything")
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s changed %v, want %v", c.Key(), got, want)
		}
	}
	changes(marker("ours", 4), "everything")
	changes(endpoint("we_a", 2, model.StatusEnabled), "we_a")
	changes(endpoint("we_b", 3, model.StatusEnabled), "we_b")
	changes(endpoint("we_a", 1, model.StatusPending))
	changes(tenant(4, 2), "m")

	_, before := f.Tenant("m")
	changes(endpoint("we_a", 5, model.StatusDeleted), "we_a")
	if before[0].ID != "we_a" || before[1].ID != "we_b" {
		t.Error("a slice changed in the hands of its reader")
	}
}
