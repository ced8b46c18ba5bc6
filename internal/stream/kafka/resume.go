package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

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
	var err error
	if r.client, err = s.newClient(s.consumerOptions(), []kgo.Opt{kgo.ConsumePartitions(byTopic)}); err != nil {
		return nil, err
	}
	return r, nil
}

// Identity implements stream.Broker. It waits out passing faults.
func (s *Stream) Identity(ctx context.Context, topic string) (string, error) {
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	for s.life.Err() == nil {
		known, err := ask.RequestWith(ctx, s.client)
		if err == nil && (len(known.Topics) != 1 || known.ClusterID == nil) {
			return "", fmt.Errorf("topic %s: the broker does not say which cluster it is in", topic)
		} else if err == nil {
			err = kerr.ErrorForCode(known.Topics[0].ErrorCode)
		}
		if err == nil {
			return fmt.Sprintf("%s/%s/%x", *known.ClusterID, topic, known.Topics[0].TopicID), nil
		} else if ctx.Err() == nil && !passing(err) {
			return "", fmt.Errorf("topic %s: %w", topic, translate(err))
		}
		if err := pause(ctx, retryPause); err != nil {
			return "", err
		}
	}
	return "", stream.ErrClosed
}
