package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

// unknownTopicGrace is how long a broker may take to hear of a new topic.
const unknownTopicGrace = 3 * time.Second

// Ends implements stream.Stream. It waits out passing faults.
func (s *Stream) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	return s.awaitEnds(ctx, topic, unknownTopicGrace)
}

func (s *Stream) awaitEnds(ctx context.Context, topic string, grace time.Duration) (stream.Offsets, error) {
	var unknownSince time.Time
	// After a failure, what is cached may be the cause.
	for cacheAge := metadataAge; s.life.Err() == nil; cacheAge = retryPause / 2 {
		ends, err := s.listEnds(ctx, topic, cacheAge)
		switch {
		case err == nil:
			return ends, nil
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			if unknownSince.IsZero() {
				unknownSince = time.Now()
			} else if time.Since(unknownSince) > grace {
				return nil, missingTopic(topic)
			}
		case ctx.Err() == nil && s.life.Err() == nil && !passing(err):
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		if err := pause(ctx, retryPause); err != nil {
			return nil, err
		}
	}
	return nil, stream.ErrClosed
}

// listEnds asks for high watermarks. The last stable offset would not do: it stays
// behind any open transaction, and so behind what was produced since.
func (s *Stream) listEnds(ctx context.Context, topic string, cacheAge time.Duration) (stream.Offsets, error) {
	const latest = -1
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	known, err := s.client.RequestCachedMetadata(ctx, ask, cacheAge)
	if err != nil {
		return nil, err
	}
	listed := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for _, t := range known.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, err
		}
		for _, p := range t.Partitions {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = p.Partition, latest
			listed.Partitions = append(listed.Partitions, partition)
		}
	}
	if len(listed.Partitions) == 0 {
		return nil, kerr.UnknownTopicOrPartition
	}

	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{listed}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return nil, err
	}
	ends := make(stream.Offsets, len(listed.Partitions))
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, err
			}
			ends[stream.Partition{Topic: topic, Index: p.Partition}] = p.Offset
		}
	}
	return ends, nil
}
