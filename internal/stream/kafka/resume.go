package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/internal/stream"
)

// resumeFetchBytes suits a reader that is far behind, often on one partition.
const resumeFetchBytes = 8 << 20

// Identity implements stream.Stream. It waits out passing faults.
func (s *Stream) Identity(ctx context.Context, topic string) (string, error) {
	for reminded := time.Now(); ; {
		v, err := s.awaitView(ctx, topic, unknownTopicGrace)
		switch {
		case err != nil:
			return "", err
		case v.clusterID == "":
			return "", topicError(topic, errors.New("the broker does not say which cluster it is in"))
		case v.clusterID != redpandaInitializing:
			return fmt.Sprintf("%s/%s/%x", v.clusterID, topic, v.id), nil
		}
		s.remind(&reminded, "waiting for a topic to be available", topic, errors.New("the cluster has no id yet"))
		if err := stream.Sleep(ctx, retryPause); err != nil {
			return "", err
		}
	}
}
