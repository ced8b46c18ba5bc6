package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"hooklane/internal/stream"
)

const (
	// safeReplicas is the fewest copies with which one broker can fail, and
	// writes still reach two.
	safeReplicas = 3
	// newTopicGrace is how long a topic known to exist may take to be ready.
	newTopicGrace = time.Minute
)

// Ensure implements stream.Stream. It changes no topic that exists, waits out
// passing faults, and returns once every partition has a leader. Its error
// covers all the topics, so that an operator can mend them in one go.
func (s *Stream) Ensure(ctx context.Context, topics ...stream.Topic) error {
	admin := kadm.NewClient(s.client)
	errs := make([]error, len(topics))
	for i, t := range topics {
		errs[i] = s.provide(ctx, admin, t)
	}
	for i, t := range topics {
		if errs[i] == nil {
			errs[i] = s.adopt(ctx, admin, t)
		}
	}
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

// provide creates a topic if it is missing, and otherwise checks its copies.
func (s *Stream) provide(ctx context.Context, admin *kadm.Client, t stream.Topic) error {
	cluster, err := persist(ctx, s, func() (kadm.Metadata, error) {
		cluster, err := admin.Metadata(ctx, t.Name)
		if err == nil && len(cluster.Brokers) == 0 { // the first is still starting
			err = kerr.LeaderNotAvailable
		}
		return cluster, err
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("topic %s: this user lacks the Describe permission on it", t.Name)
	} else if err != nil {
		return fmt.Errorf("look for topic %s: %w", t.Name, err)
	}
	replicas := cmp.Or(s.replicas, min(len(cluster.Brokers), safeReplicas))
	if cluster.Topics.Has(t.Name) {
		if have := cluster.Topics[t.Name].Partitions.NumReplicas(); have > 0 && have < replicas {
			few := fmt.Errorf("the replication factor is %d; raise it to %d or more", have, replicas)
			if s.replicas > 0 && !t.Foreign {
				return fmt.Errorf("topic %s: %w", t.Name, few)
			}
			s.doubt(t, few)
		}
		return nil
	}

	with := creationSettings(t, replicas)
	created, err := persist(ctx, s, func() (kadm.CreateTopicResponse, error) {
		return admin.CreateTopic(ctx, t.Partitions, int16(replicas), with, t.Name)
	})
	switch {
	case err == nil:
		s.log.Info("created a topic", "topic", t.Name, "partitions", t.Partitions, "replicas", replicas)
		return nil
	case errors.Is(err, kerr.TopicAlreadyExists): // another process has just made it
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		err = errors.New("this user may not create it")
	case created.ErrMessage != "":
		err = fmt.Errorf("the broker refused to create it (%s)", created.ErrMessage)
	}
	return fmt.Errorf("topic %s does not exist, and %w; create it with --partitions %d --replication-factor %d %s",
		t.Name, err, t.Partitions, replicas, with.arguments())
}

// adopt checks a topic that exists, and learns its limits.
func (s *Stream) adopt(ctx context.Context, admin *kadm.Client, want stream.Topic) error {
	ends, err := s.awaitOffsets(ctx, want.Name, logEnd, newTopicGrace)
	if err != nil {
		return err
	}
	have, err := persist(ctx, s, func() (settings, error) { return describe(ctx, admin, want.Name) })
	switch denied := errors.Is(err, kerr.TopicAuthorizationFailed); {
	case denied && want.Foreign:
		s.log.Warn("not allowed to read a topic's settings", "topic", want.Name)
	case denied:
		return fmt.Errorf("topic %s: this user lacks the DescribeConfigs permission on it", want.Name)
	case err != nil:
		return fmt.Errorf("read the settings of topic %s: %w", want.Name, err)
	}

	faults, doubts := have.review(want)
	if want.Exact && len(ends) != int(want.Partitions) {
		faults = append(faults, fmt.Errorf("has %d partitions, but must have %d; the count cannot change while the topic is in use", len(ends), want.Partitions))
	}
	for _, doubt := range doubts {
		s.doubt(want, doubt)
	}
	for i, fault := range faults {
		faults[i] = fmt.Errorf("topic %s: %w", want.Name, fault)
	}

	l := s.defaultLimit
	if want.MaxRecordBytes > 0 {
		l = limitsFor(want.MaxRecordBytes)
	}
	if most, ok := have.number(maxMessageBytes); ok {
		l.batchBytes = min(l.batchBytes, int(most))
		l.recordBytes = min(l.recordBytes, l.batchBytes-leastFramingBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.placed, l.rebuilt = want.Placed, want.Compact && !want.Placed
	s.limits[want.Name] = l
	return errors.Join(faults...)
}

func (s *Stream) doubt(t stream.Topic, setting error) {
	s.log.Warn("check a topic's settings", "topic", t.Name, "setting", setting.Error())
}

func describe(ctx context.Context, admin *kadm.Client, topic string) (settings, error) {
	all, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	described, err := all.On(topic, func(c *kadm.ResourceConfig) error { return c.Err })
	have := settings{}
	for _, c := range described.Configs {
		have[c.Key] = c.Value
	}
	return have, err
}
