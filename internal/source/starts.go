package source

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"hooklane/internal/stream"
)

// maxStartBytes has room for the offsets of tens of thousands of partitions.
const maxStartBytes = 512 << 10

// StartsTopic returns the name of the topic that holds the choices, and the settings of package shared.
func StartsTopic(prefix string) string { return prefix + "starts" }

// starts is that topic. It has one partition, so that all agree on which record is first.
type starts struct {
	broker stream.Broker
	topic  string
}

// EnsureStarts creates that topic if it is missing.
func EnsureStarts(ctx context.Context, b stream.Broker, prefix string) error {
	return starts{b, StartsTopic(prefix)}.ensure(ctx)
}

func (l starts) ensure(ctx context.Context) error {
	return l.broker.Ensure(ctx, stream.Topic{Name: l.topic, Partitions: 1, ExactPartitions: true, Compact: true, MaxRecordBytes: maxStartBytes})
}

// propose gives each record a key of its own, so that compaction cannot put a later one first.
func (l starts) propose(ctx context.Context, s start) error {
	value, err := json.Marshal(s)
	if err != nil {
		return err
	}
	key := fmt.Appendf(nil, "%d/%s/%s", startVersion, s.Topic, rand.Text())
	return l.broker.Produce(ctx, []stream.Record{{Topic: l.topic, Key: key, Value: value}})
}

// read returns the first choice for each topic.
func (l starts) read(ctx context.Context) (map[string]start, error) {
	ends, err := l.broker.Ends(ctx, l.topic)
	if err != nil {
		return nil, err
	}
	reader, err := l.broker.Follow(ctx, l.topic, stream.AtBeginning)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	first := map[string]start{}
	for next, end := int64(0), ends[stream.Partition{Topic: l.topic}]; next < end; {
		records, err := reader.Poll(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			next = r.Offset + 1
			var s start
			if err := json.Unmarshal(r.Value, &s); err != nil || s.Version != startVersion {
				return nil, fmt.Errorf("%s at offset %d: the record is damaged, or from a newer version", l.topic, r.Offset)
			}
			if _, chosen := first[s.Topic]; !chosen {
				first[s.Topic] = s
			}
		}
	}
	return first, nil
}
