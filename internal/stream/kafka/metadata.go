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

// view is what one broker says of its cluster and of one topic.
type view struct {
	clusterID  string
	brokers    []kmsg.MetadataResponseBroker // those that are up
	controlled bool                          // the cluster has a controller

	id         topicID
	partitions []kmsg.MetadataResponseTopicPartition
	err        error // about the topic
}

func lookUp(ctx context.Context, broker kmsg.Requestor, topic string) (view, error) {
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	answer, err := ask.RequestWith(ctx, broker)
	if err != nil {
		return view{}, err
	}
	if len(answer.Brokers) == 0 || len(answer.Topics) != 1 { // the first broker is still starting
		return view{}, kerr.BrokerNotAvailable
	}
	t := answer.Topics[0]
	v := view{
		brokers: answer.Brokers, controlled: answer.ControllerID >= 0,
		id: t.TopicID, partitions: t.Partitions, err: kerr.ErrorForCode(t.ErrorCode),
	}
	if answer.ClusterID != nil {
		v.clusterID = *answer.ClusterID
	}
	return v, nil
}

// awaitView returns the view of a topic that exists.
func (s *Stream) awaitView(ctx context.Context, topic string, grace time.Duration) (view, error) {
	return awaitTopic(ctx, s, topic, grace, func(ctx context.Context) (view, error) {
		v, err := lookUp(ctx, s.client, topic)
		return v, cmp.Or(err, v.err)
	})
}

func (v view) redpanda() bool { return strings.HasPrefix(v.clusterID, redpandaPrefix) }

func (v view) missing() bool { return errors.Is(v.err, kerr.UnknownTopicOrPartition) }

// fewestCopies returns the fewest replicas that a partition has, and the fewest that are in sync.
func (v view) fewestCopies() (replicas, inSync int) {
	replicas, inSync = math.MaxInt, math.MaxInt
	for _, p := range v.partitions {
		replicas, inSync = min(replicas, len(p.Replicas)), min(inSync, len(p.ISR))
	}
	return replicas, inSync
}

// denies reports whether the broker is in a position to know, and says that the
// topic is missing or has another id.
func (v view) denies(id topicID) bool {
	replaced := v.err == nil && id != topicID{} && v.id != topicID{} && v.id != id
	return v.controlled && v.clusterID != redpandaInitializing && (v.missing() || replaced)
}

// allDeny reports whether every broker that is up denies the topic.
func (s *Stream) allDeny(ctx context.Context, topic string, id topicID) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	first, err := lookUp(ctx, s.client, topic)
	if err != nil || !first.denies(id) {
		return false
	}
	for _, broker := range first.brokers {
		v, err := lookUp(ctx, s.client.Broker(int(broker.NodeID)), topic)
		if err != nil || !v.denies(id) {
			return false
		}
	}
	return true
}

// absence times how long a topic has been denied without a break.
type absence struct{ since time.Time }

// outlasts takes one more finding, and reports whether the topic must now be taken for gone.
func (a *absence) outlasts(grace time.Duration, denied bool) bool {
	switch {
	case !denied:
		a.since = time.Time{}
	case a.since.IsZero():
		a.since = time.Now()
	}
	return denied && time.Since(a.since) > grace
}

// awaitTopic calls ask until it succeeds, the brokers shut this client out, or the
// topic has been missing for longer than grace. Every other answer means wait.
//
// Each try has a timeout, for a frozen broker that the dialer cannot see, as behind a load
// balancer. It is long and doubles, since it also closes a connection that other calls wait on.
func awaitTopic[T any](
	ctx context.Context, s *Stream, topic string, grace time.Duration, ask func(context.Context) (T, error),
) (none T, _ error) {
	var absent absence
	reminded := time.Now()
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
		case shutOut(err):
			return none, topicError(topic, err)
		case absent.outlasts(grace, unknownTopic(err) && s.allDeny(ctx, topic, topicID{})):
			return none, missingTopic(topic)
		}
		s.remind(&reminded, "waiting for a topic to be available", topic, err)
		if err := stream.Sleep(ctx, retryPause); err != nil {
			return none, err
		}
	}
	return none, stream.ErrClosed
}

// remind logs why a call waits, unless it has done so lately.
func (s *Stream) remind(last *time.Time, message, topic string, cause error) {
	if time.Since(*last) >= remindEvery {
		s.log.Warn(message, "topic", topic, "error", cause)
		*last = time.Now()
	}
}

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
