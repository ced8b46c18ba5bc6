package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/kafkatest"
)

func testTrimming(t *testing.T, b *kafkatest.Broker) {
	const topic = "trim.deliveries"
	b.Allow("trim.", kadm.OpCreate, kadm.OpDescribeConfigs, kadm.OpAlterConfigs, kadm.OpRead, kadm.OpWrite)
	s, first := open(t, asUser(b, "plain")), stream.Partition{Topic: topic}
	must(t, s.Ensure(t.Context(), stream.Topic{Name: topic, Partitions: 1})) // as an earlier release made it
	must(t, s.Ensure(t.Context(), stream.Topic{Name: topic, Partitions: 1, Trimmed: true}))
	eventually(t, "smaller segments", func() bool {
		described, err := b.Admin().DescribeTopicConfigs(t.Context(), topic)
		must(t, err)
		return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "segment.bytes" && c.MaybeValue() == "134217728" })
	})
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 5)))
	if err := s.Trim(t.Context(), stream.Offsets{first: 3}); !errors.Is(err, stream.ErrTrimDenied) {
		t.Errorf("without the permission: %v", err)
	}
	b.Allow("trim.", kadm.OpDelete)
	must(t, s.Trim(t.Context(), stream.Offsets{first: 50})) // of a log that has lost its end
	must(t, s.Trim(t.Context(), stream.Offsets{first: 3}))
	wantValues(t, streamtest.Read(t, s, topic, 2), "3", "4")
}

func TestWhatAnotherMemberHasFinishedAndTrimmedIsNoLoss(t *testing.T) {
	t.Parallel()
	set := metrics.NewSet()
	s := open(t, kafka.Config{Metrics: set})
	topic := newTopic(t, s, 1)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 1)))
	m := join(t, s, stream.Group{Name: topic, Topics: []string{topic}})
	wantValues(t, streamtest.Poll(t, m, 1), "0")
	// The member falls behind its group's commit, as one does that was frozen. Records that it has fetched may still come.
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 1, 2)))
	wantValues(t, streamtest.Poll(t, m, 1), "1")
	m.SetPaused(topic)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 2, 3)))
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 3, 10)))
	finished := stream.Offsets{{Topic: topic}: 9}
	must(t, m.Commit(t.Context(), finished))
	must(t, s.Trim(t.Context(), finished))
	m.SetPaused()
	eventually(t, "the last record", func() bool {
		records, err := m.Poll(patient(t))
		must(t, err)
		return records[len(records)-1].Offset == 9
	})
	if skipped, _ := alarms(set); skipped != 0 {
		t.Errorf("%d records count as lost", skipped)
	}
}

func TestByDefaultOnlyHooklanesOwnJSONIsCompressed(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	for start, want := range map[string]kgo.CompressionCodecType{`{"v":1,`: kgo.CodecSnappy, `{"id":1,`: kgo.CodecNone, "\x01": kgo.CodecNone} {
		topic, value := newTopic(t, s, 1), fmt.Append(nil, start, strings.Repeat("shrinks ", 200))
		must(t, s.Produce(t.Context(), []stream.Record{{Topic: topic, Value: value}}))
		stored := foreignClient(t, kgo.ConsumeTopics(topic)).PollRecords(patient(t), 1).Records()[0]
		if got := kgo.CompressionCodecType(stored.Attrs.CompressionType()); got != want || string(stored.Value) != string(value) {
			t.Errorf("%q has codec %d", start, got)
		}
	}
}
