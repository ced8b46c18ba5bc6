package registry

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

// startOnBrokers makes new topics.
func startOnBrokers(t *testing.T, cfg Config) (r *Registry, stop func()) {
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t), MaxRecordBytes: 2 << 20})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	cfg.Stream, cfg.Broker, cfg.Names = s, s, stream.NamesFor(streamtest.Prefix(t))
	must(t, s.Ensure(t.Context(), append(cfg.Names.Topics(cfg.Partitions, 1<<20), cfg.Names.RetriesTopic(cfg.Partitions, 1<<20))...))
	if cfg.URL != "" && cfg.Partitions != 4 { // PostgreSQL is tied to its topics
		_, err := Rebuild(t.Context(), cfg)
		must(t, err)
	}
	return start(t, cfg)
}

// onBrokers runs a test on both databases, with endpoints of the tenant acme.
func onBrokers(t *testing.T, endpoints int, test func(*testing.T, *Registry)) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := startOnBrokers(t, cfg)
		for i := range endpoints {
			mustCreate(t, r, fmt.Sprint("we_", i))
		}
		test(t, r)
	})
}

func placeOf(t *testing.T, r *Registry, id string) model.Placement {
	t.Helper()
	e, err := r.Endpoint(t.Context(), tenancy.All(), id)
	must(t, err)
	return r.PlacementOf(&e)
}

// reportMoved is a node's report, as of a revision.
func reportMoved(t *testing.T, r *Registry, id string, revision int64) {
	t.Helper()
	must(t, r.change(t.Context(), func(ctx context.Context, tx *transaction) error {
		return tx.endMove(ctx, &model.Outcome{Kind: model.OutcomeMoved, Endpoint: id, Revision: revision})
	}))
}

func TestAMoveFollowsTheOneBefore(t *testing.T) {
	onBrokers(t, 1, func(t *testing.T, r *Registry) {
		first := placeOf(t, r, "we_0").Partition
		second, third := (first+1)%4, (first+2)%4
		for _, to := range []int32{second, third} {
			_, err := r.Move(t.Context(), tenancy.All(), "we_0", func([]int32, int32) (int32, error) { return to, nil })
			must(t, err)
		}
		expect := func(want model.Placement) int64 {
			t.Helper()
			record := newest(t, r.cfg, "we_0")
			if got := placeOf(t, r, "we_0"); got != want || *record.Endpoint.Placement != want {
				t.Fatalf("got %+v, and %+v on the topic; want %+v", got, record.Endpoint.Placement, want)
			}
			return record.Revision
		}
		duringFirst := expect(model.Placement{Partition: second, Moves: 1, Moving: true, From: first})
		reportMoved(t, r, "we_0", duringFirst)
		reportMoved(t, r, "we_0", duringFirst) // a repeat must not end the next move
		reportMoved(t, r, "we_0", expect(model.Placement{Partition: third, Moves: 2, Moving: true, From: second}))
		expect(model.Placement{Partition: third, Moves: 2})
	})
}

func TestAGrowthMovesOnlyToNewPartitionsThatHaveNodes(t *testing.T) {
	const endpoints = 20
	onBrokers(t, endpoints, func(t *testing.T, r *Registry) {
		must(t, r.Grow(t.Context(), 8, ""))
		for _, count := range []int32{6, 12} {
			if err := r.Grow(t.Context(), count, ""); !is[*PlacementError](err) {
				t.Errorf("growing to %d gave %v", count, err)
			}
		}
		for _, served := range []bool{false, true} {
			_, err := r.StepPlacements(t.Context(), func(int) bool { return served })
			must(t, err)
			p, err := r.Placements(t.Context())
			if must(t, err); (p.Moving > endpoints/4) != served || (p.Jobs == 0) != served || p.Moving > endpoints*3/4 {
				t.Errorf("with nodes %t: %+v", served, p)
			}
		}
		for i := range endpoints {
			id := fmt.Sprint("we_", i)
			if at := placeOf(t, r, id); at.Moving != (at.Partition >= 4) || !at.Moving && at != model.HashedPlacement(id, 4) {
				t.Errorf("%s is at %+v", id, at)
			}
		}
	})
}

