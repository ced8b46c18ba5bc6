package kafka_test

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

type recordedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *recordedLog) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *recordedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *recordedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestEnsureSetsWhatDefaultsWouldBreak(t *testing.T) {
	t.Parallel()
	s, admin := open(t, kafka.Config{}), kadm.NewClient(foreignClient(t))
	names := stream.NamesFor(streamtest.Prefix(t))
	must(t, s.Ensure(t.Context(), names.Topics(1, 1<<20)...))
	for topic, want := range map[string]map[string]string{
		names.Config:     {"cleanup.policy": "compact", "delete.retention.ms": "86400000"},
		names.Deliveries: {"cleanup.policy": "delete", "max.message.bytes": "1118208"},
		names.Replies:    {"retention.ms": "600000"},
	} {
		described, err := admin.DescribeTopicConfigs(t.Context(), topic)
		must(t, err)
		for _, c := range described[0].Configs {
			if want[c.Key] == c.MaybeValue() && c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				delete(want, c.Key)
			}
		}
		if len(want) > 0 {
			t.Errorf("%s lacks %v", topic, want)
		}
	}
}

func TestEnsureReviewsExistingTopics(t *testing.T) {
	t.Parallel()
	log := &recordedLog{}
	s, admin := open(t, kafka.Config{Logger: log.logger()}), kadm.NewClient(foreignClient(t))
	existing := func(setting, value string, want stream.Topic) (string, error) {
		want.Name, want.Partitions = streamtest.Prefix(t)+"topic", 1
		_, err := admin.CreateTopic(t.Context(), 1, 1, map[string]*string{setting: &value}, want.Name)
		must(t, err)
		return want.Name, s.Ensure(t.Context(), want)
	}

	topic, err := existing("cleanup.policy", "compact,delete", stream.Topic{Compact: true})
	wantText(t, err, topic, "cleanup.policy")
	topic, err = existing("max.message.bytes", "5000", stream.Topic{MaxRecordBytes: 50_000})
	wantText(t, err, topic, "max.message.bytes is 5000")

	_, err = existing("retention.ms", "60000", stream.Topic{Retention: time.Hour})
	must(t, err)
	foreign, err := existing("max.message.bytes", "6000", stream.Topic{MaxRecordBytes: 50_000, Foreign: true})
	must(t, err)
	wantText(t, errors.New(log.String()), "retention.ms is 60000", "max.message.bytes is 6000")

	// Batches shrink to fit the platform's topic.
	records := streamtest.Numbered(foreign, 0, 1000)
	for i := range records {
		records[i].Value = []byte(rand.Text())
	}
	must(t, s.Produce(t.Context(), records))
	if err := s.Produce(t.Context(), []stream.Record{{Topic: foreign, Value: make([]byte, 7000)}}); !errors.Is(err, stream.ErrTooLarge) {
		t.Errorf("got %v, want %v", err, stream.ErrTooLarge)
	}
}
