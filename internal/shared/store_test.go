package shared

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startNode declares some topics, given without the prefix, until stop.
func startNode(t *testing.T, cfg Config, definitions ...string) (b *Store, stop func()) {
	topics := make([]source.Topic, len(definitions))
	for i, text := range definitions {
		must(t, topics[i].UnmarshalText([]byte(cfg.Prefix+text)))
		must(t, cfg.Broker.Ensure(t.Context(), stream.Topic{Name: topics[i].Name, Partitions: 1, Retention: time.Hour}))
	}
	sources, err := source.Open(t.Context(), cfg.Broker, cfg.Prefix, topics, source.Earliest)
	must(t, err)
	node, err := NodeOf(t.Context(), cfg.Broker, sources, Node{})
	must(t, err)
	b, err = Open(t.Context(), cfg)
	must(t, err)
	must(t, b.Declare(t.Context(), Settings{Node: node}))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, errors.Join(<-done, b.Close()))
	})
	t.Cleanup(stop)
	return b, stop
}

func TestATopicIsFollowedUntilItsLastNodeHasGone(t *testing.T) {
	broker, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t)})
	must(t, err)
	t.Cleanup(func() { must(t, broker.Close()) })
	cfg := Config{Broker: broker, Prefix: streamtest.Prefix(t), Round: 100 * time.Millisecond}
	await := func(b *Store, want string) {
		t.Helper()
		for {
			nodes, got := b.Nodes(), ""
			for _, name := range nodes.Sources.Names() {
				got += strings.TrimPrefix(nodes.Sources[name].String(), cfg.Prefix) + " "
			}
			if got == want {
				return
			}
			select {
			case <-nodes.Replaced:
			case <-time.After(time.Minute):
				t.Fatalf("the topics are %q, want %q", got, want)
			}
		}
	}
	_, stopOld := startNode(t, cfg, "a", "b;types=public.*")
	b, stop := startNode(t, cfg, "a:raw")
	await(b, "a:raw b;types=public.* ")
	stopOld()
	await(b, "a:raw ")
	stop()

	later, err := Open(t.Context(), cfg)
	must(t, err)
	defer later.Close()
	await(later, "a:raw ")
	identity, err := broker.Identity(t.Context(), cfg.Prefix+"b")
	must(t, err)
	removed := source.Number(identity, stream.Partition{Topic: cfg.Prefix + "b"})
	if n := later.Nodes(); !n.Withholds(removed, "risk.scored") || n.Withholds(removed, "public.news") || n.Withholds(removed+1, "risk.scored") {
		t.Error("the history of a topic that was removed does not go by its types")
	}
}
