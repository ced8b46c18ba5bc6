package kafka_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	streamtest.Brokers(t)
	streamtest.Run(t, func(t *testing.T) stream.Stream { return open(t, kafka.Config{}) })
}

func BenchmarkProduceAndConsume(b *testing.B) { streamtest.Bench(b, open(b, kafka.Config{})) }

func open(t testing.TB, c kafka.Config) *kafka.Stream {
	t.Helper()
	if c.Brokers == nil {
		c.Brokers = streamtest.Brokers(t)
	}
	s, err := kafka.Open(t.Context(), c)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func newTopic(t *testing.T, s stream.Stream, partitions int32) string {
	t.Helper()
	topic := streamtest.Prefix(t) + "topic"
	must(t, s.Ensure(t.Context(), stream.Topic{Name: topic, Partitions: partitions, Retention: time.Hour}))
	return topic
}

func join(t *testing.T, s stream.Stream, group stream.Group) stream.Member {
	t.Helper()
	m, err := s.Join(t.Context(), group)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// foreignClient stands for the platform's own producers and tools.
func foreignClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(streamtest.Brokers(t)...))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValues(t *testing.T, records []stream.Record, want ...string) {
	t.Helper()
	if got := streamtest.Values(records); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
