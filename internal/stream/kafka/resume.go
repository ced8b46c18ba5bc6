package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

// resumeFetchBytes suits a reader that is far behind, often on one partition.
const resumeFetchBytes = 8 << 20

// Resume implements stream.Broker.
func (s *Stream) Resume(_ context.Context, from stream.Offsets) (stream.Reader, error) {
	r := s.newReader()
	byTopic := map[string]map[int32]kgo.Offset{}
	for p, offset := range from {
		if byTopic[p.Topic] == nil {
			byTopic[p.Topic] = map[int32]kgo.Offset{}
		}
		byTopic[p.Topic][p.Index] = kgo.NewOffset().At(offset)
		if offset > 0 { // else it means the beginning, wherever that is now
			r.positions.set(p, offset)
		}
	}
	if err := r.start(kgo.ConsumePartitions(byTopic), kgo.FetchMaxBytes(resumeFetchBytes), kgo.FetchMaxPartitionBytes(resumeFetchBytes/2)); err != nil {
		return nil, err
	}
	return r, nil
}

// Identity implements stream.Broker. It waits out passing faults.
func (s *Stream) Identity(ctx context.Context, topic string) (string, error) {
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	identity, err := persist(ctx, s, func() (string, error) {
		known, err := ask.RequestWith(ctx, s.client)
		if err != nil {
			return "", err
		} else if len(known.Topics) != 1 || known.ClusterID == nil {
			return "", errors.New("the broker does not say which cluster it is in")
		}
		t := known.Topics[0]
		return fmt.Sprintf("%s/%s/%x", *known.ClusterID, topic, t.TopicID), kerr.ErrorForCode(t.ErrorCode)
	})
	if err != nil {
		return "", fmt.Errorf("topic %s: %w", topic, err)
	}
	return identity, nil
}
