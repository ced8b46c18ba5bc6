package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func isMarker(c model.Config) bool { return c.Kind == model.ConfigMarker }

func TestOnlyAFinishedRebuildCompletesTheTopic(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		mustCreate(t, r, "we_1")
		_, err := r.UpdateTenant(t.Context(), "acme", func(t *Tenant) { t.Weight, t.DeliverFrom = 7, 1793610900000 })
		must(t, err)
		update(t, r, mustCreate(t, r, "we_2"), func(e *Endpoint) { e.Status = model.StatusDeleted })
		awaitDrained(t, r)
		want := onTopic(t, cfg)[1:]
		stop()

		cfg.Stream, _ = streamtest.Local(t)
		cutShort := errors.New("cut short")
		_, err = Rebuild(t.Context(), withFault(cfg, func(_ context.Context, records []stream.Record) error {
			if bytes.Contains(records[0].Key, []byte(model.ConfigMarker)) {
				return cutShort
			}
			return nil
		}))
		if got := onTopic(t, cfg); !errors.Is(err, cutShort) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v; half built as %+v, want %+v", err, got, want)
		}
		objects, err := Rebuild(t.Context(), cfg)
		must(t, err)
		if got := onTopic(t, cfg); objects != len(want) || len(got) != objects+1 || !reflect.DeepEqual(got[:objects], want) || !isMarker(got[objects]) {
			t.Fatalf("rebuilt %d as %+v, want %+v and one marker", objects, got, want)
		}
	})
}

func TestOpenFillsANewTopicPageByPage(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		const endpoints = publishBatchRows + 7
		r, stop := start(t, cfg)
		_, err := r.db.write(t.Context(), func(ctx context.Context, tx *transaction) (err error) {
			for i := range endpoints {
				e := draft(fmt.Sprint("we_", i))
				e.Position, e.Revision, e.sealed = int64(i), tx.nextRevision(), []byte("sealed")
				endpointRows.Save(ctx, tx, e)
			}
			return err
		})
		must(t, err)
		_, err = r.UpdateTenant(t.Context(), "acme", func(t *Tenant) { t.Weight = 7 })
		must(t, err)
		stop()
		cfg.Stream, _ = streamtest.Local(t)
		start(t, cfg)
		if got := onTopic(t, cfg); len(got) != endpoints+2 || slices.IndexFunc(got, isMarker) != endpoints+1 {
			t.Fatalf("%d records, with the marker at %d", len(got), slices.IndexFunc(got, isMarker))
		}
	})
}

func TestOpenBuriesWhatACrashLeft(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, stop := start(t, cfg)
		old := newest(t, cfg, mustCreate(t, r, "we_1"))
		update(t, r, "we_1", func(e *Endpoint) { e.Status = model.StatusDeleted })
		awaitDrained(t, r)
		stop()
		must(t, produce(t.Context(), cfg.Stream, cfg.Names.Config, old))
		start(t, cfg)
		if live := onTopic(t, cfg); len(live) != 2 || live[1].Endpoint.Status != model.StatusDeleted {
			t.Fatalf("the topic has %+v", live)
		}
	})
}

// An empty topic with a marker would have nodes route every event to nobody.
func TestRebuildRefusesADatabaseThatWasNeverUsed(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		if _, err := Rebuild(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "no API has ever used it") || len(onTopic(t, cfg)) > 0 {
			t.Fatalf("got %v, and the topic has %+v", err, onTopic(t, cfg))
		}
	})
}
