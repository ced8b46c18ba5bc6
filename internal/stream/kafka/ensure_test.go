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
	must(t, s.Ensure(t.Context(), append(names.Topics(1, 1<<20), names.RetriesTopic(1, 1<<20))...))
	for topic, want := range map[string]map[string]string{
		names.Config:     {"cleanup.policy": "compact", "delete.retention.ms": "86400000"},
		names.Deliveries: {"cleanup.policy": "delete", "max.message.bytes": "1118208"},
		names.Retries:    {"cleanup.policy": "compact", "delete.retention.ms": "86400000", "segment.bytes": "33554432", "segment.ms": "600000"},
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

	topic, err = existing("delete.retention.ms", "3600000", stream.Topic{Compact: true})
	wantText(t, err, topic, "delete.retention.ms is 3600000; raise it to 86400000")
	topic, err = existing("retention.ms", "60000", stream.Topic{Retention: time.Hour, MinRetention: time.Minute})
	wantText(t, err, topic, "retention.ms is 60000, but must be more than the retry window")
	topic, err = existing("cleanup.policy", "compact", stream.Topic{External: true, Written: true})
	wantText(t, err, topic, "must be delete")

	for _, c := range []struct {
		setting, value string
		want           stream.Topic
		warning        string
	}{
		{"retention.ms", "60000", stream.Topic{Retention: time.Hour, MinRetention: time.Second}, "retention.ms is 60000"},
		{"retention.ms", "-1", stream.Topic{Retention: time.Hour, MinRetention: time.Minute}, ""},
		{"retention.bytes", "5000000", stream.Topic{}, "retention.bytes is 5000000"},
		{"unclean.leader.election.enable", "true", stream.Topic{}, "a failover can lose"},
		{"cleanup.policy", "compact", stream.Topic{External: true}, "must be delete"},
		{"cleanup.policy", "compact", stream.Topic{Compact: true}, "min.compaction.lag.ms is 0"},
		{"cleanup.policy", "compact", stream.Topic{Compact: true, FastCompaction: true}, "segment.bytes is"},
	} {
		_, err = existing(c.setting, c.value, c.want)
		must(t, err)
		wantText(t, errors.New(log.String()), c.warning)
	}
	foreign, err := existing("max.message.bytes", "6000", stream.Topic{MaxRecordBytes: 50_000, External: true})
	must(t, err)
	wantText(t, errors.New(log.String()), "max.message.bytes is 6000")

	// Batches shrink to fit the platform's topic.
	records := streamtest.Numbered(foreign, 0, 1000)
	for i := range records {
		records[i].Value = []byte(rand.Text())
	}
	must(t, s.Produce(t.Context(), records))
	err = s.Produce(t.Context(), []stream.Record{{Topic: foreign, Value: []byte("fits")}, {Topic: foreign, Value: make([]byte, 7000)}})
	if !errors.Is(err, stream.ErrTooLarge) {
		t.Errorf("got %v, want %v", err, stream.ErrTooLarge)
	}
	must(t, s.Produce(t.Context(), []stream.Record{{Topic: foreign, Value: make([]byte, 6000-256)}}))
	ends, err := s.Ends(t.Context(), foreign)
	must(t, err)
	if got := ends[stream.Partition{Topic: foreign}]; got != 1001 {
		t.Errorf("the topic has %d records, so part of the refused call was written", got)
	}
}

func TestEnsureKeepsToTheReplicationFactor(t *testing.T) {
	t.Parallel()
	existing, missing := streamtest.Prefix(t)+"existing", streamtest.Prefix(t)+"missing"
	must(t, open(t, kafka.Config{Replicas: 1}).Ensure(t.Context(), stream.Topic{Name: existing, Partitions: 1}))
	err := open(t, kafka.Config{Replicas: 99}).Ensure(t.Context(), stream.Topic{Name: existing}, stream.Topic{Name: missing, Partitions: 1})
	wantText(t, err, existing+": the replication factor is 1; raise it to 99",
		missing+" does not exist, and the broker refused", "--replication-factor 99", "min.insync.replicas=2")
}
