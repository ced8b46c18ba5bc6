package catalog_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// remade is a local stream whose topic can seem to be recreated.
type remade struct {
	stream.Stream
	renamed, emptied atomic.Bool
}

func (r *remade) Identity(context.Context, string) (string, error) {
	if r.renamed.Load() {
		return "second", nil
	}
	return "first", nil
}

func (r *remade) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	if r.emptied.Load() {
		return stream.Offsets{}, nil
	}
	return r.Stream.Ends(ctx, topic)
}

func followRemade(t *testing.T, markedFor string) (*follower, *remade) {
	s, names := streamtest.Local(t)
	broker := &remade{Stream: s}
	cfg := catalog.Config{Stream: broker, Topic: names.Config, MasterKeys: []string{"ours"}}
	f := startFollower(t, cfg)
	m := marker("ours", 4)
	m.Marker.Topic = markedFor
	f.publish(m)
	<-f.Changes()
	return f, broker
}

func (f *follower) expectNoSync() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := f.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
		f.t.Fatalf("Sync returned %v", err)
	}
}

func TestAMarkerForAnotherTopicIsVoid(t *testing.T) {
	f, _ := followRemade(t, "the one before")
	f.expectNoSync()
}

func TestNothingIsAppliedFromATopicMadeAnew(t *testing.T) {
	f, broker := followRemade(t, "first")
	f.sync()
	broker.renamed.Store(true)
	f.publish(endpoint("we_a", 1, model.StatusEnabled))
	f.expectNoSync()
	if err := f.task.Wait(); err == nil || !strings.Contains(err.Error(), "made anew") {
		t.Fatalf("Run returned %v", err)
	}
}

// Not every broker gives topics ids.
func TestSyncRefusesATopicThatGotShorter(t *testing.T) {
	f, broker := followRemade(t, "first")
	broker.emptied.Store(true)
	for _, err := range []error{f.Sync(catalogtest.Context(t)), f.task.Wait()} {
		if err == nil || !strings.Contains(err.Error(), "has lost records") {
			t.Errorf("got %v", err)
		}
	}
}
