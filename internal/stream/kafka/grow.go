package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Grow implements stream.Broker.
func (s *Stream) Grow(ctx context.Context, topic string, partitions int32) error {
	for asked := false; ; asked = true {
		ends, err := s.Ends(ctx, topic)
		if err != nil || len(ends) >= int(partitions) {
			return err
		}
		if !asked {
			err = s.addPartitions(ctx, topic, partitions)
		}
		if err := cmp.Or(err, task.Sleep(ctx, retryPause)); err != nil {
			return err
		}
	}
}

func (s *Stream) addPartitions(ctx context.Context, topic string, partitions int32) error {
	answers, err := kadm.NewClient(s.client).UpdatePartitions(ctx, int(partitions), topic)
	answer := answers[topic]
	if err = cmp.Or(err, answer.Err); err == nil {
		return nil
	}
	if ends, _ := s.Ends(ctx, topic); len(ends) >= int(partitions) { // another process was first
		return nil
	}
	if forbidden(err) {
		return fmt.Errorf("topic %s: this user lacks the Alter permission on it", topic)
	}
	return fmt.Errorf("add partitions to topic %s: %w", topic, withBrokerMessage(err, answer.ErrMessage))
}

// awaitPartitions returns once the client knows the partitions that the records are pinned to, which may be new.
// Otherwise it could fail one record, learn of its partition, and write the next.
func (s *Stream) awaitPartitions(ctx context.Context, records []stream.Record) error {
	var known stream.Partition
	lastWarning := time.Now()
	for i := range records {
		p := records[i].TopicPartition()
		if !records[i].Pinned || p.Topic == known.Topic && p.Index <= known.Index {
			continue
		}
		for client := s.retrier.client(s); isOutdated(client, p); client = s.retrier.client(s) {
			client.ForceMetadataRefresh()
			s.warnThrottled(&lastWarning, "waiting for a new partition", p.Topic, fmt.Errorf("it has no partition %d", p.Index))
			if err := cmp.Or(task.Sleep(ctx, retryPause), context.Cause(s.life)); err != nil {
				return err
			}
		}
		known = p
	}
	return nil
}

// isOutdated is false for a client that has yet to load the topic, since that does so before it writes.
func isOutdated(client *kgo.Client, p stream.Partition) bool {
	knows := func(index int32) bool {
		leader, _, err := client.PartitionLeader(p.Topic, index)
		return leader >= 0 || err != nil
	}
	return !knows(p.Index) && knows(0)
}