func TestARegionHasPartitionsWhileATenantNamesIt(t *testing.T) {
	onBrokers(t, 10, func(t *testing.T, r *Registry) {
		give := func(tenant, region string, want ...string) {
			t.Helper()
			_, err := r.UpdateTenant(t.Context(), tenant, func(t *Tenant) { t.Region = region })
			must(t, err)
			p, err := r.Placements(t.Context())
			if must(t, err); !slices.Equal(p.Homes, want) {
				t.Fatalf("after %s went to %q, the homes are %q; want %q", tenant, region, p.Homes, want)
			}
		}
		give("other", "us", "us", "us", "", "")
		give("acme", "eu", "us", "us", "eu", "eu")
		mustCreate(t, r, "we_10")
		for i := range 11 {
			if at := placeOf(t, r, fmt.Sprint("we_", i)); at.Partition < 2 || i == 10 && at.Moving {
				t.Errorf("endpoint %d is at %+v", i, at)
			}
		}
		_, err := r.UpdateTenant(t.Context(), "acme", func(t *Tenant) { t.RegionOnly = true })
		must(t, err)
		give("third", "asia", "us", "us", "asia", "eu")
		_, err = r.StepPlacements(t.Context(), nil)
		must(t, err)
		if at := placeOf(t, r, "we_10"); at.Partition != 3 {
			t.Errorf("a held tenant's endpoint has stayed at %+v", at)
		}
		must(t, r.DeleteTenant(t.Context(), "third"))
		give("other", "", "", "", "", "eu")

		// This is how an earlier release ends each change.
		if r.db.Exec(t.Context(), `UPDATE registry SET revision = revision + 1`) == nil {
			t.Error("a release that knows no regions can still publish tenants")
		}
	})
}

func TestAGrowthKeepsTheRegionsShares(t *testing.T) {
	onBrokers(t, 0, func(t *testing.T, r *Registry) {
		for _, region := range []string{"eu", "us"} {
			_, err := r.UpdateTenant(t.Context(), region, func(t *Tenant) { t.Region = region })
			must(t, err)
		}
		must(t, r.Grow(t.Context(), 6, ""))
		p, err := r.Placements(t.Context())
		if must(t, err); len(p.Homes.PartitionsFor("eu")) != 3 || len(p.Homes.PartitionsFor("us")) != 3 {
			t.Errorf("the homes are %q", p.Homes)
		}
	})
}

func TestNewTopicsKeepThePlacementsUnlessTheyHaveFewerPartitions(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := startOnBrokers(t, cfg)
		mustCreate(t, r, "we_0")
		to := (placeOf(t, r, "we_0").Partition + 1) % 4
		_, err := r.Move(t.Context(), tenancy.All(), "we_0", func([]int32, int32) (int32, error) { return to, nil })
		must(t, err)
		moved := placeOf(t, r, "we_0")
		for _, cfg.Partitions = range []int32{8, 2} {
			stop()
			r, stop = startOnBrokers(t, cfg)
			want := map[int32]model.Placement{8: moved, 2: model.HashedPlacement("we_0", 2)}[cfg.Partitions]
			p, err := r.Placements(t.Context())
			if must(t, err); placeOf(t, r, "we_0") != want || len(p.Homes) != int(cfg.Partitions) {
				t.Errorf("on %d partitions: %+v, and the endpoint is at %+v", cfg.Partitions, p, placeOf(t, r, "we_0"))
			}
		}
	})
}

func TestADeletedEndpointLeavesTheTopicInTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		for _, id := range []string{"we_old", "we_recent"} {
			mustCreate(t, r, id)
			update(t, r, id, func(e *Endpoint) { e.Status = model.StatusDeleted })
		}
		mustCreate(t, r, "we_live")
		awaitDrained(t, r)
		must(t, r.db.Exec(t.Context(), `UPDATE endpoints SET updated_ms = $1 WHERE id <> 'we_recent'`, now().Add(-keepDeleted-time.Hour)))
		r.tidyTopic(t.Context())
		stop()
		start(t, cfg) // which must not bring it back
		var left []string
		for _, c := range onTopic(t, cfg) {
			if c.Kind == model.ConfigEndpoint {
				left = append(left, c.ID)
			}
		}
		if !slices.Equal(left, []string{"we_recent", "we_live"}) {
			t.Errorf("the topic has %v", left)
		}
	})
}
