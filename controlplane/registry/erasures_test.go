package registry

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// erasedOnTopic writes a record, and returns a func that says whether a node would now take it for the deleted tenant's.
func erasedOnTopic(t *testing.T, cfg Config, topic string, at time.Time) func() bool {
	before, err := cfg.Stream.Ends(t.Context(), topic)
	must(t, err)
	must(t, cfg.Stream.Produce(t.Context(), []stream.Record{{Topic: topic, Key: []byte("acme"), Value: []byte("{}"), Time: at}}))
	after, err := cfg.Stream.Ends(t.Context(), topic)
	must(t, err)
	return func() bool {
		tenant := newest(t, cfg, "acme").Tenant
		for p, offset := range before {
			if after[p] > offset && tenant != nil {
				return tenant.Erasure.Covers(topic, p.Index, offset, model.MillisOf(at))
			}
		}
		return false
	}
}

func TestAnErasureOutlastsChangesAndARebuild(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		old := erasedOnTopic(t, cfg, cfg.Names.Events, time.Now())
		must(t, r.DeleteTenant(t.Context(), "acme"))
		_, err := r.UpdateTenant(t.Context(), "acme", func(t *Tenant) { t.Weight = 2 })
		must(t, err)
		stop()

		cfg.Stream, _ = streamtest.Local(t)
		_, err = Rebuild(t.Context(), cfg)
		must(t, err)
		rebuilt := newest(t, cfg, "acme").Tenant.Erasure
		if !old() || len(rebuilt.Topics[cfg.Names.Events].Offsets) == 0 {
			t.Errorf("after the rebuild, the erasure is %+v", rebuilt)
		}
		if erasedOnTopic(t, cfg, cfg.Names.Events, time.Now().Add(time.Second))() {
			t.Error("a record at the same offset of the new topic is erased")
		}
	})
}

func TestErasuresAreCompletedAfterAnOlderReleaseAndForNewTopics(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		var external atomic.Pointer[[]string]
		external.Store(new([]string))
		cfg.ExternalTopics = func() []string { return *external.Load() }
		r, _ := start(t, cfg)
		deleted, longAgo := time.Now().Add(-time.Minute), time.Now().Add(-time.Hour)
		old, next := erasedOnTopic(t, cfg, cfg.Names.Events, longAgo), erasedOnTopic(t, cfg, cfg.Names.Events, time.Now())
		must(t, r.ready.Exec(t.Context(), `INSERT INTO data_keys (tenant, sealed, deleted_ms) VALUES ('acme', '', $1)`, deleted.UnixMilli()))
		_, err := r.store.DataKeys.Ensure(t.Context(), []string{"acme"})
		must(t, err)
		r.completeErasures(t.Context())
		awaitDrained(t, r)
		if !old() || next() || erasedOnTopic(t, cfg, cfg.Names.Events, longAgo)() {
			t.Errorf("the erasure is %+v", newest(t, cfg, "acme").Tenant)
		}
		if keys, err := r.store.DataKeys.Ensure(t.Context(), []string{"acme"}); err != nil || len(keys["acme"].Erasure.Topics) != 1 {
			t.Errorf("the recorder has %+v, %v", keys["acme"].Erasure, err)
		}

		topic := cfg.Names.Dead // any other will do
		old = erasedOnTopic(t, cfg, topic, longAgo)
		external.Store(&[]string{topic})
		r.completeErasures(t.Context())
		awaitDrained(t, r)
		if !old() || erasedOnTopic(t, cfg, topic, longAgo)() {
			t.Errorf("with a new topic, the erasure is %+v", newest(t, cfg, "acme").Tenant.Erasure)
		}

		settled := newest(t, cfg, "acme").Revision
		if r.completeErasures(t.Context()); newest(t, cfg, "acme").Revision != settled {
			t.Error("a complete erasure was published again")
		}
		must(t, r.ready.Exec(t.Context(), `UPDATE tenants SET erasure_revision = revision - 1`)) // an older API has written the tenant
		r.completeErasures(t.Context())
		if awaitDrained(t, r); newest(t, cfg, "acme").Revision == settled || !old() {
			t.Error("the erasure was not published again")
		}
	})
}

func TestADeletionThatCannotMeasureATopicSaysSo(t *testing.T) {
	cfg := sqliteConfig(t)
	cfg.ExternalTopics = func() []string { return []string{"missing"} }
	r, _ := start(t, cfg)
	old := erasedOnTopic(t, cfg, cfg.Names.Events, time.Now())
	if err := r.DeleteTenant(t.Context(), "acme"); !errors.Is(err, ErrUnpublished) || !old() {
		t.Errorf("got %v, and the erasure %+v", err, newest(t, cfg, "acme").Tenant)
	}
}

// closedTopic is a stream as a process sees it that may not read one topic.
type closedTopic struct {
	stream.Stream
	topic string
}

func (c closedTopic) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	if topic == c.topic {
		return nil, errors.New("not authorized")
	}
	return c.Stream.Ends(ctx, topic)
}

// Otherwise the two would rewrite each other's rows without end, under the lock that every change needs.
func TestAReplicaThatCannotMeasureATopicLeavesCompleteErasuresAlone(t *testing.T) {
	t.Parallel()
	cfg := postgresConfig(t)
	cfg.ExternalTopics = func() []string { return []string{cfg.Names.Dead} }
	able, stop := start(t, cfg)
	must(t, able.DeleteTenant(t.Context(), "complete"))
	stop()

	cfg.Stream = closedTopic{cfg.Stream, cfg.Names.Dead}
	unable, _ := start(t, cfg)
	must(t, unable.ready.Exec(t.Context(), `INSERT INTO data_keys (tenant, sealed, deleted_ms) VALUES ('partial', '', 1)`))
	unable.completeErasures(t.Context())
	left, err := database.Column[string](t.Context(), unable.ready, `SELECT id FROM tenants WHERE erasure_topics <> $1`, topicsHash(unable.eventTopics()))
	if err != nil || len(left) != 1 || left[0] != "partial" {
		t.Errorf("left to a replica that reads every topic: %q, %v", left, err)
	}
}
