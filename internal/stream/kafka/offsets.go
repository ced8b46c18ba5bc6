package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

// What to ask for in place of a time.
const (
	// logEnd is the high watermark. The last stable offset would not do: it stays
	// behind any open transaction, and so behind what was produced since.
	logEnd   = -1
	logStart = -2
)

// Ends implements stream.Stream. It waits out transient faults.
func (s *Stream) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	return s.awaitOffsets(ctx, topic, logEnd, unknownTopicGrace)
}

// OffsetsAt implements stream.Broker. It waits out transient faults.
func (s *Stream) OffsetsAt(ctx context.Context, topic string, t time.Time) (stream.Offsets, error) {
	// The ends come first, or they could lie past a record that arrived between the two.
	offsets, err := s.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	found, err := s.awaitOffsets(ctx, topic, max(t.UnixMilli(), 0), unknownTopicGrace)
	if err != nil {
		return nil, err
	}
	for p, offset := range found {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, nil
}

// Committed implements stream.Stream. It waits out transient faults.
func (s *Stream) Committed(ctx context.Context, group, topic string) (stream.Offsets, error) {
	commits, err := s.commits(ctx, group, topic)
	offsets := stream.Offsets{}
	for index, committed := range commits {
		if committed.At >= 0 {
			offsets[stream.Partition{Topic: topic, Index: index}] = committed.At
		}
	}
	return offsets, err
}

func (s *Stream) commits(ctx context.Context, group, topic string) (map[int32]kadm.OffsetResponse, error) {
	all, err := awaitTopic(ctx, s, topic, unknownTopicGrace, func(ctx context.Context) (kadm.OffsetResponses, error) {
		all, err := kadm.NewClient(s.client).FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil, nil
		}
		return all, cmp.Or(err, all.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return all[topic], nil
}

func (s *Stream) awaitOffsets(ctx context.Context, topic string, atMillis int64, grace time.Duration) (stream.Offsets, error) {
	cacheAge := metadataAge
	return awaitTopic(ctx, s, topic, grace, func(ctx context.Context) (stream.Offsets, error) {
		offsets, err := s.listOffsets(ctx, topic, atMillis, cacheAge)
		cacheAge = retryPause / 2 // after a failure, what is cached may be the cause
		return offsets, err
	})
}

func (s *Stream) listOffsets(
	ctx context.Context, topic string, atMillis int64, cacheAge time.Duration,
) (stream.Offsets, error) {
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
			partition.Partition, partition.Timestamp = p.Partition, atMillis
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
	offsets := make(stream.Offsets, len(listed.Partitions))
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, err
			}
			offsets[stream.Partition{Topic: topic, Index: p.Partition}] = p.Offset
		}
	}
	if len(offsets) < len(listed.Partitions) { // a caller would take the others for empty
		return nil, kerr.LeaderNotAvailable
	}
	return offsets, nil
}

// Starts implements stream.Stream. It waits out transient faults.
func (s *Stream) Starts(ctx context.Context, topic string) (stream.Offsets, error) {
	return s.awaitOffsets(ctx, topic, logStart, unknownTopicGrace)
}
