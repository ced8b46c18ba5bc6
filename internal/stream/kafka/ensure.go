package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"hooklane/internal/stream"
)

const (
	maxReplicas = 3
	// newTopicGrace is how long a topic known to exist may take to be ready.
	newTopicGrace = time.Minute
)

// Ensure implements stream.Stream. It changes no topic that exists, and returns
// once every partition has a leader.
func (s *Stream) Ensure(ctx context.Context, topics ...stream.Topic) error {
	if len(topics) == 0 {
		return nil
	}
	admin := kadm.NewClient(s.client)
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	cluster, err := admin.Metadata(ctx, names...)
	if err != nil {
		return fmt.Errorf("list topics: %w", translate(err))
	}
	replicas := min(len(cluster.Brokers), maxReplicas)
	for _, t := range topics {
		if cluster.Topics.Has(t.Name) {
			continue
		}
		created, err := admin.CreateTopic(ctx, t.Partitions, int16(replicas), creationSettings(t, replicas), t.Name)
		// Another process may have just made it.
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w %s", t.Name, err, created.ErrMessage)
		}
	}
	var errs []error
	for _, t := range topics {
		errs = append(errs, s.adopt(ctx, admin, t))
	}
	return errors.Join(errs...)
}

// adopt checks a topic that exists, and learns its limits.
func (s *Stream) adopt(ctx context.Context, admin *kadm.Client, want stream.Topic) error {
	ends, err := s.awaitEnds(ctx, want.Name, newTopicGrace)
	if err != nil {
		return err
	}
	have, err := describe(ctx, admin, want.Name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) && want.Foreign {
		s.log.Warn("not allowed to read a topic's settings", "topic", want.Name)
	} else if err != nil {
		return fmt.Errorf("read the settings of topic %s: %w", want.Name, err)
	}

	faults, doubts := have.review(want)
	if want.Foreign {
		faults, doubts = nil, append(faults, doubts...)
	}
	if want.Exact && len(ends) != int(want.Partitions) {
		faults = append(faults, fmt.Errorf("has %d partitions, but must have %d", len(ends), want.Partitions))
	}
	for _, doubt := range doubts {
		s.log.Warn("check a topic's settings", "topic", want.Name, "setting", doubt.Error())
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
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.placed = want.Placed
	s.limits[want.Name] = l
	return errors.Join(faults...)
}

// describe waits for a broker that has yet to hear of a new topic.
func describe(ctx context.Context, admin *kadm.Client, topic string) (settings, error) {
	ctx, cancel := context.WithTimeout(ctx, newTopicGrace)
	defer cancel()
	for {
		all, err := admin.DescribeTopicConfigs(ctx, topic)
		if denied, ok := errors.AsType[*kadm.AuthError](err); ok {
			return nil, denied.Err
		} else if err != nil {
			return nil, err
		}
		described, err := all.On(topic, func(c *kadm.ResourceConfig) error { return c.Err })
		if kerr.IsRetriable(err) && pause(ctx, retryPause) == nil {
			continue
		}
		have := settings{}
		for _, c := range described.Configs {
			have[c.Key] = c.Value
		}
		return have, err
	}
}
