package recorder

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func openKafka(t *testing.T) stream.Broker {
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// newKafkaFixture has a history that takes a timestamp of up to a day ago for plausible.
func newKafkaFixture(t *testing.T) *fixture {
	t.Parallel()
	s, names := openKafka(t), stream.NamesFor(streamtest.Prefix(t))
	must(t, s.Ensure(t.Context(), names.Topics(4, 1<<20)...))
	f := newFixtureOn(t, s, names)
	f.keepHistoryFor(30 * 24 * time.Hour)
	return f
}

func (f *fixture) publishAt(id string, stamp time.Time) {
	value := fmt.Appendf(nil, `{"id":%q,"type":"t","data":1}`, id)
	must(f.t, f.Stream.Produce(f.t.Context(), []stream.Record{{Topic: f.Names.Events, Key: []byte("acme"), Value: value, Time: stamp}}))
}

// stored waits until the recorder has read n records, and returns one of acme's events.
func (f *fixture) stored(n uint64, id string) history.Event {
	f.t.Helper()
	eventually(f.t, "the history", func() bool { return f.Metrics.GetOrCreateCounter("hooklane_history_records_total").Get() >= n })
	tenant, err := f.History.Tenant(f.t.Context(), f.Store.DataKeys, "acme")
	must(f.t, err)
	e, err := tenant.Event(f.t.Context(), id)
	must(f.t, err)
	return e
}

// A replay takes no event for missed that is filed before its window, or before the endpoint was made.
func TestAnEventWithAnOldTimestampIsFiledWhenItWasWritten(t *testing.T) {
	f := newKafkaFixture(t)
	anHourAgo := time.Now().Add(-time.Hour)
	f.publishAt("backlog", anHourAgo)
	background(t, func(ctx context.Context) error { return RunHistory(ctx, f.Config) })
	if e := f.stored(1, "backlog"); e.Filed() != model.MillisOf(anHourAgo) {
		t.Errorf("an event that may have waited for the recorder is filed under %v", e.Filed().Time())
	}

	written := time.Now()
	f.publishAt("backdated", anHourAgo)
	f.publishAt("prompt", written.Add(-time.Second))
	if e := f.stored(3, "backdated"); e.Filed() < model.MillisOf(written) {
		t.Errorf("an event that was written at %v is filed under %v", written, e.Filed().Time())
	}
	if e := f.stored(3, "prompt"); e.Filed() != e.Timestamp() {
		t.Errorf("an event with a plausible timestamp is filed under %v", e.Filed().Time())
	}
}

func TestADeletionErasesNothingOnATopicThatIsMadeAnew(t *testing.T) {
	f := newKafkaFixture(t)
	f.publishAt("ahead", time.Now().Add(50*time.Minute))
	must(t, f.Registry.DeleteTenant(t.Context(), "acme"))

	client, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(t)...))
	must(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopic(t.Context(), f.Names.Events)
	must(t, err)
	eventually(t, "the topic is gone", func() bool {
		response, err := kadm.NewClient(client).ListTopics(t.Context())
		return err == nil && !response.Has(f.Names.Events)
	})
	f.Stream = openKafka(t)
	must(t, f.Stream.Ensure(t.Context(), f.Names.Topics(4, 1<<20)...))

	f.publishAt("next", time.Now())
	background(t, func(ctx context.Context) error { return RunHistory(ctx, f.Config) })
	f.stored(1, "next")
}
