package kafka_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestPlacedRecordsLearnTheirOffsetsAndCanBeResumed(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := stream.NamesFor(streamtest.Prefix(t)).RetriesTopic(3, 1000)
	must(t, s.Ensure(t.Context(), topic))
	records := streamtest.Numbered(topic.Name, 0, 12)
	for i := range records {
		records[i].Pinned, records[i].Partition = true, int32(i%3)
	}
	must(t, s.Produce(t.Context(), records[:5]))
	must(t, s.Produce(t.Context(), records[5:]))
	for i, r := range records {
		if r.Offset != int64(i/3) {
			t.Errorf("record %d was given offset %d", i, r.Offset)
		}
	}

	for from, want := range map[int][]string{2: {"2", "5", "8", "11"}, 7: {"7", "10"}} {
		r, err := s.ResumeAt(t.Context(), stream.Offsets{{Topic: topic.Name, Index: records[from].Partition}: records[from].Offset}.Positions())
		must(t, err)
		wantValues(t, streamtest.Poll(t, r, len(want)), want...)
		must(t, r.Close())
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second) // it waits, since the topic may be growing
	defer cancel()
	if err := s.Produce(ctx, []stream.Record{{Topic: topic.Name, Key: []byte("k"), Pinned: true, Partition: 3}}); err == nil {
		t.Error("a record was taken for a partition that does not exist")
	}
}

func TestATopicThatIsMadeAnew(t *testing.T) {
	t.Parallel()
	s, admin := open(t, kafka.Config{}), kadm.NewClient(foreignClient(t))
	topic := stream.Topic{Name: streamtest.Prefix(t) + "config", Partitions: 1, Compact: true}
	identity := func(s stream.Broker) string {
		identity, err := s.Identity(patient(t), topic.Name)
		must(t, err)
		return identity
	}
	must(t, s.Ensure(t.Context(), topic))
	before, other := identity(s), open(t, kafka.Config{})
	if got := identity(other); got != before {
		t.Errorf("one topic is both %s and %s", before, got)
	}
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic.Name, 0, 5)))
	r, err := s.Follow(t.Context(), topic.Name, stream.AtBeginning)
	must(t, err)
	defer r.Close()
	streamtest.Poll(t, r, 5)

	_, err = admin.DeleteTopic(t.Context(), topic.Name)
	must(t, err)
	eventually(t, "the topic is gone", func() bool { _, err := other.Ends(t.Context(), topic.Name); return err != nil })
	must(t, other.Ensure(t.Context(), topic))
	if identity(s) == before {
		t.Error("the new topic has the old one's identity")
	}
	_, err = r.Poll(patient(t))
	wantText(t, err, topic.Name+" was deleted")

	wantText(t, s.Produce(patient(t), streamtest.Numbered(topic.Name, 5, 6)), topic.Name+" was deleted")
	must(t, s.Produce(patient(t), streamtest.Numbered(topic.Name, 6, 7)))
	wantValues(t, streamtest.Read(t, s, topic.Name, 1), "6")
}

func TestOffsetsAt(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := streamtest.Prefix(t) + "topic"
	must(t, s.Ensure(t.Context(), stream.Topic{Name: topic, Partitions: 2}))
	noon := time.Now().Truncate(time.Second).Add(-time.Hour)
	records := streamtest.Numbered(topic, 0, 3)
	for i := range records {
		records[i].Pinned = true
		records[i].Time = noon.Add(time.Duration(i) * time.Minute)
	}
	must(t, s.Produce(t.Context(), records))
	for when, first := range map[time.Time]int64{
		{}: 0, time.UnixMilli(-1): 0, noon: 0, noon.Add(time.Millisecond): 1, noon.Add(2 * time.Minute): 2, noon.Add(3 * time.Minute): 3,
	} {
		got, err := s.OffsetsAt(t.Context(), topic, when)
		must(t, err)
		if want := (stream.Offsets{{Topic: topic}: first, {Topic: topic, Index: 1}: 0}); !maps.Equal(got, want) {
			t.Errorf("at %v: got %v, want %v", when, got, want)
		}
	}
}

func TestCommittedHasOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic, other := newTopic(t, s, 3), newTopic(t, s, 1)
	check := func(want stream.Offsets) {
		t.Helper()
		got, err := s.Committed(patient(t), topic, topic)
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	}
	check(nil)
	m := join(t, s, stream.Group{Name: topic, Topics: []string{topic, other}})
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 30)))
	streamtest.Poll(t, m, 30)
	want := stream.Offsets{{Topic: topic}: 0, {Topic: topic, Index: 2}: 3}
	must(t, errors.Join(m.Commit(t.Context(), want), m.Commit(t.Context(), stream.Offsets{{Topic: other}: 0})))
	check(want)
}

func TestProduceUsesTheChosenCodec(t *testing.T) {
	t.Parallel()
	value := bytes.Repeat([]byte("shrinks a lot "), 1000)
	for name, want := range map[string]kgo.CompressionCodecType{
		"": kgo.CodecNone, "none": kgo.CodecNone, "snappy": kgo.CodecSnappy, "lz4": kgo.CodecLz4, "zstd": kgo.CodecZstd,
	} {
		s := open(t, kafka.Config{Compression: name})
		topic := newTopic(t, s, 1)
		must(t, s.Produce(t.Context(), []stream.Record{{Topic: topic, Value: value}}))
		var fetches kgo.Fetches
		for stored := foreignClient(t, kgo.ConsumeTopics(topic)); fetches.NumRecords() == 0; {
			fetches = stored.PollFetches(patient(t))
			must(t, fetches.Err())
		}
		if r := fetches.Records()[0]; r.Attrs.CompressionType() != uint8(want) || !bytes.Equal(r.Value, value) {
			t.Errorf("%q wrote %d bytes with codec %d", name, len(r.Value), r.Attrs.CompressionType())
		}
	}
	_, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t), Compression: "brotli"})
	wantText(t, err, `not "brotli"`)
}
