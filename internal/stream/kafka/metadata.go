package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Only Metadata can say that a topic is gone. Brokers answer other requests with
// UNKNOWN_TOPIC_OR_PARTITION or UNKNOWN_TOPIC_ID for a partition that they have yet to
// load. And one broker's Metadata may be behind, so all of them are asked, more than once.

const (
	// unknownTopicGrace is how long a broker may take to hear of a new topic.
	unknownTopicGrace = 3 * time.Second

	// Redpanda starts every cluster id so, and has a stand-in until the cluster has chosen one.
	redpandaPrefix       = "redpanda."
	redpandaInitializing = redpandaPrefix + "initializing"
)

// topicID is zero where the broker gives topics no ids.
type topicID [16]byte

// metadata is what one broker says of its cluster and of one topic.
type metadata struct {
	clusterID     string
	brokers       []kmsg.MetadataResponseBroker // those that are up
	hasController bool                          // the cluster has a controller

	id         topicID
	partitions []kmsg.MetadataResponseTopicPartition
	err        error // about the topic
}

func fetchMetadata(ctx context.Context, broker kmsg.Requestor, topic string) (metadata, error) {
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	answer, err := ask.RequestWith(ctx, broker)
	if err != nil {
		return metadata{}, err
	}
	if len(answer.Brokers) == 0 || len(answer.Topics) != 1 { // the first broker is still starting
		return metadata{}, kerr.BrokerNotAvailable
	}
	t := answer.Topics[0]
	v := metadata{
		brokers: answer.Brokers, hasController: answer.ControllerID >= 0,
		id: t.TopicID, partitions: t.Partitions, err: kerr.ErrorForCode(t.ErrorCode),
	}
	if answer.ClusterID != nil {
		v.clusterID = *answer.ClusterID
	}
	return v, nil
}

// awaitMetadata returns the view of a topic that exists.
func (s *Stream) awaitMetadata(ctx context.Context, topic string, grace time.Duration) (metadata, error) {
	return awaitTopic(ctx, s, topic, grace, func(ctx context.Context) (metadata, error) {
		v, err := fetchMetadata(ctx, s.client, topic)
		return v, cmp.Or(err, v.err)
	})
}

func (v metadata) redpanda() bool { return strings.HasPrefix(v.clusterID, redpandaPrefix) }

func (v metadata) missing() bool { return errors.Is(v.err, kerr.UnknownTopicOrPartition) }

// minReplicas returns the fewest replicas that a partition has, and the fewest that are in sync.
func (v metadata) minReplicas() (replicas, inSync int) {
	replicas, inSync = math.MaxInt, math.MaxInt
	for _, p := range v.partitions {
		replicas, inSync = min(replicas, len(p.Replicas)), min(inSync, len(p.ISR))
	}
	return replicas, inSync
}

// reportsGone reports whether the broker is in a position to know, and says that the
// topic is missing or has another id.
func (v metadata) reportsGone(id topicID) bool {
	replaced := v.err == nil && id != topicID{} && v.id != topicID{} && v.id != id
	return v.hasController && v.clusterID != redpandaInitializing && (v.missing() || replaced)
}

// allReportGone reports whether every broker that is up reports the topic gone.
func (s *Stream) allReportGone(ctx context.Context, topic string, id topicID) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	first, err := fetchMetadata(ctx, s.client, topic)
	if err != nil || !first.reportsGone(id) {
		return false
	}
	for _, broker := range first.brokers {
		v, err := fetchMetadata(ctx, s.client.Broker(int(broker.NodeID)), topic)
		if err != nil || !v.reportsGone(id) {
			return false
		}
	}
	return true
}

// absence times how long a topic has been reported gone without a break.
type absence struct{ since time.Time }

// exceeds takes one more observation, and reports whether the topic must now be taken for gone.
func (a *absence) exceeds(grace time.Duration, missing bool) bool {
	switch {
	case !missing:
		a.since = time.Time{}
	case a.since.IsZero():
		a.since = time.Now()
	}
	return missing && time.Since(a.since) > grace
}

// awaitTopic calls ask until it succeeds, the brokers deny this client access, or the
// topic has been missing for longer than grace. Every other answer means wait.
//
// Each try has a timeout, for a frozen broker that the dialer cannot see, as behind a load
// balancer. It is long and doubles, since it also closes a connection that other calls wait on.
func awaitTopic[T any](
	ctx context.Context, s *Stream, topic string, grace time.Duration, ask func(context.Context) (T, error),
) (none T, _ error) {
	var absent absence
	lastWarning := time.Now()
	for timeout := answerTimeout; s.life.Err() == nil; {
		try, cancel := context.WithTimeout(ctx, timeout)
		answer, err := ask(try)
		if try.Err() != nil {
			timeout *= 2
		}
		cancel()
		switch {
		case err == nil:
			return answer, nil
		case accessDenied(err):
			return none, topicError(topic, err)
		case absent.exceeds(grace, unknownTopic(err) && s.allReportGone(ctx, topic, topicID{})):
			return none, missingTopic(topic)
		}
		s.warnThrottled(&lastWarning, "waiting for a topic to be available", topic, err)
		if err := task.Sleep(ctx, retryPause); err != nil {
			return none, err
		}
	}
	return none, stream.ErrClosed
}

// warnThrottled logs why a call waits, unless it has done so lately.
func (s *Stream) warnThrottled(last *time.Time, message, topic string, cause error) {
	if time.Since(*last) >= warnInterval {
		s.log.Warn(message, "topic", topic, "error", cause)
		*last = time.Now()
	}
}

// Identity implements stream.Stream. It waits out transient faults.
func (s *Stream) Identity(ctx context.Context, topic string) (string, error) {
	v, err := awaitTopic(ctx, s, topic, unknownTopicGrace, func(ctx context.Context) (metadata, error) {
		v, err := fetchMetadata(ctx, s.client, topic)
		if v.clusterID == redpandaInitializing {
			err = errors.New("the cluster has no id yet")
		}
		return v, cmp.Or(v.err, err)
	})
	switch {
	case err != nil:
		return "", err
	case v.clusterID == "":
		return "", topicError(topic, errors.New("the broker does not say which cluster it is in"))
	}
	return fmt.Sprintf("%s/%s/%x", v.clusterID, topic, v.id), nil
}
