package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func startReplicas(t *testing.T, cfg Config, n int) (replicas []*Registry) {
	for range n {
		r, _ := start(t, cfg)
		replicas = append(replicas, r)
	}
	return replicas
}

func TestReplicasStartTogetherOnAnEmptyDatabase(t *testing.T) {
	cfg := postgresConfig(t)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			r, err := Open(t.Context(), cfg)
			if err != nil {
				return err
			}
			return errors.Join(r.Ready(t.Context()), r.Close())
		})
	}
	must(t, group.Wait())
	r, _ := start(t, cfg)
	var applied, versions int
	must(t, r.db.Reader.QueryRow(`SELECT count(*), count(DISTINCT version_id) FROM hooklane.goose_db_version`).Scan(&applied, &versions))
	if live := onTopic(t, cfg); applied != versions || len(live) != 1 || live[0].Kind != model.ConfigMarker {
		t.Fatalf("%d migrations for %d versions; the topic has %+v", applied, versions, live)
	}
}

func TestLimitsHoldAcrossReplicas(t *testing.T) {
	replicas := startReplicas(t, postgresConfig(t), 3)
	race := func(refusal func(error) bool, want int32, edit func(*Endpoint)) {
		var created atomic.Int32
		var group sync.WaitGroup
		for i := range 2 * DefaultMaxEndpoints {
			e := draft(fmt.Sprint("we_", want, "_", i))
			edit(e)
			group.Go(func() {
				if err := replicas[i%len(replicas)].CreateEndpoint(t.Context(), e); err == nil {
					created.Add(1)
				} else if !refusal(err) {
					t.Error(err)
				}
			})
		}
		if group.Wait(); created.Load() != want {
			t.Errorf("created %d, want %d", created.Load(), want)
		}
	}
	race(is[*TenantFullError], DefaultMaxEndpoints, func(*Endpoint) {})
	race(is[*ExternalIDTakenError], 1, func(e *Endpoint) { e.Tenant, e.ExternalID = "other", "shop" })
}

func TestReplicasPublishEveryRevisionInOrder(t *testing.T) {
	const writers, each = 6, 15
	cfg := postgresConfig(t)
	replicas := startReplicas(t, cfg, 3)
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			for range each {
				saved, err := replicas[i%len(replicas)].UpdateTenant(t.Context(), "acme", func(t *Tenant) { t.Weight++ })
				if err != nil {
					t.Error(err)
				} else if found, err := replicas[0].scanTopic(t.Context()); found.Revision < saved.revision {
					t.Errorf("revision %d was confirmed with the topic at %d: %v", saved.revision, found.Revision, err)
				}
			}
		})
	}
	group.Wait()
	var highest int64
	must(t, stream.ReadToEnd(t.Context(), cfg.Stream, cfg.Names.Config, func(record *stream.Record) error {
		c, _ := model.DecodeConfig(record.Value)
		if c.Revision > highest+1 {
			return fmt.Errorf("revision %d follows %d", c.Revision, highest)
		}
		highest = max(highest, c.Revision)
		return nil
	}))
	eventually(t, "the marker and one revision", func() bool { return len(onTopic(t, cfg)) == 2 })
	if got := newest(t, cfg, "acme").Tenant.Weight; got != writers*each {
		t.Fatalf("%d of %d changes took effect", got, writers*each)
	}
}

func TestStalledReplicasLateWriteIsBuried(t *testing.T) {
	cfg := postgresConfig(t)
	stalled, resume := make(chan struct{}), make(chan struct{})
	slow, _ := start(t, withFault(cfg, func(ctx context.Context, records []stream.Record) error {
		if strings.Contains(string(records[0].Key), "we_1") && records[0].Value != nil {
			close(stalled)
			select {
			case <-resume:
			case <-ctx.Done():
			}
		}
		return nil
	}))
	go slow.CreateEndpoint(t.Context(), draft("we_1")) //nolint:errcheck // whether it waits long enough does not matter
	<-stalled

	other, _ := start(t, cfg)
	update(t, other, "we_1", func(e *Endpoint) { e.Status = model.StatusDeleted })
	awaitDrained(t, other)
	close(resume)
	mustCreate(t, slow, "we_2") // so the late write has landed
	eventually(t, "its tombstone", func() bool {
		return !slices.ContainsFunc(onTopic(t, cfg), func(c model.Config) bool { return c.ID == "we_1" && c.Endpoint.Status != model.StatusDeleted })
	})
	if got := newest(t, cfg, "we_1").Endpoint.Status; got != model.StatusDeleted {
		t.Fatalf("the endpoint came back as %s", got)
	}
}

func mustCreate(t *testing.T, r *Registry, id string) string {
	t.Helper()
	must(t, r.CreateEndpoint(t.Context(), draft(id)))
	return id
}

func TestFrozenReplicaLosesItsLock(t *testing.T) {
	t.Parallel()
	replicas := startReplicas(t, postgresConfig(t), 2)
	// A frozen process runs no timers, so this transaction has no deadline of ours.
	frozen, err := replicas[0].db.Writer.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = frozen.Exec(`UPDATE registry SET revision = 1000`)
	must(t, err)
	eventually(t, "the other replica's change", func() bool { return replicas[1].CreateEndpoint(t.Context(), draft("we_1")) == nil })
	if err := replicas[0].db.Call(t.Context(), func(context.Context) error { return frozen.Commit() }); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("the thawed transaction ended with %v", err)
	}
	if e := update(t, replicas[0], "we_1", func(e *Endpoint) { e.Status = model.StatusPaused }); e.Revision != 2 {
		t.Fatalf("the thawed replica went on at revision %d", e.Revision)
	}
}

func TestReplicasMustShareTheTopic(t *testing.T) {
	cfg := postgresConfig(t)
	start(t, cfg)
	cfg.Names = stream.NamesFor("other.")
	must(t, cfg.Stream.Ensure(t.Context(), cfg.Names.Topics(4, 1<<20)...))
	if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "is mirrored to topic hooklane.config") {
		t.Fatalf("got %v", err)
	}
	_, err := Rebuild(t.Context(), cfg)
	must(t, err)
	start(t, cfg)
}
