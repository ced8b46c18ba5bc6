package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
)

// cluster is a run's share of the brokers: whatever is named with its prefix.
type cluster struct {
	brokers []string
	prefix  string
	names   stream.Names
	stream  stream.Stream
}

func openCluster(ctx context.Context, brokers []string, prefix string) (*cluster, error) {
	s, err := kafka.Open(ctx, kafka.Config{Brokers: brokers})
	if err != nil {
		return nil, err
	}
	return &cluster{brokers: brokers, prefix: prefix, names: stream.NamesFor(prefix), stream: s}, nil
}

// nodeGroups are the consumer groups that deliveries depend on.
func (c *cluster) nodeGroups() []string { return []string{c.names.IntakeGroup, c.names.DispatchGroup} }

func (c *cluster) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if err := errors.Join(c.stream.Close(), c.deleteTopics(ctx)); err != nil {
		return fmt.Errorf("remove the topics %s*: %w", c.prefix, err)
	}
	return nil
}

// deleteTopics leaves the groups to the broker, which drops them once they have
// neither members nor topics.
func (c *cluster) deleteTopics(ctx context.Context) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(c.brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	ours := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, c.prefix) })
	deleted, err := admin.DeleteTopics(ctx, ours...)
	return errors.Join(err, deleted.Error())
}

// FollowNewTopic makes a topic that goes with the run's others, and reads it. It needs brokers.
func (r *Rig) FollowNewTopic(ctx context.Context, name string) (topic string, _ stream.Reader, _ error) {
	const maxRecordBytes = 2 << 20
	topic = r.cluster.prefix + name
	wanted := stream.Topic{Name: topic, Partitions: int32(r.config.Partitions), Retention: time.Hour, MaxRecordBytes: maxRecordBytes}
	if err := r.cluster.stream.Ensure(ctx, wanted); err != nil {
		return "", nil, err
	}
	reader, err := r.cluster.stream.Follow(ctx, topic, stream.AtBeginning)
	return topic, reader, err
}
